/* A quick look at scattered structures of a running kernel.
 *
 * A round trip to the probe costs far more than the bytes that it brings, and the guest goes on
 * meanwhile. So a glance fetches short lines, many at a time: those that it is told to want, and
 * those that were used the last time. Whatever else is read is fetched when it is missed. */
#pragma once

#include "kvm/reader/x86/memory.h"

#define KP_GLANCE_MAX_WATCHES 3

typedef struct _KpGlance KpGlance;

/* The lines that the last few glances at one thing have used. */
typedef struct _KpTrail KpTrail;

KpTrail *kp_trail_new (guint max_lines);
KpTrail *kp_trail_copy (const KpTrail *self, guint max_lines);
void kp_trail_free (KpTrail *self);

KpGlance *kp_glance_new (const KpMachine *machine, const KpGuestLayout *layout);
void kp_glance_free (KpGlance *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpGlance, kp_glance_free)

/* Forgets all that was read. After @max_trips, reads of what isn't here yet fail.
 * @trail: (nullable): its lines are wanted. */
void kp_glance_begin (KpGlance *self, const KpTrail *trail, guint max_trips);

gboolean kp_glance_has_trips_left (const KpGlance *self);

/* Notes in @trail what has been read since then. */
void kp_glance_leave_trail (const KpGlance *self, KpTrail *trail);

/* Has these bytes come with the next trip. */
void kp_glance_want (KpGlance *self, guint64 gva, gsize size);

/* Has a number of @size bytes read ahead of the next trip's lines, and again after each trip's.
 * Watches nest: the first one is read first, and then last. */
void kp_glance_watch (KpGlance *self, guint64 gva, gsize size);

/* Returns: whether every watched number has been read, and has always been the same.
 * @values: (out): one for each. */
gboolean kp_glance_is_steady (const KpGlance *self, guint64 values[KP_GLANCE_MAX_WATCHES]);

/* Returns: (transfer none): the memory as this glance sees it. */
KpMemory *kp_glance_get_memory (const KpGlance *self);

/* Each gives 0 if it can't be read, and notes that. */
guint64 kp_glance_u64 (KpGlance *self, guint64 gva);
guint32 kp_glance_u32 (KpGlance *self, guint64 gva);
guint8 kp_glance_u8 (KpGlance *self, guint64 gva);

/* Returns: whether one of those has failed since the beginning, or since the last call. */
gboolean kp_glance_take_failure (KpGlance *self);
