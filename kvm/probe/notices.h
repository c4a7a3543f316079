/* One guest's facts and gaps, on their way to its callbacks. Each is passed on when it is first
 * known. One that keeps changing, such as a count, is then refreshed only now and then. All text
 * is escaped here. */
#pragma once

#include "kvm/probe/guest.h"

typedef struct _KpNotices KpNotices;

/* Where both speak of one thing, the probe's word stands. */
typedef enum {
  KP_FROM_READER,
  KP_FROM_PROBE,
  KP_N_SPEAKERS,
} KpSpeaker;

KpNotices *kp_notices_new (const KpGuestCallbacks *callbacks, gpointer data);
void kp_notices_free (KpNotices *self);

/* These fail if the reader has too many keys. An empty summary withdraws the gap. */
gboolean kp_notices_set_fact (KpNotices *self, KpSpeaker speaker, const char *key,
                              const char *value, GError **error);
gboolean kp_notices_set_gap (KpNotices *self, KpSpeaker speaker, const KpGap *gap, GError **error);

/* Leaves the gap @id to the reader again. */
void kp_notices_yield_gap (KpNotices *self, const char *id);

gboolean kp_notices_has_fact (const KpNotices *self, const char *key);

/* Passes on what was held back and is due by @now_us. Returns: whether any is still held. */
gboolean kp_notices_flush (KpNotices *self, gint64 now_us);
