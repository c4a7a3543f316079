/* Sets of CPUs, and the lists in which Linux and libvirt spell them, such as "0-3,8". */
#pragma once

#include <glib.h>

/* Of int, in rising order. */
typedef GArray KpCpus;

/* @text: (nullable). It is read up to the first thing that doesn't belong in a list. */
KpCpus *kp_cpus_parse (const char *text);
char *kp_cpus_format (const KpCpus *self);

void kp_cpus_free (KpCpus *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCpus, kp_cpus_free)

gboolean kp_cpus_contain (const KpCpus *self, int cpu);

KpCpus *kp_cpus_subtract (const KpCpus *self, const KpCpus *other);
KpCpus *kp_cpus_intersect (const KpCpus *self, const KpCpus *other);

/* Adds @other's CPUs to @self. */
void kp_cpus_add (KpCpus *self, const KpCpus *other);
