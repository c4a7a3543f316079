# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# The Debian guest's network: its counts, whose packets the host moves, and each finding.

# With an empty cache, the first test boots the guest.
time_limit=1800

prepare() {
  install_packages network
  fetch_lab
  debian_image
}

# PostgreSQL would now and then vacuum its tables, and take the vCPUs from the senders.
use_networked_guest() {
  guest_variant=networked use_debian_guest
  guest "echo never >$THP/enabled; pkill -STOP -x postgres"
}

overflow_tap() {
  exchange_known_packets
  host "ip link set $tap txqueuelen 1; chrt -f 1 taskset -c 0 $NET_LOAD send $NET_GUEST 9000 100 0 3000"
}

test_counts_are_the_guests_and_the_taps() {
  use_networked_guest
  plug_nic
  record_exchange overflow_tap
  conclude net_counts "$counted"
  kvmprof report profile | tee report.txt
  assert_contains "$(<report.txt)" "Interface net0: virtio, back end vhost, tap $tap, 1 queue"
}

# They do the same work, but one over IPv4 and one over IPv6, so the host's own stack tells whose it is.
record_two_senders() {
  host "echo 0 >/proc/sys/net/ipv6/conf/br0/disable_ipv6; ip address add fd09::1/64 dev br0 nodad"
  guest ip address add fd09::2/64 dev eth0 nodad
  start_stream heavy 5201 --client "$NET_HOST" --length 32k --bitrate 18M
  start_stream light 5202 --client fd09::1 --length 32k --bitrate 6M
  start_recording -F 299
  await_recording profile_has '([.senders[].samples] | add) >= 800'
  finish_recording
  kvmprof report profile --view net
}

test_two_senders_with_vhost() {
  use_networked_guest
  plug_nic
  record_two_senders
  conclude net_senders_vhost
}

test_two_senders_without_vhost() {
  use_networked_guest
  plug_nic "$VIRTIO_WITH_QEMU"
  record_two_senders
  conclude net_senders_qemu
}

test_received_traffic_goes_to_the_sockets_owner() {
  use_networked_guest
  plug_nic
  start_stream taker 5201 --client "$NET_HOST" --reverse --bitrate 40M
  start_stream giver 5202 --client "$NET_HOST" --bitrate 1M
  start_recording -F 299 --net-addresses
  await_recording profile_has '([.senders[].samples] | add) >= 500'
  finish_recording
  kvmprof report profile --view net
  conclude net_receiver
}

test_healthy_stream() {
  use_networked_guest
  plug_nic
  start_stream iperf3 5201 --client "$NET_HOST" --bitrate 5M
  diagnose net_iperf
}

test_healthy_redis() {
  use_networked_guest
  plug_nic
  guest 'redis-cli config set bind 0.0.0.0; redis-cli config set protected-mode no'
  host --background redis-cli -h "$NET_GUEST" -r -1 -i 0.05 incr counter >/dev/null
  diagnose net_redis
  host --background redis-benchmark -h "$NET_GUEST" -t get -c 4 -l -q >/dev/null
  start_recording
  await_recording has_stack '\[process: redis-server\];.*;write_\[u\];.*;tcp_sendmsg_\[g\];\[inferred link\];.*vhost_worker_\[k\];handle_tx_\[k\];.*tun_sendmsg_\[k\];.*br_handle_frame' --view net
  finish_recording
}

test_full_socket() {
  use_networked_guest
  plug_nic
  guest --background net-load take 9000 10 >/dev/null
  host --background "$NET_LOAD" send "$NET_GUEST" 9000 1400 100 0 >/dev/null
  assert_eventually guest "awk '/^Udp: [0-9]/ { exit \$6 < 1 }' /proc/net/snmp"
  diagnose net_full_socket
}

# Each burst is over before vhost's thread gets the CPU that the sender has.
test_short_tap_queue() {
  use_networked_guest
  plug_nic
  guest --background net-load take 9000 0 >/dev/null
  host ip link set "$tap" txqueuelen 4
  pin_threads emulatorpin 0
  host --background "while :; do taskset -c 0 chrt -f 1 $NET_LOAD send $NET_GUEST 9000 100 0 100; sleep 0.4; done" >/dev/null
  diagnose net_short_queue
}

# The guest's kernel runs a long chain of filters on each packet, and so falls behind.
test_full_ring() {
  use_networked_guest
  plug_nic
  guest 'tc qdisc add dev eth0 ingress
    for i in $(seq 3000); do echo "filter add dev eth0 ingress prio $i protocol ip basic match cmp(u8 at 0 eq 7) action drop"; done | tc -batch -'
  host --background "$NET_LOAD" send "$NET_GUEST" 9000 100 2000 0 >/dev/null
  assert_eventually host "[ \$(cat /sys/class/net/$tap/statistics/tx_dropped) -gt 0 ]"
  diagnose net_full_ring
}

# A long chain of rules on the host makes each packet dear.
add_long_chain() {
  seq 3000 | sed 's/.*/add rule inet lab in ip saddr 192.0.2.1 udp dport & counter/' >rules
  host nft -f rules
}

test_one_queue_is_the_limit() {
  use_networked_guest
  plug_nic
  add_long_chain
  host --background "$NET_LOAD" take 9001 0 >/dev/null
  guest --background net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  diagnose net_queue_bound
  assert_matches "$(kvmprof report profile --view net --format folded)" 'br_handle_frame.*nft_do_chain'
}

test_no_vhost() {
  use_networked_guest
  plug_nic "$VIRTIO_WITH_QEMU"
  start_stream iperf3 5201 --client "$NET_HOST"
  diagnose net_no_vhost
}

test_no_offload() {
  use_networked_guest
  plug_nic "<model type='virtio'/><driver name='vhost'><host csum='off' gso='off' tso4='off' tso6='off' ecn='off' ufo='off'/></driver>"
  start_stream iperf3 5201 --client "$NET_HOST"
  diagnose net_no_offload
}

test_limit_from_the_guest() {
  use_networked_guest
  plug_nic "$VIRTIO_WITH_VHOST<bandwidth><outbound average='500'/></bandwidth>"
  start_stream iperf3 5201 --client "$NET_HOST" --bitrate 20M
  diagnose net_outbound_limit
}

test_limit_to_the_guest() {
  use_networked_guest
  plug_nic
  host virsh -q domiftune vm1 "$tap" --live --inbound 500,600,64
  start_stream iperf3 5201 --client "$NET_HOST" --reverse --bitrate 20M
  diagnose net_inbound_limit
}

test_starved_vhost_thread() {
  use_networked_guest
  plug_nic
  start_stream iperf3 5201 --client "$NET_HOST" --bitrate 20M
  pin_threads emulatorpin 0
  host cp /usr/bin/sha256sum /tmp/rival
  host --background nice -n -20 taskset -c 0 /tmp/rival /dev/zero >/dev/null
  diagnose net_starved_vhost
}

test_emulated_card() {
  use_networked_guest
  plug_nic "<model type='e1000'/>"
  host --background "$NET_LOAD" take 9001 0 >/dev/null
  guest --background net-load send "$NET_HOST" 9001 100 0 0 >/dev/null
  diagnose net_e1000
}
