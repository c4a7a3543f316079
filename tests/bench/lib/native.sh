# shellcheck shell=bash disable=SC2154,SC2016
# The sections that run on this machine: on QEMU with TCG, and on a generated load.

KVMPROF_REPORT=(kvmprof report --no-inline)
WRITES='dd if=/dev/zero of=/dev/vda bs=64k count=1024 oflag=direct 2>/dev/null'

start_qemu() {
  bare_prepare "$PWD/vm" tcg
  bare_start "$PWD/vm"
  target=$(<vm/pid)
}

start_busy_qemu() {
  start_qemu
  in_bare_guest "$PWD/vm" 60 --background "while :; do $WRITES; done" >/dev/null
  sleep 2
}

# start_load N-THREADS
start_load() {
  "$BUILD_DIR/tests/bench/many-stacks" "$1" &
  target=$! load=$!
  sleep 0.5
}

stop_targets() {
  bare_stop "$PWD/vm"
  [[ -z ${load:-} ]] || kill "$load"
  load=''
}

# of_report FILE JQ-EXPRESSION
of_report() {
  # Hundreds of busy threads would leave the report next to no CPU.
  [[ -z ${load:-} ]] || kill -STOP "$load"
  "${KVMPROF_REPORT[@]}" "$1" --format json | jq "$2"
  [[ -z ${load:-} ]] || kill -CONT "$load"
}

# record_with_both HZ SECONDS PERF-OPTION...: sets $ours and $theirs to their samples, and *_cpu.
# kvmprof's has its children's time and $bpf_cpu. Fails if perf has spun, and the run doesn't count.
record_with_both() {
  measure kvmprof record --pid "$target" -F "$1" --duration "$2" -o profile
  bpf_cpu=$(of_report profile '.overhead.bpf_ns / 1e9')
  our_cpu=$(calculate "$cpu + $bpf_cpu") ours=$(of_report profile .samples)
  measure "${PERF_RECORD[@]}" -F "$1" -p "$target" -o perf.data "${@:3}" -- sleep "$2"
  their_cpu=$cpu theirs=$(of_report perf.data .samples)
  ! has_perf_spun err "$theirs" || { say "perf has spun, so this run doesn't count" && false; }
}

# record_fairly HZ SECONDS PERF-OPTION...: the same, until a run counts.
record_fairly() {
  record_with_both "$@" || record_with_both "$@" || record_with_both "$@" ||
    die 'perf has spun three times; no comparison can be made'
}

section_cpu() {
  local run
  start_busy_qemu
  for ((run = 0; run < RUNS; run++)); do
    record_fairly 9999 10 -z
    measure "${KVMPROF_REPORT[@]}" profile
    our_cpu=$(calculate "$our_cpu + $cpu")
    measure "${PERF_REPORT[@]}" -i perf.data
    note 'QEMU: samples' "$ours" "$theirs"
    note 'QEMU: CPU time to record and report, µs a sample' "1e6 * $our_cpu / $ours" \
      "1e6 * ($their_cpu + $cpu) / $theirs"
    note 'QEMU: of that in BPF programs, against all of perf' "1e6 * $bpf_cpu / $ours" \
      "1e6 * ($their_cpu + $cpu) / $theirs"
    their_cpu=$(calculate "$their_cpu + $cpu")
    measure kvmprof record --pid "$target" --duration 0.01 -o moment
    note 'QEMU: of that to start and end, against all of perf' "1e6 * $cpu / $ours" "1e6 * $their_cpu / $theirs"
    note 'QEMU: file size, bytes a sample' "$(stat -c %s profile) / $ours" "$(stat -c %s perf.data) / $theirs"
    note 'QEMU: whole stacks, %' "$(of_report profile '100 * .stacks.complete / .samples')" \
      "$(of_report perf.data '100 * .stacks.complete / .samples')"
    # shellcheck disable=SC2046
    note 'QEMU: unwinding against libunwind, ns a frame' $("$BUILD_DIR/tests/bench/unwind-speed" "$target")
  done
}

section_perf_data() {
  local run our_wall their_wall our_peak_mb
  start_busy_qemu
  measure "${PERF_RECORD[@]}" -F 9999 -p "$target" -o perf.data -- sleep 12
  measure "${PERF_RECORD[@]}" -F 99 -p "$target" -o few.data -- sleep 12
  stop_targets
  note 'perf.data: samples' "$(of_report perf.data .samples)"
  for ((run = 0; run < RUNS; run++)); do
    measure "${KVMPROF_REPORT[@]}" perf.data
    our_wall=$wall our_peak_mb=$peak_mb
    measure "${PERF_REPORT[@]}" -i perf.data
    note 'perf.data: report, s' "$our_wall" "$wall"
    note 'perf.data: report, MB' "$our_peak_mb" "$peak_mb"
    their_wall=$wall
    measure "${KVMPROF_REPORT[@]}" few.data
    note "perf.data: kvmprof's report of a hundredth as many samples, against perf's of all, s" "$wall" "$their_wall"
  done
}

# At 99 Hz, two busy threads give 713,000 samples in an hour.
section_size() {
  local run seconds
  for seconds in 5.5 55; do
    start_load 2
    record_fairly 9999 "$seconds" -z
    stop_targets
    note "Load for $seconds s: samples" "$ours" "$theirs"
    note "Load for $seconds s: CPU time to record, s" "$our_cpu" "$their_cpu"
    note "Load for $seconds s: file size, bytes a sample" "$(stat -c %s profile) / $ours" \
      "$(stat -c %s perf.data) / $theirs"
    for ((run = 0; run < RUNS; run++)); do
      measure "${KVMPROF_REPORT[@]}" profile
      our_cpu=$wall
      measure "${PERF_REPORT[@]}" -i perf.data
      note "Load for $seconds s: report, µs a sample" "1e6 * $our_cpu / $ours" "1e6 * $wall / $theirs"
    done
  done
}

section_memory() {
  start_busy_qemu
  peak=yes watch_memory ours kvmprof record --pid "$target" --duration 10 -o profile
  peak=yes watch_memory theirs "${PERF_RECORD[@]}" -F 99 -p "$target" -o perf.data -- sleep 10
  note 'QEMU at 99 Hz: peak memory, MB' "$(sort -n ours | tail -1)" "$(sort -n theirs | tail -1)"
  stop_targets
  peak=yes watch_memory ours kvmprof record --pid $$ --duration 3 -o profile
  note "A shell that only waits, against perf's for QEMU: peak memory, MB" "$(sort -n ours | tail -1)" "$(sort -n theirs | tail -1)"
  start_load 2
  watch_memory ours kvmprof record --pid "$target" -F 9999 --duration 40 -o profile
  note 'Load: samples' "$(of_report profile .samples)"
  note 'Load: memory at the end against after a quarter, MB' "$(tail -4 ours | head -1)" \
    "$(awk '{ all[NR] = $1 } END { print all[int(NR / 4)] }' ours)"
}

# time_work [PROFILER...]: prints the seconds that the guest takes for a fixed amount of writing.
time_work() {
  local profiler='' start
  if (($# > 0)); then
    "$@" >out 2>err &
    profiler=$!
  fi
  sleep 0.7
  start=$EPOCHREALTIME
  in_bare_guest "$PWD/vm" 120 "$WRITES; $WRITES" </dev/null
  calculate "$EPOCHREALTIME - $start"
  [[ -z $profiler ]] || kill "$profiler"
  wait || true
}

# print_mean_ratio TITLE FILE BASE-FILE: the geometric mean over their lines, within two standard errors.
print_mean_ratio() {
  paste "$2" "$3" | awk -v title="$1" '{ x = log($1 / $2); sum += x; squares += x * x }
    END {
      mean = sum / NR; margin = 2 * sqrt((squares / NR - mean * mean) / (NR - 1))
      printf "%s: mean ratio %.3f (%.3f to %.3f)\n", title, exp(mean), exp(mean - margin), exp(mean + margin)
    }'
}

# The machine's speed drifts by more than any profiler costs, so rounds are short, many and shuffled.
section_slowdown() {
  local run who
  start_qemu
  time_work >/dev/null
  for ((run = 0; run < 20 * RUNS; run++)); do
    for who in $(shuf -e kvmprof perf alone again); do
      case $who in
        kvmprof) time_work kvmprof record --pid "$target" -o profile ;;
        perf) time_work "${PERF_RECORD[@]}" -F 99 -p "$target" -o perf.data ;;
        *) time_work ;;
      esac >>"$who.times"
    done
  done
  for who in kvmprof perf again; do
    paste "$who.times" alone.times | while read -r time alone; do
      note "Guest work, $who against alone, s" "$time" "$alone"
    done
    print_mean_ratio "Guest work, $who against alone" "$who.times" alone.times
  done
  print_mean_ratio 'Guest work, kvmprof against perf' kvmprof.times perf.times
}

section_latency() {
  local run start began
  start_busy_qemu
  for ((run = 0; run < RUNS; run++)); do
    start=$EPOCHREALTIME
    began=$(kvmprof record --pid "$target" --duration 10 -o profile 2>&1 >out |
      { read -r _ && echo "$EPOCHREALTIME" && cat >err; })
    note 'From the command to the first sample, s' "$began - $start"
    note 'From the last sample to the summary, s' "$EPOCHREALTIME - $began - 10"
  done
}

section_rate() {
  local n_threads hz our_best their_best
  for n_threads in 2 26 256; do
    start_load "$n_threads"
    measure kvmprof record --pid "$target" -F 4999 --duration 3 -o profile
    note "$n_threads threads: CPU time to record 3 s at 4,999 Hz, s" "$cpu"
    our_best=0 their_best=0
    for hz in 999 1999 4999 9999 19999 39999; do
      ((n_threads != 26 && hz <= $(</proc/sys/kernel/perf_event_max_sample_rate))) || break
      record_fairly "$hz" 2
      [[ $(of_report profile '[.lost[]] | add') != 0 ]] || our_best=$hz
      [[ $(of_report perf.data .lost.perf) != 0 ]] || their_best=$hz
    done
    if ((n_threads != 26)); then
      note "$n_threads threads: kvmprof's highest rate that lost nothing, Hz" "$our_best"
      note "$n_threads threads: perf's highest rate that lost nothing, Hz" "$their_best"
    fi
    stop_targets
  done
}

section_symbols() {
  local n run
  kvmprof record --pid $$ --duration 0.1 -o profile >out 2>err
  for n in 300000 3000000; do
    awk -v n=$n 'BEGIN { for (i = 0; i < n; i++) printf "ffffffff%08x t function_%d\n", 2164260864 + 64 * i, i }' >kallsyms
    for ((run = 0; run < RUNS; run++)); do
      measure kvmprof report profile --kallsyms kallsyms
      note "Report with $n kernel symbols, s" "$wall"
    done
  done
}
