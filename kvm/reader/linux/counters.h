/* The counters that a guest's kernel keeps of the whole system, as its /proc would show them. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/reader/x86/glance.h"
#include "kvm/wire/survey.h"

typedef struct _KpCounters KpCounters;

/* @kernel must have types. The arguments must outlive it. */
KpCounters *kp_counters_new (const KpKernel *kernel, KpGlance *glance);
void kp_counters_free (KpCounters *self);

/* Within the current glance. A counter's first reading has no gain. */
void kp_counters_read (KpCounters *self, KpGuestCountersRow *row);

/* Returns: a bit for each that the kernel keeps, but in a way that isn't known here. */
guint64 kp_counters_get_unknown (const KpCounters *self);
