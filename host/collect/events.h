/* The collector's perf events and their rings. Streams run from when they are added. */
#pragma once

#include "host/collect/bpf-map.h"
#include "host/collect/stack-tops.h"
#include "host/collect/stream.h"

#define KP_SIDE_BAND "side-band"

typedef struct _KpEvents KpEvents;

/* @slot: KP_NO_SLOT for what the kernel has lost, which may be any VM's. */
typedef void (*KpLostFunc) (gpointer data, guint slot, const char *label, guint64 count);

/* @only_pid: the one process that will be followed, or 0 for any. */
KpEvents *kp_events_new (pid_t only_pid, guint n_slots, const KpArch *arch, guint frequency_hz,
                         GError **error);
void kp_events_free (KpEvents *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpEvents, kp_events_free)

/* With KP_SCOPE_THREADS, a thread has no tick in its first period. */
KpScope kp_events_get_scope (const KpEvents *self);

/* Returns: FALSE if the user may sample only QEMU's own code, and so neither kernel nor guest. */
gboolean kp_events_see_kernel (const KpEvents *self);

/* Returns: how many bytes of the user stack a sample holds at most. */
guint kp_events_get_stack_size (const KpEvents *self);

/* Returns: (transfer none): for whoever unwinds the samples to fill in. */
KpStackTops *kp_events_get_stack_tops (const KpEvents *self);

/* The ticks, with the host's stacks. @program_fd: BPF to run at each, or -1. */
gboolean kp_events_add_clock (KpEvents *self, int program_fd, KpRecordFunc func, gpointer data,
                              GError **error);

/* New mappings, and threads that start, end or are renamed. */
gboolean kp_events_add_side_band (KpEvents *self, KpRecordFunc func, gpointer data, GError **error);

typedef enum {
  KP_NO_STACK,
  KP_KERNEL_STACK,
  KP_WHOLE_STACK,
} KpStackExtent;

/* What a BPF program writes, as the raw bytes of samples that hold so much of the host's stack. */
gboolean kp_events_add_output (KpEvents *self, const char *label, const struct bpf_map *outputs,
                               KpStackExtent extent, KpRecordFunc func, gpointer data,
                               GError **error);

/* Likewise, but each record comes as the snapshot of the sample that follows it. */
gboolean kp_events_add_snapshots (KpEvents *self, KpConnectOutput connect, gpointer data,
                                  GError **error);

/* Lets the records of @pid through, as those of @slot; or with KP_NO_SLOT, no longer. */
void kp_events_route (KpEvents *self, pid_t pid, guint slot);

/* Gives the threads of @pid their own events, where the scope needs that. */
gboolean kp_events_follow (KpEvents *self, pid_t pid, GError **error);

/* Takes in CPUs that have come online. Returns: FALSE if one can't be sampled, being new. */
gboolean kp_events_follow_cpus (KpEvents *self);

/* As kp_drain_deliver(). */
void kp_events_deliver (KpEvents *self, gboolean is_urgent, guint64 deadline_ns);

/* Tells what each stream has lost since the last call, even if nothing. */
void kp_events_take_lost (KpEvents *self, KpLostFunc func, gpointer data);
