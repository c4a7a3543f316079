# shellcheck shell=bash disable=SC2016
# The identities of docs/formats.md.

# Each of these reads the reports that assert_sums_hold has made, and yields what is wrong.
readonly SUMS_JQ='
  def sum(figures): [figures] | add // 0;
  def differ($what; $a; $b; $allowed): select($a - $b | fabs > $allowed) | "\($what): \($a) and \($b)";
  def folded($text; filter): sum($text | split("\n")[] | select(. != "") | filter | split(" ")[-1] | tonumber);
  def lines($text): $text | split("\n") | length;
  def host_sides: .disks[] | (.read, .write, .flush).host // empty;
  def totals: {
    duration_ns, samples,
    wall_ns: sum(.budget[]?.wall_ns), blocked_ns: sum(.budget[]?.blocked_ns), wait_ns: sum(.waits[]?.time_ns),
    exit_ns: sum(.exits[]?.time_ns), exits: sum(.exits[]?.count),
    disk_ns: sum(host_sides.time_ns), requests: sum(host_sides.count), io_ns: sum(.submitters[]?.time_ns),
    task_ns: sum(.guest_waits.processes[]? | .disk_ns, .lock_ns, .memory_ns, .cpu_ns, .quota_ns, .other_ns, .work_ns)
  };

  def own_sums: .gaps[] | select(.id == "sums").summary;

  def formats:
    differ("samples in JSON and folded"; .samples; folded($cpu; .); 0),
    differ("samples in JSON and firefox"; .samples; sum($firefox[0].threads[].samples.weight[]); 0),
    differ("samples in JSON and text"; .samples;
      $text | gsub("\n +"; " ") | capture("(?<n>[0-9,]+) samples in").n | gsub(","; "") | tonumber; 0),
    differ("waits in JSON and folded"; totals.wait_ns / 1000; folded($wait; select(contains(";[idle]") | not)); lines($wait)),
    differ("time without a CPU in JSON and folded"; sum(.budget[]? | .run_queue_ns, .throttled_ns) / 1000; folded($queue; .); lines($queue)),
    differ("I/O in JSON and folded"; totals.io_ns / 1000; folded($io; .); lines($io)),
    differ("tasks in JSON and folded"; totals.task_ns / 1000; folded($tasks; .); lines($tasks));

  def ranges:
    totals as $whole | ($whole | keys[]) as $key |
    differ("\($key) of the whole and of its ranges"; $whole[$key]; sum($parts[] | totals[$key]);
      if $key | endswith("_ns") then 10000 elif $key == "samples" then 0 else 1 + (.exits | length) end);

  def findings:
    . as $report | .findings[] | . as $finding |
    ((.summary | capture("(?<n>[0-9.]+)% of (its|the vCPUs.) time").n | tonumber) // empty) as $told |
    (.evidence | .throttled_ns // .run_queue_ns // .exit_ns // .polling_ns // empty) as $ns |
    if .summary | contains("% of its time") then
      [$report.budget | (.[] | [.]), group_by([.name, .role])[] |
        select($ns == (sum(.[].throttled_ns), sum(.[].run_queue_ns))) | 100 * $ns / sum(.[].wall_ns)]
    else
      [100 * $ns / sum($report.budget[] | select(.role == "vcpu").wall_ns)]
    end |
    select(all(. - $told | fabs > 0.1)) | "\($finding.id) says \($told)%, and the budget \(.)";

  def shares:
    $text | gsub("\n(Share of one host CPU|Guest process +CPU)(.|\n)*?\n(?=\n)|kvmprof took, of one CPU.*"; "") | scan("[0-9.]+%") |
    select(.[:-1] | tonumber > 100) | "a share is \(.)";

  def length_of_text: $text | split("\n") | length | select(. > 201) | "the text has \(.) lines";
'

# sums_report PROFILE OPTION...
sums_report() {
  kvmprof report "$1" --no-inline "${@:2}" 2>/dev/null
}

# list_broken_sums FOLDER: prints a line for each identity that the reports there break.
list_broken_sums() {
  jq -r --rawfile text "$1/text" --rawfile cpu "$1/cpu" --rawfile wait "$1/wait" --rawfile queue "$1/queue" --rawfile io "$1/io" \
    --rawfile tasks "$1/guest-wait" --slurpfile firefox "$1/firefox" --slurpfile parts "$1/parts" \
    "$SUMS_JQ"' ((., $parts[]) | own_sums, findings), formats, ranges, shares, length_of_text' "$1/json"
}

# gather_sums PROFILE FOLDER
gather_sums() {
  local view cut
  sums_report "$1" >"$2/text" && sums_report "$1" --format json >"$2/json" &&
    sums_report "$1" --format firefox >"$2/firefox" || return
  for view in cpu wait queue io guest-wait; do
    sums_report "$1" --format folded --view "$view" >"$2/$view" || return
  done
  cut=$(jq '.duration_ns * 0.37 / 1e6 | floor / 1000' "$2/json")
  if [[ $cut == 0 ]]; then
    cp "$2/json" "$2/parts"
  else
    { sums_report "$1" --format json --time "0,$cut" &&
      sums_report "$1" --format json --time "$cut,1000000"; } >"$2/parts"
  fi
}

# assert_sums_hold PROFILE: for one that is no longer being written.
assert_sums_hold() {
  local folder broken
  folder=$(mktemp --directory)
  { gather_sums "$1" "$folder" && broken=$(list_broken_sums "$folder"); } || broken='it cannot be reported'
  rm -r "$folder"
  [[ -z $broken ]] || fail "the sums of $1 don't hold: $broken"
}

# Of each profile that a test has left in its folder. A copy stands still, though a recorder may not.
assert_all_sums_hold() {
  local file
  while read -rd '' file; do
    head -c 7 "$file" | cmp -s - <(printf KVMPROF) || continue
    cp "$file" "$VERDICTS/${file##*/}"
    assert_sums_hold "$VERDICTS/${file##*/}"
  done < <(find "$WORK" -maxdepth 2 -type f -print0)
}
