/* Names guest user code by asking kvmprof-agent, once for each function of each process. */
#pragma once

#include "kvm/wire/abi.h"
#include "kvm/wire/messages.h"

typedef struct _KpPrograms KpPrograms;

/* @channel: where the agent has answered before. @n_unanswered counts the addresses that go without
 * a name for want of an answer. It and @link must outlive the result. */
KpPrograms *kp_programs_new (KpLink *link, KpResource channel, guint64 *n_unanswered);
void kp_programs_free (KpPrograms *self);

/* It may wait for the agent, but for no more than a share of the recording's time.
 * Returns: the frame, with no mapping if it can't be placed. Its strings hold until the next call.
 */
KpFrame kp_programs_locate (KpPrograms *self, const KpSnapshotTask *task, guint64 gva);

/* Frees the channel, which takes one client at a time, unless it was used just now. */
void kp_programs_rest (KpPrograms *self);
