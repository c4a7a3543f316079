# shellcheck shell=bash
# The emulator of an AMD host with several CPUs: a private QEMU 10, with three faults in its SVM patched
# out. A host with one CPU and Linux guests meets none, so it runs on this machine's own QEMU, as it is.

# The SHA-256 of each qemu-system-x86_64 that the patches are known to fit.
MENDABLE_BUILDS=(
  e8f995668153f7c1af1896a15ed1642848ff5d3722a0ca69d6fd3c9864b1a87e # 1:10.0.2+ds-2+deb13u1~bpo12+1
)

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
# CPU kicks this one just then, the guest takes it again, with interrupts off, and dies. The store
# is the last one below the CPU's `env` ahead of the delivery.
mend_double_injection() {
  local offset size
  read -r offset size < <(disassemble "$1" helper_vmrun | awk '
    /mov +%[a-z0-9]+,-0x[0-9a-f]+\(%r/ { store = $1 " " $2; line = NR }
    /call.*do_interrupt_x86_hardirq/ && NR - line < 12 { print store }') || true
  overwrite "$1" 220 "$offset" "$size"
}

# If a guest writes CR8 while an interrupt waits, as UEFI firmware does, helper_write_crN() raises that
# interrupt again without the lock that this needs, and QEMU aborts. KVM gives it the top priority, so
# it is still raised, and the function can return instead.
mend_priority_write() {
  local offset size
  read -r offset size _ < <(disassemble "$1" helper_write_crN | grep 'jmp .*<cpu_interrupt[@>]') || true
  overwrite "$1" 303 "$offset" "$size"
}

# mend_emulator PROGRAM
mend_emulator() {
  local digest
  digest=$(sha256sum <"$1")
  [[ " ${MENDABLE_BUILDS[*]} " == *" ${digest%% *} "* ]] ||
    die "the lab's patches are not known to fit the QEMU with SHA-256 ${digest%% *}." \
      "A host with --cpus 1 needs none; for more, see 'The emulator' in docs/testing.md"
  mend_fpu_race "$1"
  mend_double_injection "$1"
  mend_priority_write "$1"
}

# With several CPUs, Debian 12's own QEMU 7.2 is more prone to freeze under load.
unpack_emulator() {
  unpack_packages bookworm-backports qemu-system-{x86,common,data} seabios
  mend_emulator usr/bin/qemu-system-x86_64
}

# Prints the folder of the patched QEMU.
mended_emulator() {
  cached "outer-emulator-$(digest_of "$LAB_SOURCE/lib/emulator.sh")" unpack_emulator
}

# choose_emulator CPUS: fills the list `emulator` with the start of its command.
# shellcheck disable=SC2034 # The caller reads it.
choose_emulator() {
  local root
  emulator=(qemu-system-x86_64)
  (($1 > 1)) || return 0
  root=$(mended_emulator)
  emulator=(env "QEMU_MODULE_DIR=$root/usr/lib/x86_64-linux-gnu/qemu"
    "$root/usr/bin/qemu-system-x86_64" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios")
}
