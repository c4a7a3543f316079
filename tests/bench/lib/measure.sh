# shellcheck shell=bash disable=SC2034
# Measuring commands, and printing medians.

RUNS=${RUNS:-3}

# measure COMMAND...: sets $wall and $cpu in seconds, and $peak_mb. Its output goes to `out`.
measure() {
  /usr/bin/time --output time --format '%e %U %S %M' "$@" >out 2>err || die "$* failed: $(<err)"
  read -r wall cpu peak_mb < <(awk '{ print $1, $2 + $3, $4 * 1024 / 1e6 }' time)
}

calculate() {
  awk "BEGIN { print $* }"
}

# note MEASURE KVMPROF [OTHER]: keeps one run's figures, each an awk expression.
note() {
  printf '%s\t%s\t%s\n' "$1" "$(calculate "$2")" "${3:+$(calculate "$3")}" >>figures
}

# Prints what was noted: medians, with the least and the most of the last column.
print_figures() {
  jq -Rrs '
    def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
    def short: if . == 0 then 0 else (2 - (fabs | log10 | floor)) as $places
      | if $places > 0 then (. * pow(10; $places) | round) / pow(10; $places) else round end end;
    def spread: "\(median | short) (\(min | short) to \(max | short))";
    split("\n")[:-1] | map(split("\t")) | . as $rows
    | reduce .[][0] as $name ([]; if index([$name]) then . else . + [$name] end) | .[] as $name
    | [$rows[] | select(.[0] == $name) | .[1:] | map(select(. != "") | tonumber)]
    | if .[0][1] == null then "\($name): \(map(.[0]) | spread)"
      else "\($name): \(map(.[0]) | median | short) against \(map(.[1]) | median | short), ratio \(
        map(.[0] / .[1]) | spread)" end' figures
  rm figures
}

# memory_mb PID: what it and its children hold now, with their BPF maps and perf's buffers. A file
# that they share counts once. With `peak` set, what each has given back since its peak counts too.
memory_mb() {
  local pid
  for pid in "$1" $(pgrep --parent "$1"); do
    awk -v pid="$pid" '/^[0-9a-f]+-/ { is_ring = /perf_event/; key = $6 ~ /^\// ? $6 $3 : pid $1 }
      is_ring ? /^Size:/ : /^Rss:/ { print key, $2 * 1024 }' "/proc/$pid/smaps"
    [[ -z ${peak:-} ]] ||
      awk '/^VmHWM/ { most = $2 } /^VmRSS/ { print FILENAME, (most - $2) * 1024 }' "/proc/$pid/status"
    # shellcheck disable=SC2016
    grep -ls '^map_id' "/proc/$pid"/fdinfo/* |
      xargs -r awk '/^memlock:/ { size = $2 } /^map_id:/ { print "map" $2, size }' || true
  done 2>/dev/null |
    awk '$2 > most[$1] { sum += $2 - most[$1]; most[$1] = $2 } END { print sum / 1e6 }'
}

# watch_memory FILE COMMAND...: runs it, and writes its memory to FILE every half second.
watch_memory() {
  "${@:2}" >out 2>err &
  local pid=$!
  while [[ -e /proc/$pid/exe ]]; do
    memory_mb "$pid" || true
    sleep 0.5
  done >"$1"
  wait "$pid"
}

# settled_cost PROFILE [PART]: prints the percent of one CPU that kvmprof took, once it had had time to shed.
settled_cost() {
  "$BUILD_DIR/host/kvmprof" report "$1" --time 3, --format json --no-inline 2>/dev/null |
    jq "100 * (.overhead | ${2:-.recorder_ns + .reader_ns + .bpf_ns}) / (.range.to_ns - .range.from_ns)"
}
