/* Writes a profile as a recording goes, in flat memory. What was added reaches the sink
 * at the next flush, and is readable from then on whatever becomes of this process. */
#pragma once

#include "src/profile/event.h"
#include "src/profile/gap.h"
#include "src/profile/sink.h"
#include "src/profile/thread.h"

typedef struct _KpWriter KpWriter;

KpWriter *kp_writer_new (KpSink sink);
void kp_writer_free (KpWriter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpWriter, kp_writer_free)

void kp_writer_set_fact (KpWriter *self, const char *key, const char *format, ...)
    G_GNUC_PRINTF (3, 4);
void kp_writer_set_gap (KpWriter *self, const KpGap *gap);

/* Notes a thread, or a change to it. Events and tallies note their own. */
void kp_writer_set_thread (KpWriter *self, const KpThread *thread);

/* @frames: root first. Returns: an id that holds until the run ends, at some flush. */
KpStackId kp_writer_add_stack (KpWriter *self, const KpFrame *frames, guint n_frames);

/* Returns: the number of the run. */
guint64 kp_writer_get_run (const KpWriter *self);

/* The thread_id of @event and @key is taken from @thread, which a tally may lack, and a guest's
 * wait does. */
void kp_writer_add_event (KpWriter *self, const KpThread *thread, const KpEvent *event);
void kp_writer_add_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
                          const KpHistogram *gain);
void kp_writer_add_lost (KpWriter *self, const char *label, guint64 count);

/* For a gain that belongs to an earlier chunk, which ran from @from_ns to @to_ns. */
void kp_writer_add_late_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
                               const KpHistogram *gain, guint64 from_ns, guint64 to_ns);

/* Makes the next event or tally a draft, which counts unless the drafts with its @id, which is not
 * 0, are withdrawn later. So a profile that is cut short lacks only names. */
void kp_writer_begin_draft (KpWriter *self, guint64 id);
void kp_writer_withdraw_drafts (KpWriter *self, guint64 id);

/* Returns: whether so much has been added that it is time to flush early. */
gboolean kp_writer_is_full (const KpWriter *self);

/* Writes one chunk, whose tallies cover the time from the last flush to @time_ns. */
gboolean kp_writer_flush (KpWriter *self, guint64 time_ns, GError **error);

/* The last flush, which marks the profile as complete. */
gboolean kp_writer_finish (KpWriter *self, guint64 time_ns, GError **error);
