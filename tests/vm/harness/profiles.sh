# shellcheck shell=bash
# Questions about the profile in the file `profile`, and loads that many tests share.

SUBJECTS=$BUILD_DIR/tests/vm/subjects

# Writes report.json, and cpu.folded and wait.folded.
read_profile() {
  kvmprof report profile --format json >report.json
  kvmprof report profile --format folded >cpu.folded
  kvmprof report profile --format folded --view wait >wait.folded
}

# weight FOLDED-FILE REGEX: prints the total weight of the stacks that match.
weight() {
  { grep -E -- "$2" "$1" || true; } | awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# percent FOLDED-FILE PART-REGEX WHOLE-REGEX
percent() {
  jq -n "100 * $(weight "$1" "$2") / $(weight "$1" "$3")"
}

# record_at_least N-SAMPLES SECONDS KVMPROF-COMMAND...: a loaded machine delivers fewer ticks, so
# this records for longer until there are enough. Leaves the summary in $stdout.
record_at_least() {
  local seconds
  for seconds in "$2" $(($2 * 3)) $(($2 * 9)); do
    assert_status 0 "${@:3}" --duration "${seconds}s" -o profile
    read_profile
    (($(jq .samples report.json) < $1)) || return 0
  done
  fail "fewer than $1 samples came in $seconds s"
}

# write_to_disk [DD-OPERAND...]
# shellcheck disable=SC2120
write_to_disk() {
  guest --background \
    "while :; do dd if=/dev/zero of=/dev/vda bs=64k count=1024 oflag=direct $*; done" >/dev/null
}
