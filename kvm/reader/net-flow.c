#include "kvm/reader/net-flow.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#define VLAN_TAG_SIZE 4
#define WORD_SIZE 4 /* Headers give their own sizes in these. */
#define TCP_SIZE_OFFSET 12

/* The two ends of a packet: the sender's, and then the receiver's. */
typedef struct {
  struct in6_addr addresses[2];
  guint16 ports[2];
  guint8 protocol;
  gsize size; /* From TCP's or UDP's header on. */
} Packet;

static gboolean
read_u16 (KpCursor *bytes, gsize n_skipped, guint16 *value)
{
  KpCursor skipped;

  if (!kp_cursor_read_slice (bytes, n_skipped, &skipped, NULL) ||
      !kp_cursor_read_copy (bytes, value, sizeof *value, NULL))
    return FALSE;
  *value = g_ntohs (*value);
  return TRUE;
}

static gboolean
read_ipv4 (KpCursor *bytes, Packet *packet)
{
  struct iphdr ip;
  KpCursor options;

  if (!kp_cursor_read_copy (bytes, &ip, sizeof ip, NULL) || ip.version != IPVERSION ||
      (gsize) ip.ihl * WORD_SIZE < sizeof ip || (g_ntohs (ip.frag_off) & IP_OFFMASK) != 0)
    return FALSE;
  *packet = (Packet){ { kp_sockets_map_address (&ip.saddr), kp_sockets_map_address (&ip.daddr) },
                      .protocol = ip.protocol,
                      .size = g_ntohs (ip.tot_len) - (gsize) ip.ihl * WORD_SIZE };
  return kp_cursor_read_slice (bytes, (gsize) ip.ihl * WORD_SIZE - sizeof ip, &options, NULL);
}

static gboolean
read_ipv6 (KpCursor *bytes, Packet *packet)
{
  struct ip6_hdr ip;

  if (!kp_cursor_read_copy (bytes, &ip, sizeof ip, NULL))
    return FALSE;
  *packet = (Packet){ { ip.ip6_src, ip.ip6_dst }, .protocol = ip.ip6_nxt, g_ntohs (ip.ip6_plen) };
  return TRUE;
}

gboolean
kp_net_flow_parse (KpNetFlow *self, KpCursor headers, KpNetWay way)
{
  const guint own = way == KP_TX ? 0 : 1;
  guint16 type, tcp_size = 0;
  Packet packet;

  if (!read_u16 (&headers, (gsize) 2 * ETH_ALEN, &type) ||
      (type == ETHERTYPE_VLAN && !read_u16 (&headers, VLAN_TAG_SIZE - sizeof type, &type)) ||
      !(type == ETHERTYPE_IP ? read_ipv4 (&headers, &packet)
                             : type == ETHERTYPE_IPV6 && read_ipv6 (&headers, &packet)) ||
      (packet.protocol != IPPROTO_TCP && packet.protocol != IPPROTO_UDP) ||
      !read_u16 (&headers, 0, &packet.ports[0]) || !read_u16 (&headers, 0, &packet.ports[1]))
    return FALSE;
  *self = (KpNetFlow){ packet.protocol,   packet.addresses[own], packet.addresses[1 - own],
                       packet.ports[own], packet.ports[1 - own], way,
                       packet.size };
  if (packet.protocol == IPPROTO_TCP &&
      read_u16 (&headers, TCP_SIZE_OFFSET - sizeof packet.ports, &tcp_size) &&
      packet.size == (gsize) (tcp_size >> 12) * WORD_SIZE)
    self->data_way = way == KP_TX ? KP_RX : KP_TX;
  return TRUE;
}

guint
kp_net_flow_fit (const KpNetFlow *self, const KpSocket *socket)
{
  const gboolean is_bound = !IN6_IS_ADDR_UNSPECIFIED (&socket->address);

  if (socket->port != self->port || socket->protocol != self->protocol ||
      (socket->peer_port != 0 && socket->peer_port != self->peer_port) ||
      (is_bound && !IN6_ARE_ADDR_EQUAL (&socket->address, &self->address)))
    return 0;
  return socket->peer_port != 0 ? 3 : is_bound ? 2 : 1;
}

static void
append_end (GString *out, const struct in6_addr *address, guint16 port)
{
  char text[INET6_ADDRSTRLEN];

  if (IN6_IS_ADDR_V4MAPPED (address))
    g_string_append_printf (out, " %s:%u",
                            inet_ntop (AF_INET, &address->s6_addr32[3], text, sizeof text), port);
  else
    g_string_append_printf (out, " %s.%u", inet_ntop (AF_INET6, address, text, sizeof text), port);
}

char *
kp_net_flow_describe (const KpNetFlow *self)
{
  GString *text = g_string_new (self->protocol == IPPROTO_TCP ? "tcp" : "udp");

  append_end (text, &self->address, self->port);
  append_end (text, &self->peer_address, self->peer_port);
  return g_string_free (text, FALSE);
}
