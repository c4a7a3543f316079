/* The perf events of one recording. Add streams, start, then deliver from time to time. */
#pragma once

#include <sys/types.h>

#include "host/sampler/bpf-map.h"
#include "host/sampler/stack-tops.h"
#include "host/sampler/stream.h"

#define KP_SOURCE_SIDE_BAND "side-band"

typedef struct _KpSampler KpSampler;

typedef void (*KpLostFunc) (gpointer data, const char *source, guint64 count);

KpSampler *kp_sampler_new (pid_t pid, const KpArch *arch, guint frequency_hz, GError **error);
void kp_sampler_free (KpSampler *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSampler, kp_sampler_free)

/* Returns: that of the clock. With KP_SCOPE_THREADS, a thread has no tick in its first period. */
KpScope kp_sampler_get_scope (const KpSampler *self);

/* Returns: FALSE if the user may sample only QEMU's own code, and so neither kernel nor guest. */
gboolean kp_sampler_sees_kernel (const KpSampler *self);

/* Returns: how many bytes of the user stack a sample holds at most. */
guint kp_sampler_get_stack_size (const KpSampler *self);

/* Returns: (transfer none): for whoever unwinds the samples to fill in. */
KpStackTops *kp_sampler_get_stack_tops (const KpSampler *self);

/* The ticks, with the host's stacks. @program_fd: BPF to run at each, or -1. */
void kp_sampler_add_clock (KpSampler *self, int program_fd, KpRecordFunc func, gpointer data);

/* New mappings, and threads that start, end or are renamed. */
void kp_sampler_add_side_band (KpSampler *self, KpRecordFunc func, gpointer data);

/* What a BPF program writes, as the raw bytes of samples that also hold the host's stacks. */
gboolean kp_sampler_add_output (KpSampler *self, const char *name, const struct bpf_map *outputs,
                                gboolean with_user_stack, KpRecordFunc func, gpointer data,
                                GError **error);

/* Likewise, but each record comes as the snapshot of the sample that follows it. */
gboolean kp_sampler_add_snapshots (KpSampler *self, KpConnectOutput connect, gpointer data,
                                   GError **error);

gboolean kp_sampler_start (KpSampler *self, GError **error);

/* Takes in kernel threads that have begun to work for the VM, where no cgroup does that. */
void kp_sampler_follow_helpers (KpSampler *self);

/* Takes in CPUs that have come online. Returns: FALSE if one can't be sampled, being new. */
gboolean kp_sampler_follow_cpus (KpSampler *self);

/* Calls the streams' functions with the records so far, in the order of time, but not past
 * @deadline_ns. Returns: the time up to which every record has now been delivered. */
guint64 kp_sampler_deliver (KpSampler *self, guint64 deadline_ns);

/* The next delivery is the last. */
void kp_sampler_stop (KpSampler *self);

/* Reports what each source has lost since the last call, even if nothing. */
void kp_sampler_report_lost (KpSampler *self, KpLostFunc func, gpointer data);
