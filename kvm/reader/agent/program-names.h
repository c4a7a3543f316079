/* The names that kvmprof-agent knows for functions of the guest's programs. It is asked once for
 * each function of a file, through whichever process was last seen there, and never waited for. */
#pragma once

#include "kvm/reader/agent/agent.h"
#include "kvm/wire/abi.h"

typedef struct _KpProgramNames KpProgramNames;

/* The arguments must outlive it. */
KpProgramNames *kp_program_names_new (KpAgent *agent, KpLink *link);
void kp_program_names_free (KpProgramNames *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProgramNames, kp_program_names_free)

/* Names @frame, which is at @gva in @task, or else notes the question. The name holds until
 * questions are next asked. */
void kp_program_names_apply (KpProgramNames *self, const KpSnapshotTask *task, guint64 gva,
                             KpFrame *frame);

/* Hands the agent a batch of questions, if the last has been answered. Unless the recording
 * @is_ending, there is a pause between batches, as they cost the guest time. */
void kp_program_names_ask (KpProgramNames *self, gboolean is_ending);

/* Tells the probe up to @max_count of the names that have come, for the samples that went before.
 */
void kp_program_names_tell (KpProgramNames *self, guint max_count);

/* Whether the agent has been asked, and has yet to answer. */
gboolean kp_program_names_is_owed (const KpProgramNames *self);

/* Returns: how many questions the agent has refused and, if it has owed an answer for @grace_ms,
 * how many are open. */
guint kp_program_names_count_unanswered (const KpProgramNames *self, int grace_ms);
