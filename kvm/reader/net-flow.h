/* Reads a packet's headers, as far as they tell whose it is. */
#pragma once

#include "kvm/reader/linux/sockets.h"
#include "src/base/cursor.h"

typedef struct {
  guint8 protocol; /* TCP or UDP. */
  struct in6_addr address, peer_address;
  guint16 port, peer_port;

  /* The way in which the data goes. For a bare acknowledgement that is not the packet's own. */
  KpNetWay data_way;
  gsize size; /* From TCP's or UDP's header on. */
} KpNetFlow;

/* @headers: from Ethernet's on. Returns: FALSE for anything but the start of TCP or UDP. */
gboolean kp_net_flow_parse (KpNetFlow *self, KpCursor headers, KpNetWay way);

/* Returns: how closely @socket fits, as the kernel would judge it; 0 if it doesn't. */
guint kp_net_flow_fit (const KpNetFlow *self, const KpSocket *socket);

/* Returns: (transfer full): such as "tcp 10.0.0.2:6379 10.0.0.1:40000", with the guest's end first.
 */
char *kp_net_flow_describe (const KpNetFlow *self);
