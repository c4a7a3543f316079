/* Leads from a packet to the guest's process that has its socket, and to where that process sends
 * or receives. By the time that the host has a packet, its sender has long gone on, so the stack is
 * the latest in which a tick has found that process doing so. */
#pragma once

#include "kvm/reader/net-flow.h"
#include "kvm/wire/net-reading.h"
#include "src/profile/frame.h"

typedef struct _KpSocketOwners KpSocketOwners;

/* Returns: (transfer full): KpSocket, as they are now. */
typedef GArray *(*KpListSockets) (gconstpointer data);

typedef struct {
  KpListSockets list;
  gconstpointer data;
  gboolean with_addresses;
} KpOwnersConfig;

KpSocketOwners *kp_socket_owners_new (const KpOwnersConfig *config);
void kp_socket_owners_free (KpSocketOwners *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSocketOwners, kp_socket_owners_free)

/* @stack: of KpFrame: any tick's. */
void kp_socket_owners_note_stack (KpSocketOwners *self, const GArray *stack);

/* Appends nothing if the packet's process can't be told. The strings hold until the next call.
 * @way: that of the host's stack, or KP_N_WAYS. */
void kp_socket_owners_build (KpSocketOwners *self, const KpPacketSight *sight, KpNetWay way,
                             GArray *frames);

/* TCP sends much of a stream from softirqs, which run in any process's time. The calls from the
 * first of these down to the second have the socket's address on the stack. */
#define KP_SEGMENT_SENDER "__tcp_transmit_skb"
#define KP_SEGMENT_QUEUER "__dev_queue_xmit"

gboolean kp_is_exit_for_deferred_segment (const GArray *frames);

/* Puts the owner's stack and a link between the root and the rest of such an exit's @frames, if the
 * owner can be told.
 * @words: of guint64: what those calls have on the stack. */
void kp_socket_owners_link_exit (KpSocketOwners *self, const GArray *words, GArray *frames);

/* Fills in who has dropped packets, if @reading's count of those has grown since the last. */
void kp_socket_owners_blame (KpSocketOwners *self, KpNetReading *reading);
