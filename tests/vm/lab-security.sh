# shellcheck shell=bash disable=SC2154,SC2016
# What a profile must not hold, what a user without root gets, and hosts that are locked down.

prepare() {
  fetch_lab
  apparmor_files
}

readonly SECRET=sesame77

set_paranoia() {
  undo_on_host 'sysctl -q kernel.perf_event_paranoid=2 kernel.kptr_restrict=0'
  host sysctl -q "kernel.perf_event_paranoid=$1"
}

# record_as_user [CAPABILITY,...]: leaves the summary in $stdout.
record_as_user() {
  local caps=${1:+ --inh-caps +${1//,/,+} --ambient-caps +${1//,/,+}}
  assert_status 0 host "cd /home/tester && rm -f profile &&
    HOME=/home/tester setpriv --reuid tester --regid tester --init-groups $caps \
      kvmprof record --domain vm1 -c qemu:///session --duration 4 -F 299 -o profile &&
    cp profile $PWD"
  read_profile
}

# Each remedy is followed to the letter.
test_each_privilege_unlocks_what_is_promised() {
  local remedy
  use_guest --session
  write_to_disk
  set_paranoia 3
  assert_status 1 host as-user kvmprof --domain vm1 -c qemu:///session -o /tmp/denied
  assert_contains "$stderr" "'sysctl kernel.perf_event_paranoid=2'"

  set_paranoia 2
  record_as_user
  assert_json report.json '.samples > 0 and .samples == .layers["host-user"] + .layers.idle'
  assert_stack '^[^;]*;clone3?;start_thread;'
  remedy=$(jq -r '.gaps[] | select(.id == "permission").remedy' report.json)

  set_paranoia 3
  record_as_user "$(grep -oP 'CAP_\K[A-Z_]+' <<<"$remedy" | tr '[:upper:]' '[:lower:]' | paste -sd,)"
  assert_json report.json '.gaps == [] and (.exits | length > 0)'
  assert_stack "\[process: dd\];${USER_FRAMES}entry_SYSCALL_64.*;vfs_write_\[g\]"
  assert_stack '^worker;.*;ext4_buffered_write_iter_\[k\]'

  host "$(grep -oP "(?<=')sysctl [^']*" <<<"$remedy")"
  record_as_user
  assert_stack '^worker;.*;ext4_buffered_write_iter_\[k\]'
  assert_stack '^CPU 0/KVM;\[guest\];'
  assert_json report.json 'any(.gaps[]; .id == "guest-stacks" and (.remedy | contains("CAP_")))'
}

assert_lacks_secret() {
  local format
  "$SUBJECTS/unpack-profile" profile >records
  grep -qa vm1 records
  for format in text json folded html pprof firefox; do
    kvmprof report profile --format "$format" | zcat -f >"report.$format"
  done
  grep -oE '[A-Za-z0-9+/=]{200,}' report.html | base64 --decode | zcat >page-data
  grep -qa 'worker' page-data
  assert_equal "$(grep -lasF "$SECRET" records page-data report.* ./*.html || true)" ''
}

# The secret lies in the domain's XML, on QEMU's command line and stack, in the guest's memory and
# registers, and in what the guest writes to its disk.
test_planted_secrets_stay_out() {
  use_guest --agent --append "$SECRET" \
    --domain-xml "<description>$SECRET</description>
      <commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'>
        <arg value='-object'/><arg value='secret,id=key,data=$SECRET'/>
        <env name='KEY' value='$SECRET'/></commandline>" \
    --disk-xml "<serial>$SECRET</serial>"
  host "grep -q $SECRET /proc/$(domain_pid)/cmdline"
  guest --background "while :; do cat /proc/cmdline /sys/block/vda/serial >/dev/null
    yes $SECRET | dd of=/dev/vda bs=4k count=99 oflag=direct iflag=fullblock; done" >/dev/null
  record_at_least 1000 4 host kvmprof --domain vm1 -F 499
  assert_stack "\[process: (dd|exe)\];${USER_FRAMES}entry_SYSCALL_64"
  assert_lacks_secret
  record_at_least 100 1 host kvmprof --pid "$(domain_pid)" --connect test:///default -F 499
  assert_lacks_secret
}

test_apparmor_cgroup_1_and_lockdown() {
  local pid
  use_host --security apparmor --cgroups 1 --append lockdown=integrity
  use_guest --agent
  pid=$(domain_pid)
  assert_matches "$(host cat "/proc/$pid/attr/current")" '^libvirt-.* \(enforce\)'
  assert_contains "$(host cat "/proc/$pid/cgroup")" ':perf_event:/machine/'
  assert_contains "$(host cat /sys/kernel/security/lockdown)" '[integrity]'

  write_to_disk
  record_at_least 1000 5 host kvmprof --domain vm1 -F 299
  assert_json report.json '.facts["recording.scope"] == "cgroup" and (.exits | length > 0) and
    .facts["guest.agent"] == "virtio-serial" and all(.gaps[]; .id == "guest-agent")'
  assert_whole_stacks 97 .stacks
  assert_stack "\[process: dd\];${USER_FRAMES}entry_SYSCALL_64.*;vfs_write_\[g\]"
  assert_at_least "$(weight io.folded '\[process: dd\].*\[inferred link\];\[disk: vda\];clone.*;pwrite')" 1
}
