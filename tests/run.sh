#!/bin/bash
# Installs what the tests need on Debian 12 or 13, builds, and runs them. The last line is their count.
#
#   tests/run.sh [--lint] [--all] [--group NAME]...
#
#   --lint        run tests/lint.sh too
#   --group NAME  run that lab group instead of the default suite; docs/testing.md lists them
#   --all         run the default suite and every lab group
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

# run_unit_tests BUILD-FOLDER
run_unit_tests() {
  local log=$1/meson-logs/testlog.json status=0
  rm -f "$log"
  meson test -C "$1" --no-rebuild --timeout-multiplier 10 >/dev/null || status=$?
  unit_results "$log" && return "$status"
}

run_sanitized_tests() {
  step "build under ASan and UBSan" \
    build_project "$SANITIZED_BUILD" -Db_sanitize=address,undefined -Db_lundef=false \
    -Doptimization=1 -Ddebug=false -Dc_args=-g1 || return
  # GLib has no frame pointers, so the fast unwinder would trace every leak to g_malloc alone.
  G_SLICE=always-malloc ASAN_OPTIONS=fast_unwind_on_malloc=0:malloc_context_size=8 \
    LSAN_OPTIONS="suppressions='$TOP/tests/unit/leaks.supp'" \
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 run_unit_tests "$SANITIZED_BUILD"
}

run_linters() {
  [[ $lint == no ]] || "$TOP/tests/lint.sh"
}

# The plain build's unit tests run too, since only there can their memory be capped.
run_tests_without_vms() {
  local status=0
  run_linters || status=1
  run_sanitized_tests || status=1
  run_unit_tests "$BUILD_DIR" || status=1
  "$TOP/tests/fuzz/run" || status=1
  return "$status"
}

# The VM tests mostly wait, or keep one core busy, so the rest run beside them, on what is left. A
# pipeline starts both, because a shell's background jobs would be deaf to Ctrl-C.
run_default_suite() {
  {
    "$TOP/tests/vm/run" main-job "$TOP"/tests/vm/native-*.sh >&3 |
      { renice 10 "$BASHPID" >/dev/null; run_tests_without_vms; }
  } 3>&1
}

run_everything() {
  local status=0 group
  step "build with warnings fatal" build_project "$BUILD_DIR" -Dwerror=true || return
  if [[ $default_suite == yes ]]; then
    run_default_suite || status=1
  else
    run_linters || status=1
  fi
  for group in "${groups[@]}"; do
    "$TOP/tests/vm/run" "lab-$group" || status=1
  done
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

list_groups() {
  basename -s .sh "$TOP"/tests/vm/lab-*.sh | sed 's/^lab-//' | LC_ALL=C sort
}

# Under sudo, what was made in the checkout goes back to its owner.
clean_up() {
  rm -f "$results"
  [[ ! -v SUDO_USER ]] ||
    chown -fR "$SUDO_USER:" "$BUILD_DIR"{,-fuzz,-sanitized} "$TOP"/{.cache,tests/js/node_modules} ||
    true
}

lint=no default_suite=yes groups=()
while (($# > 0)); do
  case $1 in
    --lint) lint=yes ;;
    --all) default_suite=yes && mapfile -t groups < <(list_groups) ;;
    --group)
      shift
      [[ -e $TOP/tests/vm/lab-${1:-}.sh ]] || die "no group '${1:-}'; choose one of: $(list_groups | xargs)"
      default_suite=no groups+=("$1")
      ;;
    *) show_usage ;;
  esac
  shift
done
((EUID == 0)) || die "the tests sample the kernel and load BPF programs; run this with sudo"

results=$(mktemp)
trap clean_up EXIT
# The lab caches /usr, so nothing may be installed once it runs.
install_packages build lab test page fuzz
[[ $lint == no ]] || install_packages lint
install_node_packages
status=0
run_everything 2>&1 | tee "$results" || status=$?
summarize "$results" "$status"
