/* Tells BPF which of a VM's threads move the packets of which rings. */
#pragma once

#include "host/collect/nic-roster.h"

typedef struct _KpMovers KpMovers;

/* @probe must outlive it. @main_tid: QEMU's main loop. */
KpMovers *kp_movers_new (KpProbe *probe, guint32 main_tid);
void kp_movers_free (KpMovers *self);

/* @numbers: as kp_nic_roster_match() gives them. */
void kp_movers_update (KpMovers *self, const KpNicRoster *roster, const KpNetReading *reading,
                       const guint *numbers);
