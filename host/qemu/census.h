/* Finds the host's QEMUs as they appear, at little cost however many other processes there are. */
#pragma once

#include "host/qemu/vm.h"

typedef struct _KpCensus KpCensus;

/* If it @awaits_set_up, a QEMU counts only once it has opened its disks and made its vCPUs. */
KpCensus *kp_census_new (gboolean awaits_set_up);
KpCensus *kp_census_ref (KpCensus *self);
void kp_census_unref (KpCensus *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCensus, kp_census_unref)

/* Returns: (transfer full): a KpVm for each QEMU that no earlier round has returned. */
GPtrArray *kp_census_take_round (KpCensus *self);

/* Whether a QEMU that was there at the first round has yet to be set up. None takes over 10 s. */
gboolean kp_census_has_latecomers (const KpCensus *self);
