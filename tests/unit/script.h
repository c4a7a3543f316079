/* Feeds a recording by hand, and asks its profile questions. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/time.h"
#include "src/record/recording.h"
#include "src/record/rows.h"

#define MS KP_NS_PER_MS
#define S KP_NS_PER_S

/* The collector's clock at the first mark. */
#define T0 (100 * S)

enum {
  VCPU = 11,
  WORKER = 12
};

typedef struct {
  GByteArray *file;
  KpRecording *recording;
  KpProfile *profile;
  KpSelection *selection;
} Script;

/* Begins with the facts of a recording that measures everything, a disk "vda" and the two threads.
 */
Script script_new (void);
void script_clear (Script *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Script, script_clear)

#define FEED(script, ...) kp_recording_feed ((script)->recording, &(KpInput){ __VA_ARGS__ })

/* Returns: (transfer none): what has been written so far; @to_ns is 0 for all of it. */
const KpSelection *script_select (Script *self, guint64 from_ns, guint64 to_ns);

/* These are of the latest selection. A NULL @label or @leaf matches any. */
KpHistogram script_sum_tallies (const Script *self, const char *name, const char *label);
KpStackTotal script_sum_stacks (const Script *self, KpEventKind kind, const char *leaf);

void script_assert_identities (const Script *self);
