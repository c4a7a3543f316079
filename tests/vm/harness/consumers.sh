# shellcheck shell=bash disable=SC2154,SC2016
# Opens the exports of the file `profile` in the programs that they are meant for.

JS=$TOP/tests/js

export PROFILER_CLI_NO_SYMBOLICATE=1 GOCACHE=$LAB_CACHE/go

fetch_consumers() {
  install_packages page
  install_node_packages
  # Newer releases of Go build pprof when it is first asked for.
  go tool -n pprof
}

# Each *_total takes report's options, and prints the total as the consumer has it.

# pprof_total SAMPLE-TYPE OPTION...
pprof_total() {
  kvmprof report profile --format pprof -o export.pb.gz "${@:2}"
  go tool pprof -symbolize=none -top -unit=us "-sample_index=$1" export.pb.gz |
    sed -n 's/^Showing nodes .* of \([0-9.]*\)[a-z]* total$/\1/p'
}

firefox_total() {
  local cli=$JS/node_modules/.bin/profiler-cli thread
  kvmprof report profile --format firefox -o export.json "$@"
  # Its socket's path has to be short.
  PROFILER_CLI_SESSION_DIR=$(mktemp --directory)
  export PROFILER_CLI_SESSION_DIR
  # Its "load" gives this daemon only half a second to start.
  "$cli" --daemon "$PWD/export.json" --session export >&2 &
  # A client that comes before the session's record deletes its socket.
  assert_eventually test -s "$PROFILER_CLI_SESSION_DIR/export.json"
  assert_eventually "$cli" thread list --session export >/dev/null
  for thread in $("$cli" thread list --session export --json | jq -r '.threads[].threadHandle'); do
    "$cli" thread samples --session export --thread "$thread" --include-idle --json
  done | jq -s 'map(.categoryBreakdown.totalSamples) | add'
  "$cli" stop export >&2
  wait $!
  rm -r "$PROFILER_CLI_SESSION_DIR"
}

flamegraph_total() {
  kvmprof report profile --format folded "$@" |
    perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl | sed -n 's/.*<title>all (\([0-9,]*\) .*/\1/p' | tr -d ,
}

speedscope_total() {
  kvmprof report profile --format folded -o export.txt "$@"
  node "$JS/speedscope.js" export.txt
}

# assert_exports_have_all_samples OPTION...
# shellcheck disable=SC2120
assert_exports_have_all_samples() {
  local samples
  samples=$(kvmprof report profile --format json "$@" | jq .samples)
  assert_at_least "$samples" 1
  assert_equal "$(pprof_total samples "$@")" "$samples" "pprof's total"
  assert_equal "$(firefox_total "$@")" "$samples" "the Firefox Profiler's total"
  assert_equal "$(flamegraph_total "$@")" "$samples" "flamegraph.pl's total"
  assert_equal "$(speedscope_total "$@")" "$samples" "speedscope's total"
}

# assert_harmless FILE: it is UTF-8, with no control character but the newline.
assert_harmless() {
  [[ -s $1 ]] || fail "$1 is empty"
  iconv -f UTF-8 -t UTF-8 "$1" >/dev/null || fail "$1 is not UTF-8"
  assert_equal "$(LC_ALL=C.UTF-8 grep -cP '[\p{Cc}\p{Cf}\p{Zl}]' "$1" || true)" 0 "in $1, lines with controls"
}

# assert_names_stay_text TEXT-ON-THE-PAGE
assert_names_stay_text() {
  local format
  for format in text json folded firefox html; do
    kvmprof report profile --format "$format" -o "names.$format"
    assert_harmless "names.$format"
  done
  for format in text json html; do
    kvmprof diff profile profile --format "$format" -o "diff.$format"
    assert_harmless "diff.$format"
  done
  assert_exports_have_all_samples
  go tool pprof -symbolize=none -raw export.pb.gz | tr '\t' ' ' >names.pprof
  assert_harmless names.pprof
  node "$JS/hostile-page.js" names.html "$1"
  node "$JS/hostile-page.js" diff.html "$1"
}
