/* The thread that does nothing but empty the rings, and the bounded queue behind it, from which
 * records come out in the order of time. */
#pragma once

#include "host/sampler/ring.h"
#include "host/sampler/stack-tops.h"
#include "host/sampler/stream.h"

typedef struct _KpDrain KpDrain;

/* @rings: of KpRing, which must outlive the result. Draining begins at once. */
KpDrain *kp_drain_new (GPtrArray *rings, const KpArch *arch, const KpStackTops *tops);
void kp_drain_free (KpDrain *self);

/* Says which stream the event with @id belongs to, before that event is enabled. */
void kp_drain_route (KpDrain *self, guint64 id, KpStream *stream);

/* Empties the rings a last time, after which every record may be delivered. */
void kp_drain_stop (KpDrain *self);

/* Calls the streams' functions, on this thread, for the records that nothing earlier can follow,
 * but not past @deadline_ns. Returns: the time up to which every record has now been delivered. */
guint64 kp_drain_deliver (KpDrain *self, guint64 deadline_ns);

/* Returns: how many of @stream's records were dropped here; with NULL, how many records of any
 * kind the rings said they had no room for. */
guint64 kp_drain_count_lost (KpDrain *self, const KpStream *stream);
