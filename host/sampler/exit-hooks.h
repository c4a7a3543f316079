/* The BPF programs on KVM's tracepoints. Measuring an exit slows it, so in a storm they back off to
 * a sample of the exits, and the total comes from KVM's own counter. */
#pragma once

#include "host/sampler/session.h"

struct kp_schedule;

typedef struct _KpExitHooks KpExitHooks;

/* Call it before @bpf is loaded. */
void kp_exit_hooks_choose (struct kp_schedule *bpf, gboolean are_wanted);

KpExitHooks *kp_exit_hooks_new (KpSession *session, struct kp_schedule *bpf);
void kp_exit_hooks_free (KpExitHooks *self);

/* Returns: one in how many exits is measured; 0 if all are. */
guint kp_exit_hooks_get_stride (const KpExitHooks *self);

/* Finds how many exits KVM has counted since the last call. Returns: FALSE if that isn't known. */
gboolean kp_exit_hooks_count (KpExitHooks *self, guint64 *n_exits);

/* Call it at the end of each tick. @exits_per_s: of the busiest vCPU. */
void kp_exit_hooks_pace (KpExitHooks *self, guint64 exits_per_s);
