# shellcheck shell=bash disable=SC2154,SC2016
# Naming a real guest's functions: from kvmprof-agent, from files and from qemu-guest-agent.

prepare() {
  fetch_lab
  qemu_ga_files
}

readonly CHANNEL='/var/lib/libvirt/qemu/channel/target/*vm1/org.kvmprof.agent.0'
readonly UNSLID_TEXT=ffffffff81000000

use_guest_with_channels() {
  use_guest --agent-channel --qemu-ga --vsock --module vsock_loopback
}

guest_cid() {
  host virsh dumpxml vm1 | sed -n "s/.*<cid .*address='\([0-9]*\)'.*/\1/p"
}

agent_is_on_virtio_serial() {
  host virsh dumpxml vm1 | grep "name='org.kvmprof.agent.0' state='connected'" >/dev/null
}

agent_is_on_vsock() {
  guest agent-peer 1 >/dev/null 2>&1
}

# start_agent TRANSPORT
start_agent() {
  guest --background kvmprof-agent --transport "$1" >/dev/null
  assert_eventually "agent_is_on_${1//-/_}"
}

# record SECONDS OPTION...: leaves the summary in $stdout, and the report in report.json.
record() {
  rm -f profile
  assert_status 0 host kvmprof record --domain vm1 --duration "$1s" -F 499 -o profile "${@:2}"
  kvmprof report profile --format json >report.json
}

assert_source() {
  assert_json report.json '.facts["guest.symbols"] == $source' --arg source "$1"
}

# assert_gap PART-OF-SUMMARY PART-OF-REMEDY
assert_gap() {
  assert_source none
  assert_json report.json 'any(.gaps[]; .id == "guest-symbols" and
    (.summary | contains($summary)) and (.remedy | contains($remedy)))' \
    --arg summary "$1" --arg remedy "$2"
  assert_contains "$stdout" "$1"
}

# assert_disk_path_is_named SOURCE
assert_disk_path_is_named() {
  local n_samples n_named module
  assert_source "$1"
  jq '[.functions[] | select(.layer == "guest-kernel")]' report.json >functions.json
  n_samples=$(jq 'map(.self) | add' functions.json)
  n_named=$(jq 'map(select(.named).self) | add' functions.json)
  echo "$1: $n_named of $n_samples guest kernel samples are named, of $(jq .samples report.json)"

  assert_at_least "$n_samples" 100 "the number of guest kernel samples"
  assert_at_least "$((100 * n_named / n_samples))" 99 "the percentage named"
  for module in virtio_blk virtio_ring; do
    assert_json functions.json 'any(.named and .module == $name)' --arg name "$module"
  done
}

# assert_agent_names_guest TRANSPORT
assert_agent_names_guest() {
  use_guest_with_channels
  assert_lacks "$(guest "grep -m1 ' _stext' /proc/kallsyms")" "$UNSLID_TEXT"
  start_agent "$1"
  write_to_disk
  record_at_least 2000 10 host kvmprof record --domain vm1 -F 499 --guest-symbols agent

  assert_disk_path_is_named "agent ($1)"
  assert_equal "$(jq -r '.facts["guest.kernel"]' report.json)" "$(guest uname -r)"
  assert_json functions.json 'map(select(.module == "vmlinux" or .module == "virtio_blk")) |
    all(.build_id | test("^[0-9a-f]{40}$"))'
  assert_status 1 is_tainted
}

test_virtio_serial() {
  assert_agent_names_guest virtio-serial
}

test_vsock() {
  assert_agent_names_guest vsock
}

test_files() {
  use_guest_with_channels
  guest cat /proc/kallsyms >kallsyms
  guest cat /proc/modules >modules
  write_to_disk
  record_at_least 1000 10 host kvmprof record --domain vm1 -F 499 --guestkallsyms kallsyms --guestmodules modules
  assert_disk_path_is_named files
}

test_no_agent_costs_only_names() {
  use_guest_with_channels
  write_to_disk
  record 2 --guest-symbols agent
  assert_gap 'no answer from kvmprof-agent' 'Run kvmprof-agent'
  assert_json report.json 'any(.functions[]; .layer == "guest-kernel" and (.named | not))'
  assert_json report.json 'any(.functions[]; .layer == "host-kernel" and .named)'
}

test_agent_is_not_asked_for_what_memory_has() {
  use_guest_with_channels
  start_agent virtio-serial
  write_to_disk
  record_until '.facts["guest.agent"] == "virtio-serial" and .samples >= 2000' \
    host kvmprof record --domain vm1 -F 499
  assert_disk_path_is_named memory
}

test_absent_agent_is_noted_unless_ruled_out() {
  use_guest_with_channels
  record 1
  assert_source memory
  assert_contains "$stdout" 'kvmprof-agent never answered'
  record 1 --guest-symbols memory
  assert_json report.json 'all(.gaps[]; .id != "guest-agent")'
}

# Only the agent can name this program: its symbols are in a debug file that nothing maps.
test_stopped_agent_names_earlier_samples_once_it_goes_on() {
  local id nameless
  id=$(build_id_of "$SUBJECTS/known-chain")
  strip -o bare-chain "$SUBJECTS/known-chain"
  use_guest --agent-channel --program "$PWD/bare-chain" --program "$SUBJECTS/known-chain"
  guest "mkdir -p /usr/lib/debug/.build-id/${id:0:2} &&
    cp /bin/known-chain /usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
  start_agent virtio-serial
  guest killall -STOP kvmprof-agent
  guest --background bare-chain split >/dev/null

  start_recording
  await_recording profile_has 'any(.gaps[]; .summary | contains("kvmprof-agent never answered"))'
  await_recording has_stack ';bare-chain\+0x[0-9a-f]+_\[u\] '
  nameless=$(kvmprof report profile --format folded | grep -oE 'bare-chain\+0x[0-9a-f]+_\[u\] [0-9]+$' |
    sort -k2n | awk 'END { print $1 }')

  guest killall -CONT kvmprof-agent
  await_recording has_stack '\[process: bare-chain\];.*;three_parts_\[u\];spin_\[u\] '
  finish_recording
  assert_source memory
  assert_lacks "$(<cpu.folded)" "$nameless"
  assert_json report.json '.facts["guest.agent"] == "virtio-serial" and
    all(.gaps[]; .summary | contains("never answered") | not)'
}

test_hidden_addresses() {
  use_guest_with_channels
  start_agent virtio-serial
  guest sysctl -w kernel.kptr_restrict=2
  record 1 --guest-symbols agent
  guest sysctl -w kernel.kptr_restrict=1
  assert_gap 'hides their addresses' 'sysctl kernel.kptr_restrict=1'

  record 1 --guest-symbols agent
  assert_source 'agent (virtio-serial)'
}

agent_gives_symbols() {
  record 1 --guest-symbols agent
  jq -e '.facts["guest.symbols"] == "agent (virtio-serial)"' report.json >/dev/null
}

# The agent first finishes what the dead client asked for, which may outlast a short recording.
test_client_dies_mid_reply() {
  use_guest_with_channels
  start_agent virtio-serial
  assert_equal "$(host "$BUILD_DIR/tests/vm/workloads/agent-peer $CHANNEL")" answered
  assert_eventually agent_gives_symbols
}

test_vsock_answers_only_the_host() {
  use_guest_with_channels
  start_agent vsock
  assert_equal "$(host "$BUILD_DIR/tests/vm/workloads/agent-peer" "$(guest_cid)")" answered
  assert_equal "$(guest agent-peer 1)" refused
  assert_equal "$(guest agent-peer "$(guest_cid)")" refused
  record 1 --guest-symbols agent
  assert_source 'agent (vsock)'
}

test_channel_is_plugged_in_again() {
  use_guest_with_channels
  start_agent virtio-serial
  echo "<channel type='unix'><target type='virtio' name='org.kvmprof.agent.0'/></channel>" >xml
  host virsh detach-device-alias vm1 \
    "$(host virsh dumpxml vm1 | grep -A1 "name='org.kvmprof" | grep -o 'channel[0-9]*')"
  assert_eventually guest '! grep -q kvmprof /sys/class/virtio-ports/*/name'
  assert_eventually host virsh attach-device vm1 xml
  assert_eventually agent_is_on_virtio_serial
  record 1 --guest-symbols agent
  assert_source 'agent (virtio-serial)'
}

test_qemu_ga_taints_and_says_so() {
  use_guest_with_channels
  write_to_disk
  record_at_least 1000 10 host kvmprof record --domain vm1 -F 499 --guest-symbols qemu-ga
  assert_contains "$stderr" taint
  assert_disk_path_is_named qemu-ga
  assert_status 0 is_tainted
}
