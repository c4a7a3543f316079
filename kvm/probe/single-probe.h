/* Loads the BPF programs, and asks them what only KVM knows about one VM.
 * Threads may share a probe. The kernel unloads everything when the process ends. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "kvm/wire/abi.h"
#include "src/arch/exit-reasons.h"

struct bpf_object;

typedef struct _KpProbe KpProbe;

typedef struct {
  gboolean is_opaque;     /* Read nothing of the guest's but its exits. */
  gboolean always_search; /* Copy what the search for RSP needs, even where RSP is known. */
} KpProbeOptions;

/* Turns libbpf's warnings into debug messages, which G_MESSAGES_DEBUG=all shows. */
void kp_bpf_quieten (void);

/* Returns: (nullable): a clause, if the kernel or its KVM module has none. */
const char *kp_bpf_explain_missing_btf (void);

/* Whether the kernel is of a kind that the programs are written for. If it still refuses one, the
 * fault is kvmprof's, and the remedy is KP_REPORT_BPF. */
gboolean kp_bpf_is_expected_to_load (void);

#define KP_REPORT_BPF "Report that, with 'uname -r' and what G_MESSAGES_DEBUG=all prints."

/* The sampler does nothing until kp_probe_bind() has succeeded.
 * Errors are clauses: KP_ERROR_PERMISSION, or KP_ERROR_UNSUPPORTED if the host lacks something. */
KpProbe *kp_probe_new (pid_t pid, const KpProbeOptions *options, GError **error);
void kp_probe_free (KpProbe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProbe, kp_probe_free)

/* Whether @pid is seen to have no KVM virtual machine, as a QEMU that uses TCG never has. */
gboolean kp_process_lacks_vm (pid_t pid);

/* Finds the process's VM. Fails with KP_ERROR_NOT_FOUND if it has none yet. */
gboolean kp_probe_bind (KpProbe *self, GError **error);

KpIsa kp_probe_get_isa (const KpProbe *self);

/* Returns: (transfer none): a perf event program, for any event that fires on a vCPU's thread. */
int kp_probe_get_sampler (const KpProbe *self);
gboolean kp_probe_set_output (KpProbe *self, int cpu, int event_fd, GError **error);

/* Makes @object, which is open but not yet loaded, use this probe's maps for those that the
 * headers in this folder declare. Programs that a tick can interrupt need scratch space of their
 * own. */
gboolean kp_probe_share_maps (const KpProbe *self, struct bpf_object *object,
                              gboolean with_scratch);

/* Returns: the marks of the boot that is running, or zeros. */
KpBootMarks kp_probe_read_marks (KpProbe *self);

/* Finds the memory slot that holds @gpa, or else the next one above it. */
gboolean kp_probe_find_slot (KpProbe *self, guint64 gpa, KpSlot *slot);

void kp_probe_set_layout (KpProbe *self, const KpGuestLayout *layout);
