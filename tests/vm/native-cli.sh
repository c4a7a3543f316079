# shellcheck shell=bash disable=SC2154,SC2016
# The command line: how a recording ends, and what is said when it can't be made.

# Sets $subject, and returns once the profile holds samples of its work.
record_subject() {
  start_subject split
  launch_recorder kvmprof record --pid "$subject" -o profile
  await_recording has_stack ';spin '
}

# record_qemu EXPRESSION OPTION...: launches a stopped QEMU, and records it until that is true.
record_qemu() {
  launch_recorder kvmprof record -o profile -- qemu-system-x86_64 -nodefaults -display none -m 32 -S \
    -pidfile launched.pid "${@:2}"
  await_recording profile_has "$1"
  finish_recording
}

test_bad_usage() {
  assert_status 2 kvmprof
  assert_contains "$stderr" 'kvmprof report'
  assert_error 2 'use --domain' vm1
  assert_error 2 'Name one VM' record
  assert_error 2 'Name one VM' record --pid 1 --domain vm1
  assert_error 2 'Name one VM' record --
  assert_error 2 "Unexpected 'vm1'" record vm1
  assert_error 2 "see 'kvmprof record --help'" --bogus
  assert_error 2 'such as 30s' --pid 1 --duration soon
  assert_error 2 'such as 30s' --pid 1 --duration nan
  assert_error 2 'this host allows 1 to' --pid 1 -F 0
  assert_error 2 'auto, registers, search, off' --pid 1 --guest-stacks maybe
  assert_error 2 'Name one profile' report
  assert_error 2 'text, summary, full, json, folded' report x --format xml
  assert_error 2 'use vcpu, main' report x --role boss
  assert_error 2 'FROM must come before TO' report x --time 2,1
  assert_error 2 'text, json' list --format folded
}

test_what_is_missing_is_named() {
  assert_error 1 "There is no process 2147483647; 'kvmprof list'" --pid 2147483647
  assert_error 1 "Can't run 'qemu-system-none': no such program" -- qemu-system-none
  assert_error 1 'is-enabled virtqemud libvirtd' --domain vm1 -c "qemu+unix:///system?socket=$WORK/none"
  assert_error 1 'run it on far.invalid' --domain vm1 -c qemu+ssh://far.invalid/system
  assert_error 1 "Can't read 'none': No such file" report none
  echo hello >notes
  assert_error 1 'notes: not a kvmprof profile' report notes
  assert_error 1 "Can't read 'none'" --pid $$ --kallsyms none
  assert_equal "$(ls)" notes "what was left behind"
}

test_secrets_on_the_command_line_stay_out() {
  truncate --size 1M disk.img
  record_qemu 'any(.disks[]; .image == "disk.img")' -object secret,id=key,data=sesame \
    -drive 'if=none,file=json:{"driver":"raw",,"node-name":"sesame",,"file":{"driver":"null-co"}}' \
    -drive file=disk.img,format=raw,if=none,id=disk -device virtio-blk,drive=disk,serial=sesame
  "$SUBJECTS/unpack-profile" profile | strings >records
  assert_contains "$(<records)" disk.img
  assert_lacks "$(<records)" sesame
}

test_ctrl_c_keeps_the_profile() {
  record_subject
  finish_recording
  assert_contains "$stdout" 'Lost samples: none.'
  assert_json report.json '.facts["recording.ended_by"] == "signal" and
    all(.gaps[]; .id != "file-unfinished")'
}

test_nohup_outlasts_a_hangup() {
  trap '' HUP
  record_subject
  kill -HUP "$recording"
  # Only a recording that goes on can have more samples than its subject has had ticks so far.
  await_recording profile_has ".samples > $(cpu_ticks "$subject") + 50"
  kill "$subject"
  wait "$recording"
  assert_contains "$(<summary)" 'The VM stopped'
}

test_end_of_the_vm_keeps_the_profile() {
  record_subject
  kill -KILL "$subject"
  wait "$recording"
  assert_contains "$(<summary)" 'The VM stopped'
  assert_matches "$(<summary)" '% +spin +known-chain'
}

test_killed_recorder_leaves_a_profile() {
  record_subject
  kill -KILL "$recording" "$subject"
  assert_status 0 kvmprof report profile
  assert_contains "$stdout" 'The file has no end'
  assert_matches "$stdout" '% +spin +known-chain'
}

test_lost_samples_are_counted() {
  local format
  record_with_losses
  assert_matches "$(head -n 5 <<<"$stdout" | xargs -d '\n' | tr -s ' ')" ' Lost samples: [0-9,]+ cpu.*, because buffers filled up'
  assert_json report.json '.lost.cpu > 0 and .lost.cpu == $told' \
    --argjson told "$(sed -n 's/^Lost samples: \([0-9,]*\) cpu.*/\1/p' summary | tr -d ,)"

  for format in folded pprof firefox; do
    assert_status 0 kvmprof report profile --format "$format" -o "export.$format"
    assert_contains "$stderr" 'profile: Lost samples: '
  done
  assert_contains "$(zcat export.pprof | strings)" 'Lost samples: '
  assert_json export.firefox '.meta.extra[0].entries[0].value | startswith("Lost samples: ")'
  assert_contains "$(kvmprof diff profile profile)" 'Note: Lost samples: '
  assert_json <(kvmprof diff profile profile --format json) '.after.losses[0] | startswith("Lost")'
}

test_both_programs_install() {
  meson install -C "$BUILD_DIR" --no-rebuild --quiet --destdir "$WORK/root"
  assert_matches "$(root/usr/local/bin/kvmprof --version)" '^kvmprof [0-9]'
  assert_status 2 root/usr/local/libexec/kvmprof/kvmprof-reader 3<&-
  assert_lacks "$(ldd root/usr/local/libexec/kvmprof/kvmprof-reader)" libvirt
  assert_contains "$(ldd root/usr/local/*bin/kvmprof-agent 2>&1 || true)" 'not a dynamic executable'
}

test_disks_of_a_qemu_without_libvirt() {
  truncate --size 1M one.img two.img
  record_qemu '.disks | length == 2' \
    -drive file=one.img,format=raw,if=none,id=first,aio=threads,iops=50 \
    -device virtio-blk,drive=first -blockdev file,filename=two.img,node-name=file2 \
    -blockdev raw,file=file2,node-name=raw2 -device virtio-blk,drive=raw2,id=second
  assert_json report.json '[.disks[] | [.name, .image, .read.qemu]] ==
    [["first", "one.img", null], ["second", "two.img", null]] and
    .facts["disk.0.limits"] == "iops=50" and .facts["disk.1.bus"] == "virtio-blk"'
}

test_other_locked_files_are_no_disks() {
  qemu-img create -q -f qcow2 base.qcow2 1M
  qemu-img create -q -f qcow2 -b base.qcow2 -F qcow2 middle.qcow2
  qemu-img create -q -f qcow2 -b middle.qcow2 -F qcow2 top.qcow2
  truncate --size 128K flash.img
  truncate --size 1M spare.img
  record_qemu '.duration_ns > 1.5e9' -drive file=top.qcow2,if=virtio \
    -drive file=flash.img,format=raw,if=pflash -blockdev file,filename=spare.img,node-name=spare
  assert_at_least "$(grep -cFf <(stat -c :%i\  ./*.qcow2) /proc/locks)" 3 'the locks on the chain'
  assert_json report.json '[.disks[].image] == ["top.qcow2"]'
}

test_parts_of_an_image_are_no_disks() {
  qemu-img create -q -f qcow2 -o data_file=data.raw split.qcow2 1M
  qemu-img create -q -f vmdk -o subformat=monolithicFlat flat.vmdk 1M
  qemu-img create -q -f qcow2 bare.qcow2 1M
  record_qemu '.duration_ns > 1.5e9' -drive file=split.qcow2,if=virtio -drive file=flat.vmdk,if=virtio \
    bare.qcow2
  assert_json report.json '[.disks[].image | sub(".*/"; "")] == ["split.qcow2", "flat.vmdk", "bare.qcow2"]
    and all(.gaps[]; .id != "io-strays")'
}

test_plugged_image_is_a_disk_and_a_copy_is_not() {
  truncate --size 1M first.img plugged.img
  printf '%s\n' 'drive_mirror -f first copy.qcow2 qcow2' 'drive_add 0 if=none,id=new,file=plugged.img,format=raw' \
    'device_add virtio-blk,drive=new' 'info status' >commands
  qemu-system-x86_64 -nodefaults -display none -m 16 -monitor stdio \
    -drive file=first.img,format=raw,if=virtio,id=first <commands >answers &
  assert_eventually grep -q 'VM status' answers
  record_until '.duration_ns > 1.5e9' kvmprof record --pid $!
  assert_json report.json '[.disks[].name] == ["first", "plugged.img"] and
    any(.gaps[]; .id == "io-strays")'
}

test_repeated_options_add_up_or_are_refused() {
  local profile=$TOP/tests/unit/data/format-1.kvmprof
  count() { kvmprof report "$profile" --format json "$@" | jq .samples; }
  assert_at_least "$(count --role vcpu)" 1
  assert_at_least "$(count --role worker)" 1
  assert_equal "$(count --role vcpu --role worker)" $(($(count --role vcpu) + $(count --role worker)))

  assert_error 2 "--symfs is given as both '.' and '..'" report "$profile" --symfs . --symfs=..
  assert_error 2 'is given as both' report "$profile" -o one --output two
  assert_error 2 'is given as both' diff "$profile" "$profile" --format json --format text
  assert_error 2 'is given as both' record --pid 1 --pid 2
  assert_error 2 'is given as both' record --pid 1 -F 99 -F 999
  assert_error 2 'is given as both' top -n 1 -n 2
  assert_equal "$(count --symfs . --symfs .)" "$(count)"
}
