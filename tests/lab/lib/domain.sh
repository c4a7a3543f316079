# shellcheck shell=bash disable=SC2154 # parse_guest_options fills `guest`.
# libvirt domains on a lab's host. Each has a folder here, and a home on the host's ext4.

IMAGES=/var/lib/libvirt/images

# in_domain NAME SECONDS PROGRAM ARGUMENT...
in_domain() {
  local name=$1 seconds=$2
  shift 2
  on_host "$seconds" lab-relay call "$IMAGES/$name/lines" 0 "$@"
}

domain_console() {
  on_host 30 cat "$IMAGES/$1/console.log" </dev/null
}

await_domain() {
  if ! in_domain "$1" "$BOOT_SECONDS" true </dev/null; then
    domain_console "$1" | tail -n 30 >&2
    die "the guest $1 did not start"
  fi
}

# Prints the word that a command on the host needs before it to reach the domain's libvirt.
domain_owner() {
  [[ ! -e $LAB_DIR/domains/$1/session ]] || echo as-user
}

domain_stop() {
  local name=$1 owner
  [[ -d $LAB_DIR/domains/$name ]] || return 0
  owner=$(domain_owner "$name")
  on_host 120 stop-domain "$name" ${owner:+"$owner"} </dev/null
  rm -r "$LAB_DIR/domains/$name"
}

# Prints the first three parts of a network that no other domain of this lab has.
free_subnet() {
  local number=0
  while grep -qsF "'10.0.$number.1'" "$LAB_DIR"/domains/*/domain.xml; do
    number=$((number + 1))
  done
  echo "10.0.$number"
}

# launch_domain NAME: starts what its folder holds, and waits for the guest.
launch_domain() {
  local name=$1 folder=$LAB_DIR/domains/$1 owner
  push_files "$folder"
  owner=$(domain_owner "$name")
  on_host "$BOOT_SECONDS" start-domain "$name" "$folder" "${guest[disk-format]}" \
    "${guest[disk-size]}" "$GUEST_LINES" ${owner:+"$owner"} </dev/null
  await_domain "$name"
}

# domain_start NAME OPTION...: replaces any domain of that name, and returns once the guest is up.
domain_start() {
  local name=$1 folder=$LAB_DIR/domains/$1
  shift
  parse_guest_options "$@"
  is_running "$LAB_DIR/host/pid" || die "the lab is not running; run: lab up"
  domain_stop "$name"
  guest[subnet]=$(free_subnet)
  mkdir "$folder"
  [[ ! -v guest[session] ]] || touch "$folder/session"
  domain_xml "$name" "$IMAGES/$name" >"$folder/domain.xml"
  if [[ -v guest[debian] ]]; then
    link_debian_files "$name"
    launch_domain "$name"
    equip_debian_guest "$name"
  else
    build_guest_image "$folder"
    [[ ! -v guest[debian-disk] ]] || link_debian_disk "$name"
    launch_domain "$name"
  fi
}

# The guest resets itself: QEMU's process stays, and the kernel comes up at a new address.
domain_reboot() {
  local name=$1 boot_id=/proc/sys/kernel/random/boot_id old
  old=$(in_domain "$name" 30 cat "$boot_id" </dev/null)
  in_domain "$name" 30 sh -c '{ sleep 1; reboot -f; } >/dev/null 2>&1 &' </dev/null
  # A request that arrives just as the guest goes down is lost, so each try is short.
  await "$BOOT_SECONDS" in_domain "$name" 5 grep -qv "$old" "$boot_id" </dev/null 2>/dev/null ||
    die "the guest $name did not come back"
}
