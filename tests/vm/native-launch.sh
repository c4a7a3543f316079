# shellcheck shell=bash disable=SC2154,SC2016
# `kvmprof -- COMMAND`: the QEMU that it starts is found, and outlives the recording.

prepare() {
  guest_kernel 6.1
}

readonly QEMU='qemu-system-x86_64 -nodefaults -display none -m 16 -bios spin.rom -name launched
  -pidfile launched.pid'
readonly HAS_VCPU_SAMPLES='any(.threads[]; .samples > 20)'

# write_script TEXT: ./run, in which $qemu starts a VM that spins.
write_script() {
  write_spinning_rom
  printf '#!/bin/sh\nqemu="%s"\n%s\n' "$QEMU" "$1" | install /dev/stdin run
}

assert_vm_goes_on() {
  local pid
  pid=$(<launched.pid)
  assert_json <(kvmprof report profile --format json) '.target | .name == "launched" and .pid == $pid' \
    --argjson pid "$pid"
  assert_eventually has_run_until "$pid" $(($(cpu_ticks "$pid") + 20))
}

test_guest_outlives_a_timed_recording() {
  prepare_native_guest
  ln -s "$NATIVE_DIR/pid" launched.pid
  assert_status 0 kvmprof --duration 0.5 -o profile -- "${qemu_command[@]}" -name launched
  assert_contains "$stderr" "launched is left running, as pid $(<launched.pid)"
  assert_equal "$(guest echo alive)" alive
}

test_vm_outlives_ctrl_c_and_its_terminal() {
  write_spinning_rom
  open_terminal "kvmprof record -o profile -- ${QEMU//$'\n'/}"
  assert_eventually profile_has "$HAS_VCPU_SAMPLES"
  press C-c
  assert_screen 'is left running.*status 0'
  close_terminal
  assert_vm_goes_on
}

test_qemu_of_a_script_is_recorded() {
  local script
  for script in 'qemu-system-x86_64 -version; $qemu; echo done' '$qemu &' 'exec $qemu -daemonize' \
    'echo quit | qemu-system-x86_64 -M none -display none -monitor stdio; $qemu'; do
    write_script "$script"
    launch_recorder kvmprof record -o profile -- ./run
    await_recording profile_has "$HAS_VCPU_SAMPLES"
    finish_recording
    assert_contains "$stderr" "is left running, as pid $(<launched.pid)"
    assert_vm_goes_on
    kill "$(<launched.pid)"
    assert_eventually test ! -e launched.pid
  done
}

# The pipe must end with kvmprof, or whoever reads it would wait for the VM.
test_vm_outlives_a_pipe() {
  write_script 'echo starting; $qemu'
  kvmprof record --duration 0.5 -o profile -- ./run 2>&1 | cat >messages
  assert_matches "$(<messages)" '^starting$'
  assert_vm_goes_on
}

test_summary_that_nobody_reads_ends_nothing() {
  write_script 'exec $qemu'
  kvmprof --duration 0.5 -o profile -- ./run 2>messages | true
  assert_contains "$(<messages)" 'is left running'
  test -s profile.html
}

test_console_is_not_shared_with_the_shell() {
  write_script 'exec $qemu -serial mon:stdio'
  open_terminal 'kvmprof record -o profile -- ./run'
  assert_eventually profile_has "$HAS_VCPU_SAMPLES"
  assert_screen "'kill [0-9]+' ends the recording"
  kill "$(grep -oP "'kill \K[0-9]+" screen.txt)"
  assert_screen 'This terminal is its console'
  assert_vm_goes_on
  assert_lacks "$(terminal capture-pane -p)" 'status 0'
  press C-a x
  assert_screen 'status 0'
}

test_script_without_a_qemu_is_an_error() {
  local script
  cp "$TOP/tests/unit/data/format-1.kvmprof" profile
  for script in 'qemu-system-x86_64 -version' '$qemu -device no-such-device 2>&1 | cat'; do
    write_script "$script"
    assert_status 1 kvmprof -o profile -- ./run
    assert_contains "$stderr" 'run ended, and left no QEMU running'
    cmp profile "$TOP/tests/unit/data/format-1.kvmprof"
  done
}

test_launched_qemu_that_fails() {
  assert_status 1 kvmprof --duration 3600s -- qemu-system-x86_64 -no-such-option
  assert_contains "$stderr" 'exited with status 1; check that its command line works'
}
