# shellcheck shell=bash disable=SC2154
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
