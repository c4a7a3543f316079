/* Packets over a byte stream that may hold the remains of an earlier conversation.
 *
 * A virtio-serial port has no connections: what a dead client half wrote, or never read, is still
 * there for the next. So packets are framed as in SLIP (RFC 1055), by a byte that occurs nowhere
 * else, and whatever lies between two of those and is not a whole packet is dropped. */
#pragma once

#include "src/protocol/protocol.h"

typedef struct _KpWire KpWire;

/* @fd: (transfer none): non-blocking. The caller ignores SIGPIPE. */
KpWire *kp_wire_new (int fd);
void kp_wire_free (KpWire *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpWire, kp_wire_free)

/* These fail as kp_io_wait() does. A received payload is valid until the next is received. */
gboolean kp_wire_send (KpWire *self, const KpPacket *packet, gint64 deadline_us, GError **error);
gboolean kp_wire_receive (KpWire *self, KpPacket *packet, gint64 deadline_us, GError **error);

/* Whether the peer has sent more, or hung up. */
gboolean kp_wire_has_news (const KpWire *self);

/* Appends @packet as kp_wire_send() would send it. */
void kp_wire_encode (GByteArray *out, const KpPacket *packet);
