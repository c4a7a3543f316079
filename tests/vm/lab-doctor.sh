# shellcheck shell=bash disable=SC2154,SC2016
# kvmprof doctor: each gap is made on a real host, and closed by the very command that it prints.

prepare() {
  fetch_lab
  host_kernel 6.1-oldest
  host_kernel 6.12
  install_packages intel
}

# examine COMMAND...: one that ends in doctor and its options. The Intel host's folder replaces this one
# as a command ends, so the file is written after that.
examine() {
  local result
  result=$(host "$@" --format json)
  echo "$result" >doctor.json
}

state_of() {
  jq -r --arg id "$1" '.checks[] | select(.id == $id).state' doctor.json
}

# obey ID: the lab's host has no sudo, and needs none.
obey() {
  host "$(jq -r --arg id "$1" '.checks[] | select(.id == $id).command' doctor.json | sed 's/sudo //')"
}

# assert_command_closes ID COMMAND...
assert_command_closes() {
  examine "${@:2}"
  assert_equal "$(state_of "$1")" gap "$1"
  obey "$1"
  examine "${@:2}"
  assert_equal "$(state_of "$1")" ok "$1"
}

describe_host() {
  host 'sysctl kernel.perf_event_paranoid kernel.kptr_restrict; cat /proc/mounts; virsh dumpxml vm1'
}

test_ready_host_and_vm() {
  use_guest
  describe_host >before
  examine kvmprof doctor --domain vm1
  assert_json doctor.json '["cpu", "kvm", "permissions", "host-symbols", "lockdown", "btf", "bpf",
    "tracepoints", "recording", "guest-symbols", "guest-stacks", "exits", "waits", "io"] -
    [.checks[] | select(.state == "ok").id] == []'
  assert_json doctor.json '[.checks[] | select(.state != "ok")] |
    (map(.id) | unique) == ["debug-files", "guest-agent"]'
  assert_status 0 host kvmprof doctor --domain vm1
  assert_contains "$stdout" '[ok] cpu: AuthenticAMD'
  assert_matches "$stdout" '^    sudo DEBUGINFOD_URLS=.* kvmprof --pid [0-9]+ --debuginfod$'
  describe_host | diff before -
  assert_equal "$(echo ./*)" './before ./doctor.json'
  assert_status 1 is_tainted
}

test_commands_close_the_gaps() {
  use_guest
  spoil_guest
  undo_on_host 'sysctl -q kernel.perf_event_paranoid=2 kernel.kptr_restrict=0
    mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing'
  host umount /sys/kernel/tracing
  examine kvmprof doctor --domain vm1
  assert_equal "$(state_of tracepoints) $(state_of exits)" 'ok ok' "AMD's exits without tracefs"
  host sysctl -q kernel.kptr_restrict=2 kernel.perf_event_paranoid=3
  assert_command_closes host-symbols kvmprof doctor
  assert_command_closes permissions as-user kvmprof doctor
  assert_command_closes host-symbols as-user kvmprof doctor
  assert_equal "$(state_of bpf)" gap

  guest --background kvmprof-agent >/dev/null
  examine kvmprof doctor --domain vm1
  obey guest-agent
  assert_eventually host "virsh dumpxml vm1 | grep \"kvmprof.agent.0' state='connected'\""
  examine kvmprof doctor --domain vm1
  assert_equal "$(state_of guest-agent)" ok
}

test_command_mounts_tracefs_on_intel() {
  use_host --vendor intel
  host umount /sys/kernel/tracing
  assert_command_closes tracepoints kvmprof doctor
}

test_lockdown() {
  use_host --append lockdown=confidentiality
  examine kvmprof doctor
  assert_equal "$(state_of lockdown) $(state_of bpf)" 'gap gap'
}

# Each kernel's verifier has its own ideas.
assert_all_programs_load() {
  use_host --kernel "$1"
  use_guest
  host uname -r
  examine kvmprof doctor --domain vm1
  assert_json doctor.json '["guest-stacks", "exits", "waits", "io"] -
    [.checks[] | select(.state == "ok").id] == []'
}

test_oldest_host_kernel() {
  assert_all_programs_load 6.1-oldest
}

test_newer_host_kernel() {
  assert_all_programs_load 6.12
}
