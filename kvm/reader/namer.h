/* Keeps a guest kernel's symbols in the reader: chooses their origin, tries again while an agent
 * may yet start, and tells which it has. */
#pragma once

#include "kvm/reader/advice.h"

typedef struct _KpNamer KpNamer;

/* Reads the user's files, and fails if they are unfit; it does not yet ask the guest.
 * The arguments must outlive it. */
KpNamer *kp_namer_new (const KpReaderConfig *config, KpLink *link, const KpTracker *tracker,
                       GError **error);
void kp_namer_free (KpNamer *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpNamer, kp_namer_free)

/* Call it whenever the tracker has followed a sample. If only an agent can give the kernel's
 * symbols, it may wait a while for them. */
void kp_namer_update (KpNamer *self);

/* The same, but it never waits, and tells the probe what the agent has added. Call it once for each
 * batch of samples. */
void kp_namer_review (KpNamer *self);

/* Listens to the agent until the probe answers the question that it was put. */
void kp_namer_pass_time (KpNamer *self);

/* Returns: the code frame for @gva, whose strings hold until the next update. */
KpFrame kp_namer_locate (const KpNamer *self, guint64 gva);

/* Names @frame, at @gva in one of @task's files, if kvmprof-agent has told its name. Otherwise the
 * agent may be asked, but is not waited for. The name holds until the next update. */
void kp_namer_name_program_frame (KpNamer *self, const KpSnapshotTask *task, guint64 gva,
                                  KpFrame *frame);

/* Notes the innermost frame of a guest kernel sample, to judge how well the symbols fit. */
void kp_namer_count (KpNamer *self, const KpFrame *leaf);

const KpNameTally *kp_namer_get_tally (const KpNamer *self);

/* Takes the agent's last answers. Takes back the names from files that nothing has confirmed, if
 * they have fitted badly. */
void kp_namer_finish (KpNamer *self);
