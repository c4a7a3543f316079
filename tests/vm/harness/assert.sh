# shellcheck shell=bash
# Assertions. One that fails ends the test, even from a subshell or a condition.

fail() {
  echo "FAILED: $*" >&2
  touch "$VERDICTS/failed"
  exit 1
}

# skip REASON: for a prerequisite that this machine lacks.
skip() {
  echo "$*" >"$VERDICTS/skipped"
  exit 0
}

# assert_equal ACTUAL EXPECTED [WHAT]
assert_equal() {
  [[ $1 == "$2" ]] || fail "${3:-the value} is '$1', not '$2'"
}

is_number() {
  [[ $1 =~ ^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$ ]]
}

# assert_at_least ACTUAL MINIMUM [WHAT]: the numbers may have fractions.
assert_at_least() {
  { is_number "$1" && awk "BEGIN { exit !($1 >= $2) }"; } ||
    fail "${3:-the value} is '$1', not at least $2"
}

# assert_at_most ACTUAL MAXIMUM [WHAT]
assert_at_most() {
  { is_number "$1" && awk "BEGIN { exit !($1 <= $2) }"; } ||
    fail "${3:-the value} is '$1', not at most $2"
}

# assert_near ACTUAL EXPECTED PERCENT WHAT
assert_near() {
  echo "$4: $1, against $2"
  assert_at_most "$(jq -n "100 * ($1 - $2 | fabs) / $2")" "$3" "the error in $4, in percent,"
}

# assert_contains TEXT PART
assert_contains() {
  [[ $1 == *"$2"* ]] || fail "no '$2' in: ${1:0:4000}"
}

# assert_lacks TEXT PART: an empty text lacks everything, and so proves nothing.
assert_lacks() {
  [[ -n $1 ]] || fail "there is no text in which to look for '$2'"
  [[ $1 != *"$2"* ]] || fail "'$2' is in: $(grep -m5 -F -- "$2" <<<"$1")"
}

# assert_lacks_name TEXT NAME: as a whole word, since any sample may fall in an interrupt, and the
# kernel has functions such as _raw_spin_lock.
assert_lacks_name() {
  [[ -n $1 ]] || fail "there is no text in which to look for '$2'"
  ! grep -m5 -wF -- "$2" <<<"$1" || fail "the text has the name '$2'"
}

# assert_matches TEXT REGEX: some line matches the extended regular expression.
assert_matches() {
  grep -qE -- "$2" <<<"$1" || fail "no line matches '$2' in: ${1:0:4000}"
}

# assert_json FILE EXPRESSION [JQ-OPTION...]: the expression yields true, and nothing else.
assert_json() {
  local result
  result=$(jq "${@:3}" "$2" "$1" | sort -u) || fail "jq cannot evaluate '$2' on $1"
  [[ $result == true ]] || fail "'$2' is '$result' for: $(jq -c . "$1" | cut -c-4000)"
}

# assert_status STATUS COMMAND...: runs it, and leaves what it printed in $stdout and $stderr.
assert_status() {
  local expected=$1 status=0
  shift
  "$@" >"$VERDICTS/stdout" 2>"$VERDICTS/stderr" || status=$?
  stdout=$(<"$VERDICTS/stdout")
  stderr=$(<"$VERDICTS/stderr")
  ((status == expected)) || fail "'$*' ended with $status, not $expected: $stdout$stderr"
}

# eventually COMMAND...: repeats it until it succeeds, and gives up only as on a hang.
eventually() {
  await "${LAB_TIMEOUT:-300}" "$@"
}

assert_eventually() {
  eventually "$@" || fail "'$*' never succeeded"
}

# assert_sample_run STATUS: runs the harness itself, on the tests that come, indented, on stdin.
assert_sample_run() {
  sed 's/^ *//' >sample.sh
  LAB_DIR=$WORK/lab assert_status "$1" "$TOP/tests/vm/run" sample.sh
}

# assert_error STATUS MESSAGE-PART KVMPROF-ARGUMENT...
assert_error() {
  assert_status "$1" kvmprof "${@:3}"
  assert_contains "$stderr" "$2"
  assert_equal "$stdout" ''
  assert_equal "$(wc -l <<<"$stderr")" 1 "the number of lines"
}
