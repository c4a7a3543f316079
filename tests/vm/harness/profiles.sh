# shellcheck shell=bash
# Questions about the profile in the file `profile`, and loads that many tests share.

SUBJECTS=$BUILD_DIR/tests/vm/subjects

TO_MAIN='^known-chain;_start;__libc_start_main;[^;]+;main'
export TO_MAIN

# build_subject COMPILER-OPTION...: compiles ./known-chain, with ${compiler[@]} if that is set.
build_subject() {
  "${compiler[@]:-gcc}" -D_GNU_SOURCE -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls \
    -fno-builtin "$@" "$TOP/tests/vm/subjects/known-chain.c" -o known-chain
}

# subject_line TEXT: prints the number of the line of known-chain.c that has it.
subject_line() {
  grep -nF -m1 -- "$1" "$TOP/tests/vm/subjects/known-chain.c" | cut -d: -f1
}

build_id_of() {
  eu-readelf --notes "$1" | sed -n 's/.*Build ID: //p'
}

# start_subject MODE [PROGRAM]: sets $subject. It ends with the test's process group.
start_subject() {
  "${2:-$SUBJECTS/known-chain}" "$1" &
  subject=$!
  assert_eventually 10 grep -q libc "/proc/$subject/maps"
}

# read_profile [REPORT-OPTION...]: writes report.json, cpu.folded, wait.folded and io.folded.
# shellcheck disable=SC2120
read_profile() {
  kvmprof report profile "$@" --format json >report.json
  kvmprof report profile "$@" --format folded >cpu.folded
  kvmprof report profile "$@" --format folded --view wait >wait.folded
  kvmprof report profile "$@" --format folded --view io >io.folded
}

# weight FOLDED-FILE REGEX: prints the total weight of the stacks that match.
weight() {
  { grep -E -- "$2" "$1" || true; } | awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# percent FOLDED-FILE PART-REGEX WHOLE-REGEX: of the stacks that match WHOLE, how many match PART.
percent() {
  jq -n "100 * $(weight <(grep -E -- "$3" "$1") "$2") / $(weight "$1" "$3")"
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

# start_recording OPTION...: records vm1 until finish_recording, and returns once it has begun.
start_recording() {
  rm -f profile
  # shellcheck disable=SC2016
  host sh -c 'echo $$ >pid; exec kvmprof record --domain vm1 -o profile "$@"' sh "$@" >summary &
  recording=$!
  assert_eventually 120 test -s profile
}

finish_recording() {
  host kill -INT "$(<pid)"
  wait "$recording"
  read_profile
}

# has_stack REGEX: whether the recording so far has such a CPU sample.
has_stack() {
  kvmprof report profile --format folded 2>/dev/null | grep -E -- "$1" >/dev/null
}

# write_to_disk [DD-OPERAND...]
# shellcheck disable=SC2120
write_to_disk() {
  guest --background \
    "while :; do dd if=/dev/zero of=/dev/vda bs=64k count=1024 oflag=direct $*; done" >/dev/null
}

# limit_host_writes N: a second, for the cgroup of vm1; or max.
limit_host_writes() {
  host "image=\$(virsh -q domblklist vm1 | awk '{ print \$2 }')
    echo \$(stat -c %Hd:%Ld \$image) wiops=$1 >\$(echo /sys/fs/cgroup/machine/*vm1*)/io.max"
}
