/* What the reader gets from kvmprof-agent, and when: the kernel's symbols if they are wanted, and
 * names for programs. This is the only place that decides to wait for the agent. */
#pragma once

#include "kvm/reader/advice.h"
#include "kvm/reader/origins.h"

typedef struct _KpInformant KpInformant;

/* It keeps the agent's part of @tally up to date. The arguments must outlive it. */
KpInformant *kp_informant_new (const KpReaderConfig *config, KpLink *link, KpNameTally *tally);
void kp_informant_free (KpInformant *self);

/* Moves the conversation on, without waiting. */
void kp_informant_advance (KpInformant *self);

/* Starts or abandons the fetch of the kernel's symbols. They are dear for the guest, so they are
 * fetched only once, until kp_informant_forget_kernel(). */
void kp_informant_want_kernel (KpInformant *self, gboolean is_wanted);
void kp_informant_forget_kernel (KpInformant *self);

/* Lets samples queue for a fetch that has just begun, for a bounded time. */
void kp_informant_await_kernel (KpInformant *self);

/* Returns: (transfer full) (nullable): the symbols, if they have just come. */
KpKernelInfo *kp_informant_take_kernel (KpInformant *self);

/* As kp_program_names_apply(). The name holds until the next advance. */
void kp_informant_name_frame (KpInformant *self, const KpSnapshotTask *task, guint64 gva,
                              KpFrame *frame);

/* Tells the probe, and the tally, what has come. Call it once for each batch of samples. */
void kp_informant_report (KpInformant *self);

/* As kp_agent_pass_time(). */
void kp_informant_pass_time (KpInformant *self);

/* Waits briefly for what is owed by an agent that has answered before, and makes the last report.
 */
void kp_informant_finish (KpInformant *self);
