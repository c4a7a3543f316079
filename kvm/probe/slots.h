/* The part of a KpProbe that serves one VM, in its slot. Any thread may call these. */
#pragma once

#include "kvm/probe/probe.h"

typedef enum {
  KP_QUERY_VM,   /* From a VM's descriptor, its kernel objects. */
  KP_QUERY_VCPU, /* From a vCPU's descriptor, its boot marks. */
  KP_QUERY_SLOT, /* From a guest-physical address, its memory slot. */
} KpQueryKind;

/* kp_probe_free() drops it. */
KpProbe *kp_probe_ref (KpProbe *self);

/* Sets errno on failure, as does the next. */
gboolean kp_probe_query (KpProbe *self, KpQueryKind kind, KpQuery *query);

/* From now on the programs take snapshots of @vm. */
gboolean kp_probe_add_vm (KpProbe *self, const KpProbedVm *vm);

/* Leaves its slot as good as new, whether or not it was added. */
void kp_probe_remove_vm (KpProbe *self, const KpProbedVm *vm);

void kp_probe_set_layout (KpProbe *self, const KpProbedVm *vm, const KpGuestLayout *layout);
