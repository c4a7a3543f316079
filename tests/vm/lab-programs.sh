# shellcheck shell=bash disable=SC2154,SC2016
# Real programs in the Debian guest, with no agent. Their stacks are graded against the full unwind
# tables of the same files.

time_limit=1800

prepare() {
  fetch_lab
  debian_programs
}

test_redis() {
  use_plain_debian
  load_redis
  record_graded 2000 redis-server
  assert_graded redis-server 2000 99 0.05
  assert_graded 'redis-(server|benchmark)' 2000 99 0.05

  # The server has run for a while, so its file's dynamic section has left the page cache.
  assert_stack '\[process: redis-server\];_start_.*;aeMain_\[u\];.*;processCommand_\[u\]'
}

test_python() {
  use_plain_debian
  load_python
  record_graded 2000 python3
  assert_graded python3 2000 99 0.05
}

# list_places FILE-NAME: prints the starts of its functions with a 0, and perf's samples in it with a 1 and
# their count. perf gives offsets in the file.
list_places() {
  local path offset address size count bias
  path=$(find root/vdso root/usr/ -type f -name "$1" -print -quit)
  [[ -n $path ]] || return 0
  readelf --debug-dump=frames,no-follow-links "$path" | sed -n "s/.* FDE .* pc=\([0-9a-f]*\)\.\..*/$1 \1 0/p"
  # One entry of the tables covers the whole PLT, where each stub is a function.
  readelf --sections --wide "$path" | sed -n 's/.* \.plt  *PROGBITS//p' | while read -r address _ size _; do
    seq $((16#$address)) 16 $((16#$address + 16#$size - 1)) | xargs printf "$1 %016x 0\n"
  done
  read -r _ offset address _ < <(readelf --program-headers --wide "$path" | grep 'LOAD.* R E ')
  bias=$((address - offset))
  awk -v file="$1" '$2 == file { print $1, $4 }' perf.txt | while read -r count offset; do
    printf '%s %016x 1 %s\n' "$1" $((offset + bias)) "$count"
  done
}

# count_perfs_samples NAME: prints those of that process in each function, as {"FILE+0xSTART": count}.
# perf is given no symbols, so that the unwind tables alone say where each function starts.
count_perfs_samples() {
  local file
  perf report --input perf.data --force --symfs /nonexistent --stdio --quiet --comms "$1" --time "$steady_since," \
    --sort dso,symbol --fields sample,dso,symbol 2>/dev/null | tr -d '[]' | grep ' 0x' >perf.txt
  awk '{ print $2 }' perf.txt | sort -u | while read -r file; do list_places "$file"; done | LC_ALL=C sort |
    awk '$3 == 0 { start = $2; sub(/^0*/, "", start) } $3 == 1 { print $1 "+0x" start, $4 }' |
    jq -Rn 'reduce (inputs / " ") as [$function, $count] ({}; .[$function] += ($count | tonumber))'
}

# record_beside_perf NAME LOAD: until that process has 2,500 samples in user mode.
# perf would take minutes to read the mappings of the processes that already run, so it starts before the load.
# Only what follows counts: its clock runs while a vCPU waits for a CPU, and so weighs a quiet start less.
record_beside_perf() {
  local perf
  perf=$(guest --background perf record --all-cpus --event cpu-clock:u --freq 151 --clockid boottime --no-buildid \
    --no-buildid-cache --no-bpf-event --synth no --output /tmp/perf.data \
    sh -c 'touch /tmp/sampling; exec sleep 3600')
  assert_eventually guest rm /tmp/sampling 2>/dev/null
  "$2"
  start_recording -F 149
  steady_since=$(guest "cut -d ' ' -f 1 /proc/uptime")
  LAB_TIMEOUT=900 await_recording profile_has '.layers["guest-user"] >= 2500' --process "$1"
  peak_mb=$(reader_peak_mb)
  guest kill -INT "$perf"
  finish_recording
  assert_eventually guest "! kill -0 $perf 2>/dev/null"
  guest gzip -1 --stdout /tmp/perf.data | gunzip >perf.data
  guest rm /tmp/perf.data
}

# assert_shares_agree_with_perf NAME: for either's top ten functions, of that process's time in user
# mode. The two are separate samples, so a share may differ by four standard errors of the difference.
assert_shares_agree_with_perf() {
  gather_guest_files
  count_perfs_samples "$1" >perf.json
  kvmprof report profile --process "$1" --no-inline --format json | jq --slurpfile perf perf.json '
    def top: to_entries | sort_by(-.value)[:10] | map(.key);
    (reduce (.functions[] | select(.layer == "guest-user")) as $function ({};
      .["\($function.module)+\($function.offset)"] += $function.self)) as $ours | $perf[0] as $theirs |
    ($ours | add) as $n | ($theirs | add) as $m |
    [($ours | top) + ($theirs | top) | unique[] | [., $ours[.] // 0, $theirs[.] // 0] |
      ((.[1] + .[2]) / ($n + $m)) as $share | { function: .[0], ours: (100 * .[1] / $n), perf: (100 * .[2] / $m),
      tolerance: (400 * ($share * (1 - $share) * (1 / $n + 1 / $m) | sqrt)) }]' >shares.json
  jq -c '.[] | .[("ours", "perf", "tolerance")] |= (. * 100 | round / 100)' shares.json
  assert_json perf.json 'add >= 1500'
  assert_json shares.json 'length >= 10 and all((.ours - .perf | fabs) <= .tolerance)'
}

test_pythons_shares_agree_with_perf() {
  use_plain_debian
  record_beside_perf python3 load_python
  assert_shares_agree_with_perf python3
}

test_pgbench() {
  use_plain_debian
  load_postgres
  record_graded 2000 postgres
  assert_graded postgres 2000 99 0.05
  assert_graded 'postgres|pgbench' 2000 99 0.05

  # The journal that is kept should be small.
  start_recording
  await_recording has_samples_of postgres 300
  finish_recording
  conclude pgbench_programs
}

load_postgres_afresh() {
  guest pkill -CONT -x postgres
  guest systemctl restart postgresql@15-main
  load_postgres
}

# This has the real reader, whose memory no dumps add to.
test_pgbenchs_shares_agree_with_perf_in_little_memory() {
  use_plain_debian
  record_beside_perf postgres load_postgres_afresh
  echo "The reader's peak is $peak_mb MB."
  assert_at_most "$peak_mb" 150 "the reader's peak in MB"
  assert_shares_agree_with_perf postgres
}

# Its main loop has a frame of over 32 KiB, and so have its libraries' constructors.
test_fio() {
  use_plain_debian
  spoil_guest # Its job has a session of its own, and outlives the test.
  start_load 'fio --name fio --filename /tmp/fio --size 16m --rw randrw --verify crc32c --loops 20'
  record_graded 1000 fio
  assert_graded fio 1000 95 0.05
}

test_held_out_programs() {
  local name names=(ptx dash systemd-analyze find apt)
  use_plain_debian
  load_held_out "${names[@]}"
  record_graded 1000 "${names[*]}"
  for name in "${names[@]}"; do
    assert_walks "$name" 500 95 100
  done
  assert_graded 'ptx|dash|systemd-analyze|find|apt' 5000 95 0.05
}
