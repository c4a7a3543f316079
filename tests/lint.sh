#!/bin/bash
# Checks the code without running it, and prints TAP.
#
#   tests/lint.sh [format|shell|script|includes|glibc|pure|tidy]...
#
# With TIDY_FILES set to a regular expression, clang-tidy reads only the files that match. Its analyzer
# follows each function for TIDY_STEPS steps: 30000 unless set, where 225000 takes three times as long.
# shellcheck source=tests/lab/lib/all.sh
. "$(dirname "$(realpath "$0")")/lab/lib/all.sh"

OLDEST_GLIBC=2.34

project_files() {
  git ls-files --cached --others --exclude-standard -- "$@"
}

check_format() {
  project_files '*.[ch]' | xargs clang-format --dry-run --Werror
}

# Every VM test loads all of these files, so a second function of one name replaces the first.
helpers_are_unique() {
  ! project_files 'tests/lab/lib/*.sh' 'tests/vm/harness/*.sh' tests/replay/expected.sh |
    xargs grep -ohE '^\w+\(\)' | sort | uniq -d | sed 's/$/ is defined twice./' | grep .
}

check_shell() {
  project_files ':!*.md' ':!*/_kvmprof' | xargs grep -lE '^(#!/.*sh$|# shellcheck shell=)' |
    xargs -P "$(nproc)" -n 12 shellcheck && helpers_are_unique
}

check_script() {
  local tools=tests/js/node_modules/.bin
  install_node_packages &&
    project_files '*.js' '*.ts' '*.css' | xargs "$tools/prettier" --check &&
    project_files '*.js' | xargs "$tools/eslint" --config tests/js/eslint.config.js &&
    "$tools/tsc" --project tests/js
}

# includes_only FOLDER REGEX: FOLDER includes no header of ours but those whose path starts so.
# A header without a folder is one that the build generates.
includes_only() {
  ! project_files "$1/*.[ch]" | xargs -r grep -HnE '^ *# *include "[^"]*/' |
    grep -vE "include \"($2)[^.]*(\.[a-z]+)+\""
}

check_includes() {
  includes_only src 'src/' &&
    includes_only kvm/wire '(src|kvm/wire)/' &&
    includes_only kvm/probe '(src|kvm/wire|kvm/probe)/' &&
    includes_only kvm/reader '(src|kvm/wire|kvm/reader)/' &&
    includes_only host '(src|kvm/wire|kvm/probe|host)/' &&
    includes_only guest-agent 'guest-agent/|src/(base|protocol)/|src/symbols/(build-id|elf)'
}

# Prints the functions and variables that would tie a program built here to a glibc after our oldest.
# Some, such as hypot(), are old but have a new version. The superseded versions are in parentheses.
list_new_in_glibc() {
  objdump --dynamic-syms /usr/lib/x86_64-linux-gnu/lib[cm].so.6 | awk -v oldest="${OLDEST_GLIBC#2.}" '
    match($0, / GLIBC_2\.[0-9]+/) && substr($0, RSTART + 9) + 0 > oldest { print $NF }'
}

# Objects are searched, since a static program no longer shows what it took from glibc.
check_glibc() {
  local new used
  build_project "$BUILD_DIR" && new=$(list_new_in_glibc) && [[ -n $new ]] &&
    used=$(find "$BUILD_DIR" -name '*.c.o' -print0 | xargs -0 nm --undefined-only --print-file-name) ||
    return
  ! grep -wF "$new" <<<"$used" || { echo "These are newer than glibc $OLDEST_GLIBC." && false; }
}

# A recording replays only if it knows nothing but its inputs.
check_pure() {
  local used impure=(
    'clock_.*' 'gettimeofday' 'time' 'g_get_(monotonic|real)_time' 'g_date_time_new_now.*' 'g_timer_.*'
    'kp_now_ns' '.*sleep' 'g_random_.*' '(lib)?bpf_.*' 'syscall' 'ioctl' 'mmap(64)?' 'socket' 'p?poll'
    '(f|fd)?open(at|dir)?' '(p|f)?(read|write)(v|link)?' '[fl]?stat(at|x)?' 'f?access(at)?'
    'g_(file|dir|mapped_file|spawn|io_channel)_.*' 'kp_(file|io|proc|process_root|link|child)_.*'
  )
  build_project "$BUILD_DIR" && used=$(nm --undefined-only --print-file-name "$BUILD_DIR"/src/*.p/record_*.c.o) ||
    return
  ! grep -E " U (__)?($(IFS='|' && echo "${impure[*]}"))(64)?(_2|_chk)?$" <<<"$used" ||
    { echo "src/record may call no clock, BPF, /proc or file function." && false; }
}

# This gives clang's own warnings too, so no second build is needed. Optimizing would only change GLib's macros.
check_tidy() {
  build_project "$BUILD_DIR" || return
  jq -r '.[].file | select(startswith("../") and endswith(".c")) | ltrimstr("../")' \
    "$BUILD_DIR/compile_commands.json" | sort -u | grep -E "${TIDY_FILES:-.}" |
    xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p "$BUILD_DIR" \
      --extra-arg={-O0,-Xclang,-analyzer-config,-Xclang,max-nodes="${TIDY_STEPS:-30000}"} \
      2> >(grep -v 'warnings\? generated' >&2)
}

cd "$TOP" || exit
(($# > 0)) || set -- format shell script includes glibc pure tidy
install_packages build lint
status=0 number=0
for check; do
  number=$((number + 1))
  if output=$("check_$check" 2>&1); then
    echo "ok $number - lint: $check"
  else
    echo "not ok $number - lint: $check"
    echo "#   ${output//$'\n'/$'\n'#   }"
    status=1
  fi
done
echo "1..$number"
((status == 0))
