/* The BPF programs and maps that look into guests: one set for the whole host. They ignore a VM
 * until a KpGuest has told them of it. The kernel unloads everything when the process ends. */
#pragma once

#include <glib.h>

#include "kvm/wire/abi.h"
#include "src/arch/exit-reasons.h"

struct bpf_object;

typedef struct _KpProbe KpProbe;

/* Turns libbpf's warnings into debug messages, which G_MESSAGES_DEBUG=all shows. */
void kp_bpf_quieten (void);

/* Returns: (nullable): a clause, if the kernel or its KVM module has none. */
const char *kp_bpf_explain_missing_btf (void);

/* Whether the kernel is of a kind that the programs are written for. If it still refuses one, the
 * fault is kvmprof's, and the remedy is KP_REPORT_BPF. */
gboolean kp_bpf_is_expected_to_load (void);

#define KP_REPORT_BPF "Report that, with 'uname -r' and what G_MESSAGES_DEBUG=all prints."

/* Returns: how this host's CPUs run guests. */
KpIsa kp_probe_find_isa (void);

/* Each of @max_vms takes 49 KiB of the kernel's memory, used or not.
 * Errors are clauses: KP_ERROR_PERMISSION, or KP_ERROR_UNSUPPORTED if the host lacks something. */
KpProbe *kp_probe_new (guint max_vms, GError **error);

/* Guests keep it alive for as long as they need it. */
void kp_probe_free (KpProbe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProbe, kp_probe_free)

/* Returns: (transfer none): a perf event program, which keeps every sample. On a vCPU's thread it
 * writes one snapshot to its CPU's output, just ahead of the sample. */
int kp_probe_get_tick_program (const KpProbe *self);

/* @event_fd: a PERF_COUNT_SW_BPF_OUTPUT event that shares @cpu's ring with the samples. */
gboolean kp_probe_set_output (KpProbe *self, int cpu, int event_fd, GError **error);

/* Has the mappings of a VM's processes sent again, since its snapshots so far were dropped. */
void kp_probe_renew_censuses (KpProbe *self, guint slot);

/* Makes @object, which is open but not yet loaded, use this probe's maps for those that the
 * headers in bpf/ declare. Programs that a tick can interrupt need scratch space of their own.
 * Any thread may call it. */
gboolean kp_probe_share_maps (const KpProbe *self, struct bpf_object *object,
                              gboolean with_scratch);
