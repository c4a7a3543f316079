# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Network interfaces for vm1, which lead to the lab's host and no further. They are plugged into a
# running guest, so that one boot serves for every kind.

readonly NET_LOAD=$BUILD_DIR/tests/vm/workloads/net-load
readonly NIC_MAC=52:54:00:00:00:01 NET_HOST=10.9.0.1 NET_GUEST=10.9.0.2
readonly VIRTIO_WITH_VHOST="<model type='virtio'/><driver name='vhost'/>"
readonly VIRTIO_WITH_QEMU="<model type='virtio'/><driver name='qemu'/>"

# Gives the host the bridge br0, with a rule in netfilter. Neither side says anything unasked.
make_bridge() {
  host "modprobe -a bridge nf_tables
    ip link add br0 address 52:54:00:00:00:fe type bridge mcast_snooping 0
    echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
    ip link set br0 addrgenmode none up
    ip address add $NET_HOST/24 dev br0
    ip neighbour replace $NET_GUEST lladdr $NIC_MAC dev br0
    nft 'add table inet lab; add chain inet lab in { type filter hook input priority 0; }; add rule inet lab in counter'"
  undo_on_host 'nft flush ruleset; ip link delete br0'
}

guest_has_nic() {
  guest test -e /sys/class/net/eth0
}

guest_lacks_nic() {
  ! guest_has_nic
}

# plug_interface TYPE XML: as the guest's eth0, which is brought up. Sets $tap, if it has one.
plug_interface() {
  assert_eventually guest_lacks_nic
  echo "<interface type='$1'><mac address='$NIC_MAC'/><rom enabled='no'/>$2</interface>" >nic.xml
  host virsh -q attach-device vm1 nic.xml
  undo_on_host "virsh detach-device vm1 nic.xml"
  tap=$(host virsh -q domiflist vm1 | awk 'NF { print $1 }')
  bring_up_nic
}

bring_up_nic() {
  assert_eventually guest_has_nic
  guest "echo 1 >/proc/sys/net/ipv6/conf/eth0/addr_gen_mode
    ip address add $NET_GUEST/24 dev eth0; ip link set eth0 up
    until grep -qx 1 /sys/class/net/eth0/carrier; do sleep 0.2; done
    arp -s $NET_HOST 52:54:00:00:00:fe 2>/dev/null || ip neighbour replace $NET_HOST lladdr 52:54:00:00:00:fe dev eth0"
}

# plug_nic [XML]: on a new bridge.
plug_nic() {
  make_bridge
  plug_interface bridge "<source bridge='br0'/>${1:-$VIRTIO_WITH_VHOST}"
}

# read_link_counts host|guest DEVICE: prints them as that side has them.
read_link_counts() {
  "$1" cat /proc/net/dev | awk -v name="$2:" '$1 == name {
    printf "{\"rx_bytes\":%s,\"rx_packets\":%s,\"rx_drops\":%s,\"tx_bytes\":%s,\"tx_packets\":%s,\"tx_drops\":%s}\n",
      $2, $3, $5, $10, $11, $13 }'
}

read_guest_socket_drops() {
  guest cat /proc/net/snmp | awk '/^Udp: [0-9]/ { print $6 }'
}

# Prints all that the guest itself counts of its eth0 and its sockets.
read_guest_net_counts() {
  local counts drops
  counts=$(read_link_counts guest eth0)
  drops=$(read_guest_socket_drops)
  guest cat /proc/interrupts | awk -v counts="${counts%\}}" -v drops="$drops" '
    /virtio.*-(in|out)put\.[0-9]+$/ { for (i = 2; $i ~ /^[0-9]+$/; i++) interrupts += $i }
    END { printf "%s,\"socket_drops\":%d,\"interrupts\":%d}\n", counts, drops, interrupts }'
}

guest_listens_on() {
  guest grep -q ":$(printf %04X "$1") " /proc/net/udp /proc/net/tcp /proc/net/tcp6
}

host_listens_on() {
  host grep -q ":$(printf %04X "$1") " /proc/net/udp /proc/net/tcp /proc/net/tcp6
}

# The driver of an e1000 brings its counts up to date every two seconds.
net_counts_are_still() {
  local before
  before=$(read_guest_net_counts)
  guest sleep 2.5
  [[ $(read_guest_net_counts) == "$before" ]]
}

# Sends datagrams each way, some to a socket that nobody reads, and frames that the guest drops.
exchange_known_packets() {
  guest --background net-load take 9000 1 >/dev/null
  host --background "$NET_LOAD" take 9001 0 >/dev/null
  assert_eventually guest_listens_on 9000
  assert_eventually host_listens_on 9001
  guest net-load send "$NET_HOST" 9001 1000 200 300
  host "$NET_LOAD" send "$NET_GUEST" 9000 1400 200 400
  host "$NET_LOAD" frames "${1:-br0}" "$NIC_MAC" 30
}

# record_exchange COMMAND...: runs it during a recording of ${target[@]}, with eth0 at rest before and
# after. Sets $counted to what the guest and $tap have counted meanwhile.
record_exchange() {
  local guest_before tap_before='{}' tap_gain=null
  assert_eventually net_counts_are_still
  guest_before=$(read_guest_net_counts)
  [[ $tap == - ]] || tap_before=$(read_link_counts host "$tap")
  launch_recorder host kvmprof record "${target[@]}" -o profile --journal journal
  "$@"
  assert_eventually net_counts_are_still
  finish_recording
  [[ $tap == - ]] || tap_gain=$(gain "$tap_before" "$(read_link_counts host "$tap")")
  counted="{ guest: $(gain "$guest_before" "$(read_guest_net_counts)"), tap: $tap_gain }"
  echo "$stdout" "$counted"
}

# start_stream NAME PORT IPERF-OPTION...: a copy of iperf3 with that name, in the Debian guest.
# Left to itself it would set a timer each millisecond, which the lab's CPU finds a storm.
start_stream() {
  host --background iperf3 --server --interval 0 --port "$2" >/dev/null
  assert_eventually host_listens_on "$2"
  guest cp /usr/bin/iperf3 "/tmp/$1"
  guest --background "/tmp/$1" --time 3000 --interval 0 --pacing-timer 20000 --port "$2" "${@:3}" >/dev/null
  assert_eventually guest "ss -Htn state established dport = :$2 | sed -n 2p | grep -q ."
}
