/* The BPF programs and maps that look into guests: one set for the whole host. They ignore a VM
 * until a KpGuest has told them of it. The kernel unloads everything when the process ends. */
#pragma once

#include <glib.h>

#include "kvm/wire/abi.h"
#include "src/arch/exit-reasons.h"
#include "src/symbols/kallsyms.h"

struct bpf_object;

typedef struct _KpProbe KpProbe;

/* Turns libbpf's warnings into debug messages, which G_MESSAGES_DEBUG=all shows. */
void kp_bpf_quieten (void);

/* Why a kernel can't run the programs, whoever asks. */
typedef struct {
  const char *cause; /* A clause. */
  const char *remedy;
} KpBpfLack;

/* @needs_kvm: whether the programs read KVM's own types.
 * Returns: (nullable): NULL for a kernel of the kind that they are written for. */
const KpBpfLack *kp_bpf_find_lack (gboolean needs_kvm);

/* Returns: the remedy for what the kernel lacks, if it lacks anything. */
const char *kp_bpf_advise (gboolean needs_kvm, const char *otherwise);

/* If a kernel that lacks nothing refuses a program, the fault is kvmprof's. */
#define KP_BPF_REFUSED "the host's kernel refuses the BPF program"
#define KP_REPORT_BPF "Report that, with 'uname -r' and what G_MESSAGES_DEBUG=all prints."

/* Returns: how this host's CPUs run guests. */
KpIsa kp_probe_find_isa (void);

/* Each of @max_vms takes 52 KiB of the kernel's memory, used or not.
 * Errors are clauses: KP_ERROR_PERMISSION, or KP_ERROR_UNSUPPORTED if the host lacks something. */
KpProbe *kp_probe_new (guint max_vms, GError **error);

/* Guests keep it alive for as long as they need it. */
void kp_probe_free (KpProbe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProbe, kp_probe_free)

/* Returns: (transfer none): a perf event program, which keeps every sample. On a vCPU's thread it
 * writes one snapshot to its CPU's output, just ahead of the sample. It is -1 if the kernel has
 * refused that program; all else still works. */
int kp_probe_get_tick_program (const KpProbe *self);

/* Lets the programs read pages that NUMA balancing has protected. @symbols: (nullable): the host
 * kernel's. Returns: whether they can, as from this call or an earlier one. */
gboolean kp_probe_learn_host_paging (KpProbe *self, const KpKallsyms *symbols);

/* @event_fd: a PERF_COUNT_SW_BPF_OUTPUT event that shares @cpu's ring with the samples. */
gboolean kp_probe_set_output (KpProbe *self, int cpu, int event_fd, GError **error);

/* Has the mappings of a VM's processes sent again, since its snapshots so far were dropped. */
void kp_probe_renew_censuses (KpProbe *self, guint slot);

/* Has the ticks of the thread @tid come with a KpPacketSight, or with NULL no longer. */
gboolean kp_probe_set_mover (KpProbe *self, guint32 tid, const KpMover *mover);

/* Makes @object, which is open but not yet loaded, use this probe's maps for those that the
 * headers in bpf/ declare. Programs that a tick can interrupt need scratch space of their own.
 * Any thread may call it. */
gboolean kp_probe_share_maps (const KpProbe *self, struct bpf_object *object,
                              gboolean with_scratch);
