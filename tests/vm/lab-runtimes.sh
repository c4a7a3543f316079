# shellcheck shell=bash disable=SC2154,SC2016
# Guest programs of every kind, whose chains of calls are known. They run from Debian's ext4, with no agent.

readonly PROGRAMS=$LAB_DIR/programs SECRET=sesame77sesame77

prepare() {
  fetch_lab
  debian_image
  install_packages programs
  "$TOP/tests/vm/programs/build" "$PROGRAMS"
}

# The programs are written afresh for each test, so all of their pages are in memory.
use_runtime_guest() {
  local program options=()
  for program in "$PROGRAMS"/*; do
    options+=(--program "$program")
  done
  use_debian_disk --memory 3072 --module overlay "${options[@]}"
  guest 'cd /debian/usr/local/bin && rm -f chain-* many-* libchain-* && cp /bin/chain-* /bin/many-* /bin/libchain-* . &&
    rm chain-*.debug'
}

# start_programs COMMAND...: each is one word.
start_programs() {
  local command
  for command; do
    guest --background "exec in-debian $command" >/dev/null
  done
}

# record_programs NAME...: until each of those processes has 150 samples.
record_programs() {
  local name
  start_recording
  for name; do
    await_recording has_samples_of "$name" 150
  done
  finish_recording
}

has_spun_in() {
  profile_has "any(.functions[]; .name == \"$1\" and .self >= 100)"
}

test_kinds_of_program() {
  use_runtime_guest
  start_programs chain-{pie,nopie,static,musl,cxx,rust,go,signal,vdso,jit}
  record_programs chain-{pie,nopie,static,musl,cxx,rust,go,signal,vdso,jit}
  conclude runtimes
}

# Now their symbols and unwind tables are in memory only by luck.
test_kinds_of_program_read_from_disk() {
  use_runtime_guest
  guest 'sync; echo 3 >/proc/sys/vm/drop_caches; echo 0 >/sys/block/vdb/queue/read_ahead_kb'
  start_programs chain-{pie,static,musl,cxx,rust}
  record_programs chain-{pie,static,musl,cxx,rust}
  guest 'echo 128 >/sys/block/vdb/queue/read_ahead_kb'
  assert_stack '\[process: chain-static\];.*;chain-static\+0x[0-9a-f]+_\[u\] '
  mkdir -p symfs/debian/usr/local
  ln -s "$PROGRAMS" symfs/debian/usr/local/bin
  read_profile --symfs symfs --no-inline
  assert_chains_of_compiled_programs
}

test_stripped_program_is_named_later() {
  local id name starts=()
  id=$(build_id_of "$PROGRAMS/chain-stripped")
  for name in main outer middle spin; do
    starts+=("chain-stripped\+0x$(nm "$PROGRAMS/chain-stripped.debug" | sed -n "s/^0*\(.*\) T $name\$/\1/p")")
  done
  use_runtime_guest
  start_programs chain-stripped
  record_programs chain-stripped
  assert_chain chain-stripped "$BEFORE_MAIN" "${starts[@]}"
  assert_json report.json 'any(.unnamed[]; .layer == "guest-user" and .build_id == $id)' --arg id "$id"

  install -D "$PROGRAMS/chain-stripped" symfs/debian/usr/local/bin/chain-stripped
  install -D "$PROGRAMS/chain-stripped.debug" "symfs/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
  read_profile --symfs symfs
  assert_chain chain-stripped "$BEFORE_MAIN" main outer middle spin
  kvmprof annotate profile 'spin_[u]' --symfs symfs --format json >annotated.json
  assert_json annotated.json '.functions[0] | .layer == "guest-user" and .note == null and
    .self == ([.instructions[].self] | add) and (.instructions | max_by(.self).line > 0)'
}

test_frame_larger_than_a_snapshot() {
  use_runtime_guest
  start_programs chain-large
  record_programs chain-large
  assert_chain chain-large "$BEFORE_MAIN" main outer middle keep_large_frame spin
}

test_library_loaded_late() {
  use_runtime_guest
  guest rm -f /debian/tmp/go
  start_programs 'chain-late /tmp/go'
  start_recording
  await_recording has_samples_of chain-late 100
  guest touch /debian/tmp/go
  await_recording has_spun_in late_spin
  finish_recording
  assert_chain chain-late "$BEFORE_MAIN" main outer middle spin
  assert_chain chain-late "$BEFORE_MAIN" main outer middle late_spin
  assert_whole chain-late 99
}

test_processes_that_live_for_milliseconds() {
  use_runtime_guest
  start_load chain-brief
  start_recording
  await_recording has_spun_in spin
  finish_recording
  assert_chain chain-brief "$BEFORE_MAIN" main outer middle spin
  assert_json report.json '[.processes[] | select(.name == "chain-brief")] | length >= 20'
}

# A frame of the old program must never get a name from the new one, nor the reverse.
assert_each_has_its_own_names() {
  assert_chain swapped "$BEFORE_MAIN" main outer middle spin
  assert_chain swapped "$BEFORE_MAIN" main other_outer other_middle other_spin
  assert_json report.json '[.functions[] | select(.name | test("^(other_)?spin$")) | [.name, .build_id]] | sort ==
    [["other_spin", $new], ["spin", $old]]' \
    --arg old "$(build_id_of "$PROGRAMS/chain-pie")" --arg new "$(build_id_of "$PROGRAMS/chain-other")"
}

# The old program runs on from a file that has no name any more.
test_program_replaced_by_renaming() {
  use_runtime_guest
  guest 'cd /debian/tmp; rm -f swapped; cp /bin/chain-pie swapped'
  start_programs /tmp/swapped
  assert_eventually guest pidof swapped
  guest 'cd /debian/tmp; cp /bin/chain-other new; mv new swapped'
  start_recording
  start_programs /tmp/swapped
  await_recording has_spun_in spin
  await_recording has_spun_in other_spin
  finish_recording
  assert_each_has_its_own_names
}

test_program_rewritten_in_place() {
  use_runtime_guest
  guest 'cd /debian/tmp; rm -f swapped; cp /bin/chain-pie swapped'
  start_programs /tmp/swapped
  start_recording
  await_recording has_spun_in spin
  guest 'killall swapped; until cat /bin/chain-other >/debian/tmp/swapped; do sleep 0.1; done'
  start_programs /tmp/swapped
  await_recording has_spun_in other_spin
  finish_recording
  assert_each_has_its_own_names
}

# Within the container, another program takes the place of chain-pie.
test_container() {
  use_runtime_guest
  spoil_guest
  guest 'set -e; mount -t cgroup2 none /sys/fs/cgroup; mkdir /sys/fs/cgroup/box /box; mount -t tmpfs box /box
    cd /debian; mkdir -p upper/usr/local/bin work; cp /bin/chain-other upper/usr/local/bin/chain-pie
    mkdir /lower; mount --bind /debian/usr /lower; mkdir /box/usr
    mount -t overlay -o lowerdir=/lower,upperdir=/debian/upper/usr,workdir=/debian/work overlay /box/usr
    ln -s usr/lib usr/lib64 /box; mkdir /box/dev; mknod /box/dev/zero c 1 5'
  guest --background 'echo $$ >/sys/fs/cgroup/box/cgroup.procs
    exec unshare --mount --pid --fork sh -c "cd /box && mount --move . / && exec chroot . /usr/local/bin/chain-pie"' >/dev/null
  start_programs chain-pie
  start_recording
  await_recording has_spun_in spin
  await_recording has_spun_in other_spin
  finish_recording
  assert_chain chain-pie "$BEFORE_MAIN" main outer middle spin
  assert_chain chain-pie "$BEFORE_MAIN" main other_outer other_middle other_spin
  assert_json report.json '[.processes[] | select(.name == "chain-pie")] | (map([.cgroup, .program]) | sort) ==
    [["/", "/debian/usr/local/bin/chain-pie"], ["/box", "/usr/local/bin/chain-pie"]] and (map(.pid) | sort) == ($pids | sort)' \
    --argjson pids "[$(guest pidof chain-pie | tr ' ' ,)]"
  read_profile --process "$(jq '.processes[] | select(.cgroup == "/box" and .name == "chain-pie").pid' report.json)"
  assert_equal "$(weight cpu.folded ';spin_')" 0 "the samples of the program outside"
  assert_stack ';other_spin_'
}

test_jit_without_frame_pointers_is_cut() {
  use_runtime_guest
  start_programs 'chain-jit bare'
  record_programs chain-jit
  assert_chain chain-jit CUT '\(JIT code\)' spin
  assert_equal "$(weight cpu.folded ';(outer|middle)_\[u\];\(JIT')" 0 "the stacks that skip a frame"
}

test_node() {
  local jit='\(JIT code\)_\[u\]'
  use_runtime_guest
  guest --background in-debian node -e 'const f = n => n < 2 ? n : f(n - 1) + f(n - 2); for (;;) f(25)' >/dev/null
  start_recording
  await_recording profile_has 'any(.functions[]; .name == "(JIT code)" and .self >= 300)'
  finish_recording
  assert_at_least "$(percent cpu.folded "\[process: node\];_start_\[u\];.*;node::Start[^;]*;.*$jit" "$jit ")" 80 \
    "the share of the JIT's samples that lead back to node's start"
}

# is_recorded TEXT: in the profile or in the journal, which are both compressed.
is_recorded() {
  { "$SUBJECTS/unpack-profile" profile && tail -c +9 journal | zstd -d; } >unpacked || fail "they can't be unpacked"
  grep -qaF -- "$1" unpacked
}

# A program's arguments and environment lie on its stack, within the part that is copied.
test_secrets_are_kept_only_on_request() {
  use_runtime_guest
  start_programs "env PASSWORD=$SECRET-inherited chain-pie --password $SECRET"
  record_programs chain-pie
  assert_chain chain-pie "$BEFORE_MAIN" main outer middle spin
  assert_status 0 is_recorded /usr/local/bin/chain-pie
  assert_status 1 is_recorded "$SECRET"

  start_recording --guest-arguments
  await_recording has_samples_of chain-pie 50
  finish_recording
  assert_status 0 is_recorded "$SECRET"
  assert_json report.json '.processes[0].arguments == "chain-pie --password \($secret)"' --arg secret "$SECRET"
  assert_status 1 is_recorded "$SECRET-inherited"
}

test_programs_can_be_left_alone() {
  use_runtime_guest
  start_programs chain-pie
  start_recording --guest-programs off
  await_recording has_stack '\[process: chain-pie\];\(user code\)_\[u\] '
  await_recording has_stack '\[process: chain-pie\];entry_SYSCALL_64.*;read_zero_\[g\]'
  finish_recording
  assert_json report.json '[.functions[] | select(.layer == "guest-user").name] == ["(user code)"] and
    all(.processes[]; .program == null and .cgroup == null)'
  assert_status 1 is_recorded /usr/local/bin/chain-pie
}

# record_crowd NAME: once it has set itself up, and runs the chain.
record_crowd() {
  start_recording
  await_recording has_stack "\[process: $1\];.*;read_zero_\[g\]"
  await_recording profile_has '[.functions[] | select(.name == "read_zero").total] | add >= 100'
  assert_at_most "$(reader_peak_mb)" 150 "the reader's peak in MB"
  finish_recording
  assert_whole_guest_stacks 99
  assert_chain "$1" "$BEFORE_MAIN" main outer middle spin
}

test_million_mappings() {
  use_runtime_guest
  guest sysctl -w vm.max_map_count=1100000
  start_programs 'many-mappings 1000000'
  LAB_TIMEOUT=800 record_crowd many-mappings
}

test_ten_thousand_processes() {
  use_runtime_guest
  spoil_guest
  start_programs 'many-processes 10000'
  LAB_TIMEOUT=800 record_crowd many-processes
}
