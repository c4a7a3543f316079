/* From a packet's headers to the guest's process. */
#include <arpa/inet.h>

#include "kvm/reader/socket-owners.h"

#define N_SEEDS 500

typedef struct {
  gboolean is_ipv6, has_vlan;
  guint8 protocol;
  guint16 port, peer_port;
  guint n_data;
} Packet;

static void
put_u16 (guint8 *place, guint value)
{
  place[0] = value >> 8;
  place[1] = value;
}

/* The guest is 10.0.0.2 or fd00::2, and its peer ends in 1. */
static KpSeenPacket
see (Packet packet, KpNetWay way)
{
  KpSeenPacket seen = { .n_moved = 1, TRUE };
  guint8 *at = seen.headers + 12;
  const guint size = (packet.protocol == IPPROTO_TCP ? 32 : 8) + packet.n_data;

  if (packet.has_vlan) {
    put_u16 (at, 0x8100);
    at += 4;
  }
  put_u16 (at, packet.is_ipv6 ? 0x86dd : 0x0800);
  at += 2;
  if (packet.is_ipv6) {
    at[0] = 0x60;
    put_u16 (at + 4, size);
    at[6] = packet.protocol;
    inet_pton (AF_INET6, way == KP_TX ? "fd00::2" : "fd00::1", at + 8);
    inet_pton (AF_INET6, way == KP_TX ? "fd00::1" : "fd00::2", at + 24);
  } else {
    at[0] = 0x45;
    put_u16 (at + 2, 20 + size);
    at[9] = packet.protocol;
    inet_pton (AF_INET, way == KP_TX ? "10.0.0.2" : "10.0.0.1", at + 12);
    inet_pton (AF_INET, way == KP_TX ? "10.0.0.1" : "10.0.0.2", at + 16);
  }
  at += packet.is_ipv6 ? 40 : 20;
  put_u16 (at, way == KP_TX ? packet.port : packet.peer_port);
  put_u16 (at + 2, way == KP_TX ? packet.peer_port : packet.port);
  at[12] = 8 << 4;
  return seen;
}

static void
test_headers (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    const Packet packet = { g_rand_boolean (rand),
                            g_rand_boolean (rand),
                            g_rand_boolean (rand) ? IPPROTO_TCP : IPPROTO_UDP,
                            g_rand_int (rand),
                            g_rand_int (rand),
                            g_rand_boolean (rand) ? 0 : g_rand_int_range (rand, 1, 60000) };
    const KpNetWay way = g_rand_boolean (rand) ? KP_RX : KP_TX;
    const KpSeenPacket seen = see (packet, way);
    const gboolean is_acknowledgement = packet.protocol == IPPROTO_TCP && packet.n_data == 0;
    g_autofree char *expected = g_strdup_printf (
        packet.is_ipv6 ? "%s fd00::2.%u fd00::1.%u" : "%s 10.0.0.2:%u 10.0.0.1:%u",
        packet.protocol == IPPROTO_TCP ? "tcp" : "udp", packet.port, packet.peer_port);
    g_autofree char *text = NULL;
    KpNetFlow flow;

    g_assert_true (kp_net_flow_parse (&flow, kp_cursor (seen.headers, sizeof seen.headers), way));
    text = kp_net_flow_describe (&flow);
    g_assert_cmpstr (text, ==, expected);
    g_assert_cmpint (flow.data_way != way, ==, is_acknowledgement);
    g_assert_false (kp_net_flow_parse (&flow, kp_cursor (seen.headers, seed % 38), way));
  }
}

static void
test_packets_without_ports (void)
{
  KpSeenPacket ping = see ((Packet){ .protocol = IPPROTO_ICMP }, KP_TX);
  KpSeenPacket fragment = see ((Packet){ .protocol = IPPROTO_UDP }, KP_TX);
  KpNetFlow flow;

  put_u16 (fragment.headers + 14 + 6, 185);
  g_assert_false (kp_net_flow_parse (&flow, kp_cursor (ping.headers, sizeof ping.headers), KP_TX));
  g_assert_false (
      kp_net_flow_parse (&flow, kp_cursor (fragment.headers, sizeof fragment.headers), KP_TX));
}

static KpSocket sockets[] = {
  { 1, 10, "server", .port = 80, .protocol = IPPROTO_TCP },
  { 2, 11, "child", .port = 80, .peer_port = 4000, .protocol = IPPROTO_TCP },
  { 3, 12, "resolver", .port = 80, .protocol = IPPROTO_UDP },
  { 4, 13, "local", { .s6_addr = { [10] = 255, 255, 127, 0, 0, 1 } }, 53, .protocol = IPPROTO_UDP },
  { 5, 14, "one", .port = 443, .protocol = IPPROTO_TCP },
  { 5, 15, "other", .port = 443, .protocol = IPPROTO_TCP },
};

static GArray *
list_sockets (gconstpointer unused)
{
  return g_array_append_vals (g_array_new (FALSE, FALSE, sizeof (KpSocket)), sockets,
                              G_N_ELEMENTS (sockets));
}

static KpSocketOwners *
new_owners (gboolean with_addresses)
{
  return kp_socket_owners_new (&(KpOwnersConfig){ list_sockets, NULL, with_addresses });
}

static void
note (KpSocketOwners *owners, guint64 pid, const char *name, const char *function)
{
  const KpFrame frames[] = {
    { KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL },
    { KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, name, .offset = pid },
    { KP_FRAME_CODE, KP_LAYER_GUEST_USER, "main" },
    { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, function },
    { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, "copy" },
  };
  g_autoptr (GArray) stack = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  kp_socket_owners_note_stack (owners, g_array_append_vals (stack, frames, G_N_ELEMENTS (frames)));
}

static void
assert_linked (KpSocketOwners *owners, Packet packet, KpNetWay way, const char *expected)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GString) names = g_string_new (NULL);
  KpPacketSight sight = { 0 };

  sight.packets[way] = see (packet, way);
  kp_socket_owners_build (owners, &sight, KP_N_WAYS, frames);
  for (guint i = 1; i + 1 < frames->len; i++)
    g_string_append_printf (names, "%s%s", i > 1 ? ";" : "",
                            g_array_index (frames, KpFrame, i).name);
  g_assert_cmpstr (names->str, ==, expected);
  g_assert_true (frames->len == 0 ||
                 g_array_index (frames, KpFrame, frames->len - 1).kind == KP_FRAME_LINK);
}

static Packet
tcp (guint16 port, guint16 peer_port, guint n_data)
{
  return (Packet){ .protocol = IPPROTO_TCP, port, peer_port, n_data };
}

static void
test_closest_socket_wins (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);

  assert_linked (owners, tcp (80, 4000, 1), KP_RX, "child");
  assert_linked (owners, tcp (80, 4001, 1), KP_TX, "server");
  assert_linked (owners, (Packet){ .protocol = IPPROTO_UDP, 80, 4000 }, KP_RX, "resolver");
  assert_linked (owners, (Packet){ .protocol = IPPROTO_UDP, 53, 4000 }, KP_RX, "");
  assert_linked (owners, tcp (81, 80, 1), KP_RX, "");
}

static void
test_shared_socket_needs_evidence (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);

  assert_linked (owners, tcp (443, 1, 1), KP_TX, "");
  note (owners, 15, "other", "tcp_sendmsg");
  assert_linked (owners, tcp (443, 1, 1), KP_TX, "other;main;tcp_sendmsg");
  note (owners, 14, "one", "tcp_sendmsg");
  assert_linked (owners, tcp (443, 1, 1), KP_TX, "one;main;tcp_sendmsg");
}

static void
test_stack_follows_the_data (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);

  note (owners, 11, "child", "tcp_sendmsg");
  note (owners, 11, "child", "tcp_recvmsg");
  note (owners, 11, "child", "vfs_fsync");
  assert_linked (owners, tcp (80, 4000, 9), KP_TX, "child;main;tcp_sendmsg");
  assert_linked (owners, tcp (80, 4000, 0), KP_RX, "child;main;tcp_sendmsg");
  assert_linked (owners, tcp (80, 4000, 9), KP_RX, "child;main;tcp_recvmsg");
  assert_linked (owners, tcp (80, 4000, 0), KP_TX, "child;main;tcp_recvmsg");
}

static void
test_addresses_come_on_request (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (TRUE);

  assert_linked (owners, tcp (80, 4000, 1), KP_RX, "child;tcp 10.0.0.2:80 10.0.0.1:4000");
}

static void
test_quiet_rings_link_nothing (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  KpPacketSight sight = { .packets[KP_TX] = see (tcp (80, 4000, 1), KP_TX) };

  sight.packets[KP_TX].n_moved = 0;
  kp_socket_owners_build (owners, &sight, KP_N_WAYS, frames);
  kp_socket_owners_build (owners, &sight, KP_RX, frames);
  g_assert_cmpuint (frames->len, ==, 0);
  kp_socket_owners_build (owners, &sight, KP_TX, frames);
  g_assert_cmpuint (frames->len, ==, 3);
}

static guint
count_frames (KpSocketOwners *owners, const KpPacketSight *sight)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  kp_socket_owners_build (owners, sight, KP_RX, frames);
  return frames->len;
}

static void
test_only_large_packet_stands_in (void)
{
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);
  KpPacketSight found = { .ring_gpa = 4096, .packets[KP_RX] = see (tcp (80, 4000, 1400), KP_RX) };

  count_frames (owners, &found);
  g_assert_cmpuint (count_frames (owners, &(KpPacketSight){ .ring_gpa = 4096 }), ==, 0);
  found.packets[KP_RX] = see (tcp (80, 4000, 9000), KP_RX);
  count_frames (owners, &found);
  g_assert_cmpuint (count_frames (owners, &(KpPacketSight){ .ring_gpa = 4096 }), ==, 3);
  g_assert_cmpuint (count_frames (owners, &(KpPacketSight){ .ring_gpa = 8192 }), ==, 0);
  g_assert_cmpuint (count_frames (owners, &(KpPacketSight){ .taken_ns = 1000000000, 4096 }), ==, 0);
}

static void
test_exit_goes_to_the_socket_on_its_stack (void)
{
  static const struct {
    guint64 words[5];
    const char *caller, *expected;
  } cases[] = {
    { { 2, 1, 2, 2, 1 }, "tcp_write_xmit", "child;main;tcp_sendmsg;;bystander" },
    { { 2, 2 }, "__tcp_send_ack", "child;main;tcp_recvmsg;;bystander" },
    { { 2, 99, 99 }, "tcp_write_xmit", "bystander" },
  };
  g_autoptr (KpSocketOwners) owners = new_owners (FALSE);

  note (owners, 11, "child", "tcp_sendmsg");
  note (owners, 11, "child", "tcp_recvmsg");
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    const KpFrame stack[] = {
      { KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL },
      { KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, "bystander" },
      { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, "handle_softirqs" },
      { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, cases[i].caller },
      { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, KP_SEGMENT_QUEUER },
      { KP_FRAME_EXIT, KP_LAYER_GUEST_KERNEL, "NPF" },
    };
    g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
    g_autoptr (GArray) words = g_array_new (FALSE, FALSE, sizeof (guint64));
    g_autoptr (GString) names = g_string_new (NULL);

    g_array_append_vals (frames, stack, G_N_ELEMENTS (stack));
    g_array_append_vals (words, cases[i].words, G_N_ELEMENTS (cases[i].words));
    g_assert_true (kp_is_exit_for_deferred_segment (frames));
    kp_socket_owners_link_exit (owners, words, frames);
    for (guint j = 1; j + 4 < frames->len; j++)
      g_string_append_printf (names, "%s%s", j > 1 ? ";" : "",
                              g_array_index (frames, KpFrame, j).name ?: "");
    g_assert_cmpstr (names->str, ==, cases[i].expected);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/net-owners/headers", test_headers);
  g_test_add_func ("/net-owners/packets-without-ports", test_packets_without_ports);
  g_test_add_func ("/net-owners/closest-socket-wins", test_closest_socket_wins);
  g_test_add_func ("/net-owners/shared-socket-needs-evidence", test_shared_socket_needs_evidence);
  g_test_add_func ("/net-owners/stack-follows-the-data", test_stack_follows_the_data);
  g_test_add_func ("/net-owners/addresses-come-on-request", test_addresses_come_on_request);
  g_test_add_func ("/net-owners/quiet-rings-link-nothing", test_quiet_rings_link_nothing);
  g_test_add_func ("/net-owners/only-large-packet-stands-in", test_only_large_packet_stands_in);
  g_test_add_func ("/net-owners/exit-goes-to-the-socket-on-its-stack",
                   test_exit_goes_to_the_socket_on_its_stack);
  return g_test_run ();
}
