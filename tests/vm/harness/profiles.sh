# shellcheck shell=bash
# Questions about the profile in the file `profile`.

# What may lie between "[process: NAME];" and the guest kernel's first frame, as a regular expression.
export USER_FRAMES='(\[stack cut: [^;]*;)?([^;]*_\[u\];)*'

# read_profile [REPORT-OPTION...]: writes report.json, cpu.folded, wait.folded and io.folded.
# shellcheck disable=SC2120
read_profile() {
  kvmprof report profile "$@" --format json >report.json
  kvmprof report profile "$@" --format folded >cpu.folded
  kvmprof report profile "$@" --format folded --view wait >wait.folded
  kvmprof report profile "$@" --format folded --view io >io.folded
  assert_json report.json '[.gaps[] | select(.id == "sums")] == []'
}

# weight FOLDED-FILE REGEX: prints the total weight of the stacks that match.
weight() {
  { grep -E -- "$2" "$1" || true; } | awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# percent FOLDED-FILE PART-REGEX WHOLE-REGEX: of the stacks that match WHOLE, how many match PART.
percent() {
  jq -n "100 * $(weight <(grep -E -- "$3" "$1") "$2") / $(weight "$1" "$3")"
}

# profile_has EXPRESSION [REPORT-OPTION...]: whether that is true of the recording so far, in jq.
profile_has() {
  [[ $(kvmprof report profile --format json --no-inline "${@:2}" 2>/dev/null | jq "$1") == true ]]
}

# has_stack REGEX [REPORT-OPTION...]: whether the recording so far has such a stack.
has_stack() {
  kvmprof report profile --format folded "${@:2}" 2>/dev/null | grep -E -- "$1" >/dev/null
}

# assert_stack REGEX: some CPU sample has such a stack.
assert_stack() {
  assert_at_least "$(weight cpu.folded "$1")" 1 "samples that match $1"
}

# Turns the kernel's symbol list on stdin into that of a boot whose kernel lay 2 MiB lower.
shift_kernel_list() {
  perl -pe 's/^ffffffff(\w{8})(?!.*\[)/sprintf "ffffffff%08x", hex($1) - 0x200000/e'
}

# Every true stack in the host's kernel starts at one of its entries. In a retpoline the kernel gives
# only the leaf, which proves nothing, and how many samples fall there depends on the CPU.
assert_kernel_names_are_right() {
  assert_at_least "$(percent cpu.folded ';(entry_SYS|asm_|ret_from_fork|syscall_return)[^;]*_\[k\]' '_\[k\];')" 95 \
    "the share of kernel stacks that have their entry"
}
