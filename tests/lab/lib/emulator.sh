# shellcheck shell=bash
# The AMD lab's outer emulator: a private copy of QEMU 10, with two races in its SVM patched out.

# disassemble PROGRAM FUNCTION: prints "FILE-OFFSET SIZE INSTRUCTION" for each instruction.
disassemble() {
  local address bytes text offset
  while IFS=$'\t' read -r address bytes text; do
    if [[ $address =~ ^[0-9a-f]+\ \<.*Offset:\ (0x[0-9a-f]+)\):$ ]]; then
      offset=$((BASH_REMATCH[1]))
    elif [[ -n $text ]]; then
      read -ra bytes <<<"$bytes"
      echo "$offset ${#bytes[@]} $text"
      offset=$((offset + ${#bytes[@]}))
    fi
  done < <(objdump --file-offsets --insn-width=16 "--disassemble=$2" "$1")
}

# overwrite PROGRAM OCTAL-BYTE OFFSET SIZE
overwrite() {
  [[ -n ${4:-} ]] || die "$1 is not as tests/lab/lib/emulator.sh expects; does it still need mending?"
  head -c "$4" /dev/zero | tr '\0' "\\$2" | dd of="$1" bs=1 "seek=$3" conv=notrunc status=none
}

# Whenever any emulated CPU restores its FPU, cpu_clear_ignne() rewrites the first CPU's hflags2,
# without a lock. That word also says whether interrupts and nested paging are on, so a VM entry or
# exit at that moment is half undone, and the guest or the host dies. Linux has no use for IGNNE, so
# the function is made to return at once.
mend_fpu_race() {
  local offset size
  read -r offset size _ < <(disassemble "$1" cpu_clear_ignne) || true
  overwrite "$1" 303 "$offset" "$size"
}

# helper_vmrun() delivers an injected interrupt, but also leaves it in exception_index. If another
# thread kicks the CPU just then, the guest takes it again, with interrupts off, and dies. The store
# is the last one below the CPU's `env` ahead of the delivery.
mend_double_injection() {
  local offset size
  read -r offset size < <(disassemble "$1" helper_vmrun | awk '
    /mov +%[a-z0-9]+,-0x[0-9a-f]+\(%r/ { store = $1 " " $2; line = NR }
    /call.*do_interrupt_x86_hardirq/ && NR - line < 12 { print store }') || true
  overwrite "$1" 220 "$offset" "$size"
}

# Debian 12's own QEMU 7.2 is more prone to freeze under load.
fetch_emulator() {
  unpack_packages bookworm-backports qemu-system-{x86,common,data} seabios
  mend_fpu_race usr/bin/qemu-system-x86_64
  mend_double_injection usr/bin/qemu-system-x86_64
}
