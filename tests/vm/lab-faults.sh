# shellcheck shell=bash disable=SC2154,SC2016
# Things that go wrong during a recording. None may lose what was recorded, harm the VM or leave
# anything behind.

prepare() {
  fetch_lab
}

readonly READING="\[process: zero\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero_\[g\]"

# The checkout is a mount of its own, which may lie in /tmp.
list_leftovers() {
  host '{ bpftool prog; bpftool map; } | grep -o "name kp_[a-z_]*"; pgrep -l kvmprof
    ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c perf_event
    find /tmp /var/tmp /dev/shm /sys/fs/bpf -xdev ! -name background.log
    true'
}

is_as_before() {
  list_leftovers | diff before -
}

use_busy_guest() {
  use_guest --agent --max-vcpus 2 --program "$SUBJECTS/known-chain"
  load_kernel zero
  list_leftovers >before
}

# The kernel frees BPF objects a moment after their last descriptor.
assert_nothing_is_left() {
  assert_eventually is_as_before
  assert_equal "$(find . -name '.?*')" ''
}

assert_all_is_well() {
  assert_nothing_is_left
  assert_equal "$(host virsh -q domstate vm1)" running
  assert_equal "$(guest 'dmesg | grep -cE "BUG|Oops|general protection"; echo alive' | xargs)" '0 alive'
  assert_status 1 is_tainted
}

start_whole_recording() {
  start_recording "$@"
  assert_eventually has_stack "$READING"
}

# assert_stack_follows NAME: the recording takes in a process that starts only now.
assert_stack_follows() {
  guest --background kernel-load zero "$1" >/dev/null
  assert_eventually has_stack "\[process: $1\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero_\[g\]"
}

assert_gaps() {
  assert_equal "$(jq -r '[.gaps[].id] | sort | join(" ")' report.json)" "$*" "the gaps"
}

# It dies just before a chunk is due, which is the worst moment.
kill_late_in_a_second() {
  host 'mkfifo messages; kvmprof record --domain vm1 -o profile 2>messages &
    read -r _ <messages; sleep 6.9; kill -KILL $!; rm messages'
  kvmprof report profile --role vcpu --time 4.9, --format folded | grep -E "$READING" >/dev/null
}

# A stall of the emulator can only add to the loss, so one good try in three is proof.
test_kvmprof_is_killed() {
  use_busy_guest
  kill_late_in_a_second || kill_late_in_a_second || kill_late_in_a_second
  read_profile
  assert_gaps file-unfinished
  assert_json report.json '.facts["guest.stacks"] == "registers"'
  assert_all_is_well
}

# The guest's names never come, and the host's CPUs have three rivals each.
kill_while_names_are_late() {
  host 'rm -f profile; kvmprof record --domain vm1 -o profile & recorder=$!
    until [ -s profile ]; do sleep 0.1; done
    pkill -STOP --parent $recorder kvmprof-reader; from=$(date +%s%N)
    for i in 1 2 3 4 5 6; do timeout 7 sha1sum /dev/zero & done
    sleep 6.5; kill -KILL $recorder; echo $(($(date +%s%N) - from)); wait' >lived_ns
  # The file appears a second into the recording, so this is the last 2 s of the recorder's life.
  has_stack '^CPU 0/KVM;\[guest\]' --time "$(jq '. / 1e9 + 1 - 2' lived_ns),"
}

test_kvmprof_is_killed_under_load() {
  use_busy_guest
  kill_while_names_are_late || kill_while_names_are_late || kill_while_names_are_late
  rm lived_ns
  assert_all_is_well
}

# Another writer takes all the room at once, so there is no time to end cleanly.
test_disk_fills_up() {
  local status=0
  use_busy_guest
  undo_on_host 'umount /run/small'
  host 'mkdir -p /run/small && mount -t tmpfs -o size=1m small /run/small'
  host 'kvmprof record --domain vm1 -o /run/small/profile &
    until [ -s /run/small/profile ]; do sleep 0.2; done
    sleep 4; cat /dev/zero >/run/small/filler; wait $!' 2>messages || status=$?
  assert_equal "$status" 1
  assert_contains "$(<messages)" "Can't write the profile: No space left on device; it keeps"
  host cp /run/small/profile .
  read_profile
  assert_gaps file-unfinished
  assert_stack "$READING"
  assert_all_is_well
}

# The pause may catch a question to the agent, which would rightly be counted as unanswered.
test_vm_is_paused_and_resumed() {
  use_busy_guest
  start_whole_recording --guest-symbols memory
  assert_status 1 is_as_before
  assert_matches "$(xargs <<<"$stdout")" 'name kp_sample .*kvmprof'
  undo_on_host 'virsh -q resume vm1 2>/dev/null; true'
  host 'virsh -q suspend vm1; sleep 3; virsh -q resume vm1'
  assert_stack_follows resumed
  finish_recording
  assert_gaps
  assert_all_is_well
}

# The rates of two recordings are compared, since the emulator drops ticks for both alike.
test_buffers_overflow() {
  use_busy_guest
  host 'kvmprof record --domain vm1 -F 199 --guest-symbols memory -o profile >summary & stopped=$!
    kvmprof record --domain vm1 -F 199 --guest-symbols memory -o witness >/dev/null & witness=$!
    until [ -s profile ] && [ -s witness ]; do sleep 0.2; done
    sleep 3; kill -STOP $stopped; sleep 10; kill -CONT $stopped; sleep 3
    kill -TERM $stopped $witness; wait $stopped && wait $witness'
  assert_matches "$(<summary)" '^Lost samples: .*[0-9] cpu'
  read_profile
  kvmprof report witness --format json >witness.json
  assert_json report.json '.lost.cpu > .samples / 2'
  assert_near "$(jq '(.samples + .lost.cpu) / .duration_ns' report.json)" \
    "$(jq '(.samples + .lost.cpu) / .duration_ns' witness.json)" 10 'the ticks, kept or lost'
  assert_json witness.json '.lost.cpu < .samples / 10'
  assert_all_is_well
}

test_two_recordings_and_perf() {
  local name
  use_busy_guest
  host "kvmprof record --domain vm1 --duration 10 -o one >/dev/null & one=\$!
    kvmprof record --domain vm1 --duration 10 -o two >/dev/null & two=\$!
    until [ -s one ] || [ -s two ]; do sleep 0.2; done
    perf kvm --host --guest record -N -e cpu-clock -F 99 -o three -t $(vcpu_tid) -- sleep 5 &&
      wait \$one && wait \$two"
  for name in one two; do
    mv "$name" profile
    read_profile
    assert_stacks_start_at_the_kernels_entry zero
    assert_at_least "$(weight cpu.folded "$READING")" 100
  done
  kvmprof report three --format json >perf.json
  assert_json perf.json '.samples > 50'
  assert_all_is_well
}

test_host_cpu_goes_offline() {
  local switch=/sys/devices/system/cpu/cpu1/online
  use_busy_guest
  start_whole_recording
  undo_on_host "echo 1 >$switch"
  host "echo 0 >$switch"
  assert_stack_follows alone
  host "echo 1 >$switch; virsh -q vcpupin vm1 0 1 --live"
  undo_on_host 'virsh -q vcpupin vm1 0 r --live'
  assert_stack_follows returned
  finish_recording
  assert_gaps
  assert_all_is_well
}

test_libvirtd_restarts() {
  local restart='pid=$(cat /run/libvirtd.pid); kill $pid
    while [ -e /proc/$pid/fd/0 ]; do sleep 0.2; done; libvirtd --daemon'
  use_busy_guest
  start_whole_recording
  host "$restart" >/dev/null 2>&1
  assert_eventually host virsh -q domblkstat vm1 vda
  guest dd if=/dev/zero of=/dev/vda bs=4k count=25 oflag=direct
  finish_recording
  assert_json report.json '.disks[0].write.qemu.count == 25'
  assert_gaps
  assert_all_is_well
}

test_guest_reader_is_killed() {
  use_busy_guest
  start_whole_recording
  host 'kill -KILL "$(pgrep --parent "$(cat pid)" kvmprof-reader)"'
  write_to_disk
  assert_eventually has_stack '^worker;.*;ext4_buffered_write_iter_\[k\]'
  finish_recording
  assert_contains "$(<summary)" 'The guest reader stopped'
  assert_all_is_well
}

test_vcpu_is_added() {
  use_busy_guest
  spoil_guest
  start_whole_recording
  host virsh -q setvcpus vm1 2 --live
  assert_eventually guest 'echo 1 >/sys/devices/system/cpu/cpu1/online'
  guest --background taskset 2 kernel-load zero added >/dev/null
  assert_eventually has_stack "^CPU 1/KVM;\[guest\];\[process: added\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero"
  finish_recording
  assert_json report.json '[.budget[] | select(.role == "vcpu" and .guest_ns > 0)] | length == 2'
  assert_all_is_well
}

test_agent_is_killed() {
  use_busy_guest
  spoil_guest
  start_whole_recording
  guest killall -KILL kvmprof-agent
  guest --background known-chain split >/dev/null
  assert_eventually has_stack '\[process: known-chain\];_start_\[u\];.*;spin_\[u\] '
  assert_stack_follows later
  finish_recording
  assert_gaps guest-agent
  assert_all_is_well
}

test_guest_reboots() {
  use_busy_guest
  start_whole_recording
  end_background_jobs
  lab reboot vm1
  assert_stack_follows reborn
  finish_recording
  assert_json report.json '.facts["guest.reboots"] == "1"'
  assert_all_is_well
}

test_vm_is_destroyed() {
  use_busy_guest
  spoil_guest
  start_whole_recording
  host virsh -q destroy vm1
  wait "$recording"
  assert_contains "$(<summary)" 'The VM stopped'
  read_profile
  assert_json report.json 'all(.gaps[]; .id != "file-unfinished")'
  assert_stack "$READING"
  assert_nothing_is_left
}
