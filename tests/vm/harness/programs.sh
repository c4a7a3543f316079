# shellcheck shell=bash disable=SC2016
# What the tests of a guest's programs share: real loads, and grading their stacks.

GRADER=$BUILD_DIR/tests/vm/grader

# glibc's frames below main(), for assert_chain. The last has a name only in its debug file.
export BEFORE_MAIN='_start_\[u\];__libc_start_main[a-z_]*_\[u\];[^;]*'

# percent_whole NAMES-REGEX: of all those processes' samples, the share whose user stack is whole.
percent_whole() {
  percent cpu.folded '\[process: [^;]*;[^;(][^;]*_\[u\][; ]' "\[process: ($1)\]"
}

# has_samples_of NAME COUNT: in the recording so far.
has_samples_of() {
  profile_has "[.processes[] | select(.name == \"$1\").samples] | add >= $2"
}

# use_plain_debian: with no agent, and of its files only what processes have mapped in memory.
# PostgreSQL is stopped, since its first vacuum would take a third of the lab's time from another load.
use_plain_debian() {
  guest_variant=idle-postgres use_guest --debian --no-agent --no-qemu-ga
  guest 'pkill -STOP -x postgres; sync; echo 3 >/proc/sys/vm/drop_caches'
}

# use_debian_disk OPTION...: likewise for the small guest. From now on, loads run in Debian's root.
use_debian_disk() {
  use_guest --debian-disk "$@"
  guest 'sync; echo 3 >/proc/sys/vm/drop_caches'
  in_debian=(in-debian)
}

# start_load SCRIPT: has Debian's shell repeat it until the test ends.
start_load() {
  guest --background "${in_debian[@]}" sh -c "while :; do $1; done >/dev/null" >/dev/null
}

load_postgres() {
  spoil_guest
  guest pkill -CONT -x postgres
  start_load 'pgbench --no-vacuum --client 2 --time 3600'
}

# Only the Debian guest has a server already.
load_redis() {
  [[ ! -v in_debian ]] || start_load 'redis-server --save ""'
  assert_eventually guest "${in_debian[@]}" redis-cli ping >/dev/null
  start_load 'redis-benchmark -q -n 20000 -P 16 -c 10 -r 10000 -t set,get,incr,lpush,lpop,sadd,hset,zadd,lrange_100'
}

load_python() {
  guest "${in_debian[@]}" sh -c 'cat >/tmp/load.py' <"$TOP/tests/vm/harness/python-load.py"
  start_load 'python3 /tmp/load.py'
}

# load_held_out NAME...: programs that the unwinder was not developed on. That holds only until
# someone changes it for their sake; then put others in their place.
load_held_out() {
  local name
  for name; do
    case $name in
      ptx) start_load 'ptx /usr/lib/python3.11/_pydecimal.py' ;;
      dash) start_load "dash -c 'f() { [ \$1 -lt 2 ] || { f \$((\$1 - 1)); f \$((\$1 - 2)); }; }; f 24'" ;;
      systemd-analyze) start_load "systemd-analyze calendar --iterations 20000 'Mon..Fri *:0/7'" ;;
      find) start_load "find /usr -regex '.*[a-m].*\\.[a-z]+' -printf '%M %u %t %p\\n'" ;;
      apt) start_load 'apt search --full library 2>&1' ;;
    esac
  done
}

# Fills the folder `root` with the files that the guest runs, as grade-walks wants them.
gather_guest_files() {
  mkdir -p root
  ln -sfn "$(debian_programs)/usr" root/usr
  ln -sfn . root/debian
  guest 'set -- $(grep vdso /proc/$$/maps | tr - " ")
    dd if=/proc/$$/mem bs=4096 skip=$((0x$1 / 4096)) count=$(((0x$2 - 0x$1) / 4096)) 2>/dev/null' >root/vdso
}

# start_graded_recording OPTION...: of vm1, with a reader that notes each walk.
start_graded_recording() {
  launch_recorder host "$(kvmprof_with_reader "$GRADER/dumping-reader")" record --domain vm1 \
    -o profile --journal journal "$@"
}

# record_graded N-SAMPLES NAMES OPTION...: until each of those processes has so many. Writes grades.json.
record_graded() {
  local name
  start_graded_recording "${@:3}"
  for name in $2; do
    LAB_TIMEOUT=900 await_recording has_samples_of "$name" "$1"
  done
  finish_recording
  grade_walks
}

grade_walks() {
  gather_guest_files
  "$GRADER/grade-walks" notes root >grades.json
  jq -c 'to_entries[] | select(.value.samples >= 100)' grades.json
}

# assert_graded NAMES-REGEX LEAST-WALKS PERCENT-WHOLE PERCENT-WRONG: of those processes together.
# The profile has the samples that never came to be walked too, so both must be whole that often.
assert_graded() {
  echo "$1: $(percent_whole "$1")% of $(weight cpu.folded "\[process: ($1)\]") samples are whole"
  assert_whole "$1" "$3"
  assert_walks "$@"
}

# assert_walks: the same, of the walks alone. A brief process spends much of its life in execve() and
# exit(), where it has no stack of its own to walk.
assert_walks() {
  assert_json grades.json '[to_entries[] | select(.key | test("^(\($names))$")).value] |
    def sum(f): map(f) | add; sum(.samples) >= $least and
    100 * sum(.whole) >= $whole * sum(.samples) and 100 * sum(.wrong) <= $wrong * sum(.samples)' \
    --arg names "$1" --argjson least "$2" --argjson whole "$3" --argjson wrong "$4"
}

# Prints the most memory that the reader of the running recording has had, in MB.
reader_peak_mb() {
  host "cat /proc/\$(pgrep --parent $(<pid) --full kvmprof-reader)/status" | awk '/^VmHWM/ { print $2 * 1024 / 1e6 }'
}

# assert_whole NAMES-REGEX PERCENT
assert_whole() {
  assert_at_least "$(percent_whole "$1")" "$2" "the share of whole user stacks of $1"
}

# assert_chain PROCESS FUNCTION...: each a regular expression; the first may be CUT. Nearly every sample in
# the last function has just that stack, and none that is whole has another.
assert_chain() {
  local process="\[process: $1\];" chain others
  chain=$process$(printf '%s_\\[u\\];' "${@:2}" | sed 's/^CUT_\\\[u\\\]/\\[stack cut: [^;]*/; s/;$/ /')
  grep -E -- "$process(.*;)?${*: -1}_\[u\] " cpu.folded >leaves.folded || fail "$1 has no sample in ${*: -1}"
  others=$(grep -vE -- "$chain" leaves.folded || true)
  [[ -z $others ]] || echo "$others"
  assert_at_least "$(percent leaves.folded "$chain" .)" 95 "the share of $1's samples with the chain ${*:2}"
  assert_equal "$(weight <(echo "$others") "${process}[^[]")" 0 "the whole samples of $1 with another chain"
}
