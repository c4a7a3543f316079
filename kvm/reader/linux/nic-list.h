/* The network interfaces that a guest's kernel has found on its buses, and what it counts of them.
 * Those that it has moved into a container are not seen. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/reader/x86/glance.h"
#include "kvm/wire/net-reading.h"

typedef struct _KpNicList KpNicList;

/* @kernel and @glance must outlive it. Returns: (nullable): NULL if its types aren't known. */
KpNicList *kp_nic_list_new (const KpMachine *machine, const KpKernel *kernel, KpGlance *glance);
void kp_nic_list_free (KpNicList *self);

/* Begins a glance, and fills in all but the full sockets. Serials hold only within this boot. */
void kp_nic_list_read (KpNicList *self, KpNetReading *reading);
