/* A guest's processes: what each is, and what it has mapped. The mappings come from BPF's censuses,
 * and where those fall short, from the process itself if it is still as it was. */
#pragma once

#include "kvm/reader/linux/snapshot.h"
#include "kvm/reader/linux/view.h"
#include "kvm/reader/program/walk.h"

typedef struct _KpProcesses KpProcesses;

/* @view: (transfer full) */
KpProcesses *kp_processes_new (KpKernelView *view);
void kp_processes_free (KpProcesses *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProcesses, kp_processes_free)

/* Turns to the process of @snapshot, which must have one, and takes in its census. That reads
 * nothing from the guest. The others are about that process, and their results last until the next
 * turn. */
void kp_processes_turn_to (KpProcesses *self, const KpSnapshot *snapshot);

/* Reads those of its texts that have not been read yet. */
void kp_processes_read_texts (KpProcesses *self, gboolean with_arguments);
KpProcessTexts kp_processes_get_texts (const KpProcesses *self);

KpMapped kp_processes_find_mapped (KpProcesses *self, guint64 gva);
