/* The two maps through which all the BPF programs know the VMs. */
#pragma once

#include "host/collect/bpf-map.h"
#include "host/collect/bpf/vms-abi.h"

typedef struct _KpVmTable KpVmTable;

/* The error is a remedy: a sentence that says how to get BPF. */
KpVmTable *kp_vm_table_new (guint max_vms, GError **error);
void kp_vm_table_free (KpVmTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpVmTable, kp_vm_table_free)

/* Sets such a remedy, for programs that the kernel has refused with errno. Returns: FALSE. */
gboolean kp_bpf_fail (GError **error);

/* Makes @object, which is open but not yet loaded, use these maps. */
gboolean kp_vm_table_share (const KpVmTable *self, struct bpf_object *object);

/* Returns: (transfer none): the very memory that the programs use. */
KpVmState *kp_vm_table_get (const KpVmTable *self, guint slot);

/* Readies @slot for a new VM. */
void kp_vm_table_reset (KpVmTable *self, guint slot);

/* A @slot beyond the table's removes @pid. */
void kp_vm_table_route (KpVmTable *self, pid_t pid, guint slot);
