/* Sets of the host's CPUs. */
#pragma once

#include <glib.h>

/* Of int, in rising order. */
typedef GArray KpCpus;

/* Neither is ever empty. */
KpCpus *kp_cpus_list_present (void);
KpCpus *kp_cpus_list_online (void);

void kp_cpus_free (KpCpus *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCpus, kp_cpus_free)

gboolean kp_cpus_contain (const KpCpus *self, int cpu);
KpCpus *kp_cpus_subtract (const KpCpus *self, const KpCpus *other);
