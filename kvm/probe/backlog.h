/* One guest's samples that have no stack yet, oldest first. While the reader is behind, new ones
 * lose their snapshots. All the backlogs of the process share one budget, of which none can take
 * more than half of what the others have left. */
#pragma once

#include "kvm/wire/sample.h"

typedef struct _KpBacklog KpBacklog;

KpBacklog *kp_backlog_new (void);
void kp_backlog_free (KpBacklog *self);

/* Copies @sample. Returns: FALSE if there was no room for its snapshot. */
gboolean kp_backlog_add (KpBacklog *self, guint64 id, const KpGuestSample *sample);

guint kp_backlog_count (const KpBacklog *self);
guint kp_backlog_count_sent (const KpBacklog *self);

/* Returns: the kind of the first that was sent, or KP_SAMPLE_STACK if none was. */
KpSampleKind kp_backlog_peek_kind (const KpBacklog *self);

/* Writes some of those that are not yet sent to @body, as an answer to NEXT. */
void kp_backlog_send (KpBacklog *self, GByteArray *body);

/* Removes the first in the order of sending. @sample: (out): without its snapshot. Returns: its id.
 */
guint64 kp_backlog_pop (KpBacklog *self, KpGuestSample *sample);
