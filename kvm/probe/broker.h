/* A thread in kvmprof that does for the guest reader what the reader may not do itself. The reader
 * can only pick from what the KpGuestConfig names: it never supplies a path or a command. */
#pragma once

#include "kvm/wire/messages.h"

typedef struct _KpBroker KpBroker;

/* Opens the user's files at once, and fails if it can't. Takes @link. */
KpBroker *kp_broker_new (const KpGuestConfig *config, KpLink *link, GError **error);

/* Waits for a request that is under way. */
void kp_broker_free (KpBroker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpBroker, kp_broker_free)

/* The reader's side. */

/* Sockets come connected and non-blocking. Returns: (transfer full): a descriptor, or -1. */
int kp_broker_open (KpLink *link, KpResource resource, int timeout_ms, GError **error);

/* Makes a request whose body is two varints. Returns: (transfer full): the body of its answer. */
GBytes *kp_broker_call (KpLink *link, KpMessageType type, guint64 first, guint64 second,
                        GError **error);
