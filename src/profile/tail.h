/* The end of a profile that is still being written, kept in flat memory. */
#pragma once

#include "src/base/time.h"
#include "src/profile/profile.h"

#define KP_TAIL_NS (60 * KP_NS_PER_S)

typedef struct _KpTail KpTail;

KpTail *kp_tail_new (void);
void kp_tail_free (KpTail *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpTail, kp_tail_free)

/* @piece: all that the writer has flushed since the last piece, up to @time_ns. */
void kp_tail_append (KpTail *self, GBytes *piece, guint64 time_ns);

/* Returns: (transfer full) (nullable): a file whose last KP_TAIL_NS are whole; NULL before the
 * first piece. */
GBytes *kp_tail_join (const KpTail *self);
