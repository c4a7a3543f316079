# shellcheck shell=bash disable=SC2154,SC2016
# Guests that aren't Linux: Debian's UEFI firmware, and the system in tests/vm/pe. And Linux with no BTF.

prepare() {
  fetch_lab
  install_packages other-guests intel
}

time_limit=1800

# start_loader QEMU-OPTION...: sets $qemu.
start_loader() {
  "$TOP/tests/vm/pe/build" pe
  host 'rm -f /tmp/uefi.in /tmp/uefi.out && mkfifo /tmp/uefi.in /tmp/uefi.out'
  host qemu-system-x86_64 -accel kvm -cpu host -nodefaults -display none -m 96 -daemonize \
    -pidfile /tmp/uefi.pid -name uefi,debug-threads=on -serial pipe:/tmp/uefi -debugcon file:/tmp/uefi.told "$@"
  qemu=$(host cat /tmp/uefi.pid)
  undo_on_host "kill -9 $qemu"
}

# start_uefi [QEMU-OPTION...]: returns once the loader keeps the firmware busy.
start_uefi() {
  cp /usr/share/ovmf/OVMF.fd .
  start_loader -bios OVMF.fd -kernel pe/loader.efi "$@"
  await_loader ready
}

# await_loader WORD: until it has said that, and all that it has said is in `told`.
await_loader() {
  LAB_TIMEOUT=0 host "until grep -q '^$1 ' /tmp/uefi.told; do kill -0 $qemu || exit; sleep 1; done; sleep 1"
  host cp /tmp/uefi.told told
}

# start_pe_system LETTER: as loader.c takes it.
start_pe_system() {
  host "printf $1 >/tmp/uefi.in"
  await_loader two
}

# record_uefi SECONDS: the Intel host's files can't be watched from outside.
record_uefi() {
  assert_status 0 host kvmprof record --pid "$qemu" -F 199 --duration "$1" -o profile --journal journal
}

# Prints the name that each space should get, and each function that isn't exported.
list_pe_names() {
  awk '$1 != "module" { print $1, "space-" $2 }' told
  awk 'FNR == 1 { module = FILENAME ~ /kernel/ ? "kernel.exe" : "burner" }
    $2 ~ /^(unexported|driver)_/ { print $2, module "+0x" substr($3, 13) }' pe/{kernel.exe,burner.sys}.map
}

describe_pe_system() {
  list_pe_names | jq -Rnc '[inputs / " " | { (.[0]): .[1] }] | add | del(.busy, .ready, .loader)'
}

describe_firmware() {
  jq -Rnc '[inputs / " " | .[1] |= "module@0x" + .] | def all_of($key): map(select(.[0] == $key)[1]);
    { modules: all_of("module"), busy: all_of("busy")[0], loader: all_of("loader")[0] }' told
}

test_firmware_and_then_a_system() {
  use_host
  lab stop vm1
  start_uefi
  record_uefi 5
  conclude uefi "$(describe_firmware)"

  start_pe_system b
  record_uefi 10
  conclude pe_system "$(describe_pe_system)"
  assert_matches "$stdout" 'burner +kernel +[0-9.]+%'
}

test_halts_that_cause_no_exit() {
  use_host
  lab stop vm1
  start_uefi -overcommit cpu-pm=on
  start_pe_system i
  record_uefi 8
  conclude pe_idle
}

# Wipes the start of the guest kernel's BTF, through QEMU's memory.
wipe_btf() {
  local btf text code ram
  read -r btf text code < <(guest "for name in __start_BTF _text; do grep -m 1 \" \$name\$\" /proc/kallsyms; done
    grep 'Kernel code' /proc/iomem" | grep -oE '^ *[0-9a-f]+' | xargs)
  ram=$(host cat "/proc/$(domain_pid)/maps" | while IFS='- ' read -r start end _; do
    ((0x$end - 0x$start != 256 << 20)) || echo "$start"
  done)
  host dd if=/dev/zero "of=/proc/$(domain_pid)/mem" bs=4096 count=1 status=none conv=notrunc \
    oflag=seek_bytes seek=$((0x$ram + 0x$code + 0x$btf - 0x$text))
  assert_equal "$(guest 'head -c 4 /sys/kernel/btf/vmlinux | xxd -p')" 00000000
}

test_linux_without_btf() {
  use_host --cpus 1
  use_guest
  spoil_guest
  wipe_btf
  guest --background 'cat /dev/zero >/dev/null' >/dev/null
  guest --background 'while :; do :; done' >/dev/null
  record_at_least 300 3 host kvmprof --domain vm1 --journal journal
  conclude no_btf
}

test_system_on_intel() {
  use_host --vendor intel
  start_loader -bios pe/bare-firmware.bin -device loader,file=pe/loader.efi,addr=0x2000000,force-raw=on
  await_loader two
  record_uefi 5
  conclude pe_system_on_intel "$(describe_pe_system)"
}
