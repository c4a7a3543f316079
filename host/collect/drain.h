/* The thread that does nothing but empty the rings, and the bounded queue behind it, from which
 * records come out in the order of time. Each VM has its share of the queue. */
#pragma once

#include "host/collect/ring.h"
#include "host/collect/stack-tops.h"
#include "host/collect/stream.h"

typedef struct _KpDrain KpDrain;

/* @rings: of KpRing, which must outlive the result. Draining begins at once.
 * @strangers_slot: takes the records of processes that have no slot; KP_NO_SLOT drops them. */
KpDrain *kp_drain_new (GPtrArray *rings, const KpArch *arch, const KpStackTops *tops, guint n_slots,
                       guint strangers_slot);
void kp_drain_free (KpDrain *self);

/* Says which stream the event with @id belongs to, before that event is enabled. */
void kp_drain_add_event (KpDrain *self, guint64 id, KpStream *stream);

/* Says which VM the process @pid belongs to. */
void kp_drain_route (KpDrain *self, pid_t pid, guint slot);

/* Calls the streams' functions, on this thread, for the records that nothing earlier can follow, or
 * if it @is_urgent for all that the rings hold. It stops at @deadline_ns. */
void kp_drain_deliver (KpDrain *self, gboolean is_urgent, guint64 deadline_ns);

/* Returns: how many of @stream's records were dropped for @slot since the last call. */
guint64 kp_drain_take_dropped (KpDrain *self, KpStream *stream, guint slot);

/* Returns: how often a ring was found broken and, @with_losses, how many records of any kind the
 * rings said they had no room for. */
guint64 kp_drain_count_lost (KpDrain *self, gboolean with_losses);
