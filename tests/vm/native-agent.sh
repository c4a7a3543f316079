# shellcheck shell=bash disable=SC2154,SC2016
# kvmprof-agent as a program.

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
