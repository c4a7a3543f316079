# shellcheck shell=bash disable=SC2154,SC2016
# kvmprof-agent as a program, and in an emulated guest.

prepare() {
  guest_kernel 6.1
}

test_agent_is_static_and_explains_itself() {
  local agent=$BUILD_DIR/guest-agent/kvmprof-agent
  assert_contains "$(head -c 4096 "$BUILD_DIR/host/kvmprof" | tr -d '\0')" ld-linux
  assert_lacks "$(head -c 4096 "$agent" | tr -d '\0')" ld-linux
  assert_status 0 "$agent" --help
  assert_contains "$stdout" org.kvmprof.agent.0
  assert_status 0 "$agent" --version
  assert_matches "$stdout" '^kvmprof-agent [0-9.]+ \(protocol 1\)$'
  assert_status 2 "$agent" --transport pigeon
  assert_contains "$stderr" "virtio-serial or vsock, not 'pigeon'"
}

# No machine at hand is an encrypted guest, so this one is dressed as each kind in turn.
test_agent_distrusts_the_host_of_an_encrypted_guest() {
  local flag
  unshare --mount true || skip 'needs a mount namespace'
  # shellcheck disable=SC2317 # The harness calls it.
  check_with_flags() {
    echo "flags : fpu $1 lm" >cpuinfo
    unshare --mount sh -c 'mount --bind cpuinfo /proc/cpuinfo && mount --bind /dev/null /dev/kmsg &&
      exec "$0" --trusts-host' "$BUILD_DIR/guest-agent/kvmprof-agent"
  }
  assert_status 0 check_with_flags 'sse sme'
  for flag in sev sev_es sev_snp tdx_guest; do
    assert_status 1 check_with_flags "$flag"
    assert_contains "$stderr" 'systemctl enable --now kvmprof-agent'
  done
}

# record_briefly OPTION...: leaves the summary in $stdout, and the report in report.json.
record_briefly() {
  rm -f profile
  assert_status 0 kvmprof record --pid "$QEMU_PID" --duration 1s -o profile "$@"
  kvmprof report profile --format json >report.json
}

agent_gives_symbols() {
  record_briefly --guest-symbols agent
  jq -e '.facts["guest.symbols"] == "agent (virtio-serial)"' report.json >/dev/null
}

# What the stopped agent was asked is still in its port when it goes on.
test_stopped_agent_is_noted_and_then_answers() {
  use_native_guest --agent
  spoil_guest
  assert_eventually agent_gives_symbols
  guest killall -STOP kvmprof-agent
  record_briefly
  assert_json report.json 'any(.gaps[]; .id == "guest-agent") and .facts["guest.agent"] == null'
  assert_contains "$stdout" 'kvmprof-agent never answered'

  guest killall -CONT kvmprof-agent
  assert_eventually agent_gives_symbols
  assert_json report.json '.facts["guest.agent"] == "virtio-serial" and
    .facts["guest.kernel"] == $release and all(.gaps[]; .id != "guest-agent")' \
    --arg release "$(guest uname -r)"
}
