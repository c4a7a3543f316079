/* The hooks that see a vCPU leave its guest. They run for every VM on the host, recorded or not. */
#pragma once

#include "host/collect/schedule.h"

typedef struct _KpExitHooks KpExitHooks;

/* Chooses those that fit this host, in @bpf, which is open but not yet loaded. */
void kp_exit_hooks_choose (struct kp_schedule *bpf, gboolean are_wanted);

/* @bpf: loaded, and must outlive the result. Returns: (nullable) */
KpExitHooks *kp_exit_hooks_attach (struct kp_schedule *bpf);

/* Does without the dearest hook while any CPU has more than @max_exits_per_s, unless that is 0. */
void kp_exit_hooks_pace (KpExitHooks *self, guint64 max_exits_per_s, guint64 now_ns);

/* Returns: (transfer none) (nullable): what they miss at present. */
const KpGap *kp_exit_hooks_get_gap (const KpExitHooks *self);

void kp_exit_hooks_free (KpExitHooks *self);
