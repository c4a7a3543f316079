#!/bin/bash
# Installs what the tests need on Debian 12, builds, and runs them. The last line is their count.
#
#   tests/run.sh [--all] [--lint]
#
#   --all    run the slow tests too: the Intel lab, and more guest kernels and VM shapes
#   --lint   run tests/lint.sh too
# shellcheck source=tests/lab/lib/all.sh
. "$(dirname "$(realpath "$0")")/lab/lib/all.sh"

SANITIZED_BUILD=$BUILD_DIR-sanitized

# step TITLE COMMAND...: one test, made of a command that prints no TAP.
step() {
  if "${@:2}"; then
    echo "ok - $1"
  else
    echo "not ok - $1"
    return 1
  fi
}

# Meson counts programs; this counts the cases in them. A program that crashes, leaks or hangs has
# no failed case to show for it, so it counts as one.
unit_results() {
  jq -r '
    .name as $program
    | (.stdout // "" | split("\n") | map(select(test("^(not )?ok ")))) as $cases
    | $cases[],
      if .result | IN("OK", "SKIP") | not then
        if $cases | any(startswith("not ok")) then empty else "not ok - \($program): \(.result)" end,
        ("\(.stdout // "")\(.stderr // "")" | split("\n")[-60:][] | "#   " + .)
      elif $cases == [] then "ok - \($program)" + (if .result == "SKIP" then " # SKIP" else "" end)
      else empty end' "$1"
}

run_unit_tests() {
  local log=$SANITIZED_BUILD/meson-logs/testlog.json status=0
  step "build under ASan and UBSan" \
    build_project "$SANITIZED_BUILD" -Db_sanitize=address,undefined -Db_lundef=false || return
  rm -f "$log"
  # GLib has no frame pointers, so the fast unwinder would trace every leak to g_malloc alone.
  G_SLICE=always-malloc ASAN_OPTIONS=fast_unwind_on_malloc=0:malloc_context_size=8 \
    LSAN_OPTIONS="suppressions='$TOP/tests/unit/leaks.supp'" \
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
    meson test -C "$SANITIZED_BUILD" --no-rebuild --timeout-multiplier 10 >/dev/null || status=$?
  unit_results "$log" && return "$status"
}

# The tests of limits again, where no sanitizer keeps memory from being capped.
run_capped_tests() {
  local log=$BUILD_DIR/meson-logs/testlog.json status=0
  meson test -C "$BUILD_DIR" --no-rebuild agent confinement hostile-{files,frames,kernel,shapes} \
    >/dev/null || status=$?
  unit_results "$log" && return "$status"
}

run_everything() {
  local status=0
  step "build with warnings fatal" build_project "$BUILD_DIR" -Dwerror=true || return
  [[ $lint == no ]] || "$TOP/tests/lint.sh" || status=1
  run_unit_tests || status=1
  run_capped_tests || status=1
  "$TOP/tests/fuzz/run" || status=1
  "$TOP/tests/vm/run" "${vm_options[@]}" || status=1
  return "$status"
}

# summarize TAP-FILE STATUS
summarize() {
  awk -v status="$2" '
    /^not ok / { failed++ }
    /^ok / { if (/# SKIP/) skipped++; else passed++ }
    END {
      if (status && !failed) failed = 1
      printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
      exit failed > 0
    }' "$1"
}

lint=no vm_options=()
for option; do
  case $option in
    --all) vm_options=(--all) ;;
    --lint) lint=yes ;;
    *) show_usage ;;
  esac
done

install_packages build lab test page
results=$(mktemp)
trap 'rm -f "$results"' EXIT
status=0
run_everything 2>&1 | tee "$results" || status=$?
summarize "$results" "$status"
