# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Each kind of network interface, on each kernel, against the guest's and the tap's own counts.

time_limit=1800

readonly BARE_HOME=$IMAGES/vm1

prepare() {
  install_packages network
  fetch_lab
  debian_image
  host_kernel 6.12
  host_kernel 7.3
  for kernel in 5.10 6.12 7.3; do
    guest_kernel "$kernel"
  done
  passt_files
}

# Debian 12's has no vhost-user.
passt_files() {
  cached passt unpack_packages trixie passt libc6
}

use_small_guest() {
  use_guest --vcpus 2 --module virtio_net "$@"
}

record_counts() {
  record_exchange exchange_known_packets
  jq -n "$counted" >truth.json
  assert_net_counts_agree
}

# assert_sender_is_linked HOST-FRAME
assert_sender_is_linked() {
  guest --background net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  launch_recorder host kvmprof record "${target[@]}" -o profile
  await_recording has_stack "\[process: net-load\];.*udp_sendmsg_\[g\];\[inferred link\];.*$1" --view net
  finish_recording
}

# Linux gives each CPU a queue of its own to send on.
send_on_both_queues() {
  exchange_known_packets
  guest "taskset 1 net-load send $NET_HOST 9001 100 200 900; taskset 2 net-load send $NET_HOST 9001 100 200 300"
}

test_multiqueue() {
  local worker
  use_small_guest
  plug_nic "<model type='virtio'/><driver name='vhost' queues='2'/>"
  record_exchange send_on_both_queues
  conclude net_multiqueue "$counted"

  worker=$(jq '.nics[0].queues[1].tid' report.json)
  guest --background taskset 2 net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  start_recording
  await_recording has_stack '\[process: net-load\];.*\[inferred link\];.*handle_tx' --view net --thread "$worker"
  finish_recording
  assert_json report.json '[.threads[] | select(.role == "vhost")] | max_by(.samples).tid == $tid' --argjson tid "$worker"
}

# A macvtap doesn't reach the host through its own lower device, so that is one end of a veth pair.
test_macvtap() {
  use_small_guest
  make_bridge
  undo_on_host 'ip link delete lower'
  host 'modprobe -a macvtap veth; ip link add lower type veth peer name upper; ip link set upper master br0 up; ip link set lower up'
  plug_interface direct "<source dev='lower' mode='bridge'/>$VIRTIO_WITH_VHOST"
  record_counts
  assert_json report.json '.nics[0] | .macvtap and .tap == $tap and .backend == "vhost"' --arg tap "$tap"
  assert_sender_is_linked 'tap_sendmsg'
}

plug_and_exchange() {
  plug_interface bridge "<source bridge='br0'/>$VIRTIO_WITH_VHOST"
  exchange_known_packets
}

test_interface_that_is_plugged_in_later() {
  local drops_before
  use_small_guest
  make_bridge
  assert_eventually guest_lacks_nic
  drops_before=$(read_guest_socket_drops)
  start_recording
  await_recording profile_has '.nics == [] and .duration_ns > 1e9'
  plug_and_exchange
  assert_eventually net_counts_are_still
  counted="{ guest: ($(read_guest_net_counts) | .socket_drops -= $drops_before), tap: $(read_link_counts host "$tap") }"
  await_recording profile_has ".nics[0].guest_counts.tx_packets >= 300 and .nics[0].queues[0].tid != null"
  finish_recording
  conclude net_plugged "$counted"
}

test_top_and_diff() {
  use_small_guest
  plug_nic
  host --background "$NET_LOAD" take 9001 0 >/dev/null
  record_briefly profile.before
  guest --background net-load send "$NET_HOST" 9001 1000 100 0 >/dev/null
  record_briefly profile
  assert_matches "$stdout" 'Interface net0: .* out, 0 dropped'
  kvmprof diff profile.before profile --format json >diff.json
  assert_json diff.json '.nics[] | select(.name == "net0" and .measure == "tx_packets") | .before < 1 and (.after - 100 | fabs) < 10'
  assert_matches "$(kvmprof diff profile.before profile)" 'net0: tx_bytes'
  host kvmprof top --format json -d 3 -n 2 | jq -s '.[1].vms[0]' | tee vm.json
  assert_json vm.json '(.net_bytes_per_s - 104200 | fabs) < 10000 and .net_drops_per_s == 0'
  assert_matches "$(host kvmprof top -n 1 | cat)" 'Mb/s Drops/s'
}

test_nothing_is_read_of_packets_without_programs() {
  use_small_guest
  plug_nic
  guest --background net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  start_recording --guest-programs off
  await_recording has_stack 'handle_tx' --view net
  await_recording profile_has '([.senders[].samples] | add) > 50'
  finish_recording
  assert_lacks "$(kvmprof report profile --view net --format folded)" 'inferred link'
  assert_json report.json '.nics[0].guest_counts.tx_packets > 0'
}

# start_without_libvirt QEMU-OPTION...: the small guest, on the lines that the lab's would have.
start_without_libvirt() {
  local words
  use_host
  lab stop vm1
  guest_folder=$LAB_DIR/domains/vm1
  mkdir -p "$guest_folder"
  spoil_guest
  parse_guest_options --module virtio_net
  build_guest_image "$PWD"
  cp /usr/share/qemu/qboot.rom .
  host "mkdir -p $BARE_HOME/lines; cd $BARE_HOME; mkfifo qmp.in qmp.out
    for line in 0 1 2 3; do mkfifo lines/\$line.in lines/\$line.out; done"
  undo_on_host "kill -9 \$(cat /tmp/bare.pid); rm -r $BARE_HOME"
  mapfile -t words < <(line_options "$BARE_HOME/lines" "$GUEST_LINES")
  host qemu-system-x86_64 -accel kvm -cpu host -m 256 -nodefaults -display none -daemonize -pidfile /tmp/bare.pid \
    -chardev "pipe,id=qmp,path=$BARE_HOME/qmp" -mon chardev=qmp,mode=control -serial "file:$BARE_HOME/console.log" \
    -bios qboot.rom -kernel vmlinuz -initrd initrd.cpio -append "$(guest_command_line)" "${words[@]}" "$@"
  await_domain vm1
  target=(--pid "$(host cat /tmp/bare.pid)")
}

join_bridge() {
  tap=$1
  host "ip link set $tap master br0 up"
  bring_up_nic
}

test_tap_without_libvirt() {
  use_host
  make_bridge
  start_without_libvirt -netdev tap,id=uplink,script=no,downscript=no,vhost=on \
    -device "virtio-net-pci,netdev=uplink,romfile=,mac=$NIC_MAC"
  join_bridge tap0
  record_counts
  assert_json report.json '.nics | map([.name, .tap, .model, .backend]) == [["uplink", "tap0", "virtio", "vhost"]]'
  assert_sender_is_linked 'handle_tx'
}

ask_monitor() {
  printf '{"execute": "%s", "arguments": {%s}}\n' "$@" >commands
  host "cat commands >$BARE_HOME/qmp.in"
}

test_tap_that_is_plugged_in_through_the_monitor() {
  use_host
  make_bridge
  start_without_libvirt
  launch_recorder host kvmprof record "${target[@]}" -o profile
  ask_monitor qmp_capabilities '' netdev_add '"type": "tap", "id": "n", "ifname": "late0", "script": "no", "downscript": "no"' \
    device_add "\"driver\": \"virtio-net-pci\", \"netdev\": \"n\", \"romfile\": \"\", \"mac\": \"$NIC_MAC\""
  assert_eventually guest_has_nic
  join_bridge late0
  exchange_known_packets
  await_recording profile_has '.nics[0].guest_counts.tx_packets >= 300'
  finish_recording
  assert_json report.json '.nics | map([.name, .model, .backend, .tx_packets == .guest_counts.tx_packets]) == [["late0", "virtio", "qemu", true]]'
}

send_to_nobody() {
  guest net-load send "$NET_HOST" 9001 1000 200 300
}

assert_only_guest_counts() {
  tap=-
  record_exchange send_to_nobody
  jq -n "$counted" >truth.json
  assert_true '.nics[0] | .counted_by == "guest" and .tap_counts == null and .drops.tap_queue == null and .tx_packets >= 300 and
    [.tx_packets, .tx_bytes, .rx_packets, .rx_bytes] == ($truth.guest | [.tx_packets, .tx_bytes, .rx_packets, .rx_bytes])'
}

test_user_networking() {
  start_without_libvirt -netdev "user,id=u,net=10.9.0.0/24,host=$NET_HOST,ipv6=off" -device virtio-net-pci,netdev=u,romfile=
  host --background "$NET_LOAD" take 9001 0 >/dev/null
  bring_up_nic
  assert_only_guest_counts
  assert_json report.json '.nics[0].backend == "user" and all(.gaps[]; .id | startswith("net-") | not)'
  assert_sender_is_linked 'slirp_input'
}

test_vhost_user() {
  local passt
  use_host
  passt=$(passt_files)
  host --background "$passt/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$passt/usr/lib/x86_64-linux-gnu" \
    "$passt/usr/bin/passt" --foreground --vhost-user --socket /tmp/passt.socket --ipv4-only --address "$NET_GUEST" --gateway "$NET_HOST" >/dev/null
  assert_eventually host test -S /tmp/passt.socket
  undo_on_host 'rm -f /tmp/passt.socket*'
  start_without_libvirt -object memory-backend-memfd,id=ram,share=on,size=256M -machine memory-backend=ram \
    -chardev socket,id=c,path=/tmp/passt.socket -netdev vhost-user,id=v,chardev=c -device virtio-net-pci,netdev=v,romfile=
  bring_up_nic
  assert_only_guest_counts
  assert_json report.json '.nics[0].backend == "vhost-user" and any(.gaps[]; .id == "net-host" and (.summary | endswith(" v")))'
}

# The lab has no card to pass through. One with no back end is as unknown to the host's side.
test_device_that_only_the_guest_knows() {
  start_without_libvirt -device virtio-net-pci,romfile=
  bring_up_nic
  assert_only_guest_counts
  assert_json report.json '.nics[0].name == "guest:eth0" and any(.gaps[]; .id == "net-host")'
}

# Its modules have no BTF.
test_guest_with_linux_5_10() {
  use_small_guest --kernel 5.10
  plug_nic
  guest --background net-load send "$NET_HOST" 9001 100 100 0 >/dev/null
  start_recording
  await_recording profile_has '.nics[0].tx_packets > 100 and any(.gaps[]; .id == "net-guest")'
  finish_recording
  assert_json report.json '.nics[0] | .counted_by == "tap" and .guest_counts == null and .kicks == null'
}

test_e1000() {
  use_debian_guest
  plug_nic "<model type='e1000'/>"
  record_counts
  assert_json report.json '.nics[0] | .model == "e1000" and .backend == "qemu" and .kicks == null'
  guest --background net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  start_recording
  await_recording has_stack '\[process: net-load\];.*udp_sendmsg_\[g\];.*e1000_xmit_frame.*\[exit: NPF\];.*tun_chr_write_iter' --view net
  finish_recording
}

# check_kernels HOST GUEST
check_kernels() {
  use_host --kernel "$1"
  use_small_guest --kernel "$2"
  plug_nic
  record_counts
  assert_true '.nics[0].interrupts == $truth.guest.interrupts and .socket_drops.processes[0].name == "net-load"'
  assert_sender_is_linked 'handle_tx'
}

test_linux_6_12() {
  check_kernels 6.12 6.12
}

test_linux_7_3() {
  check_kernels 7.3 7.3
}
