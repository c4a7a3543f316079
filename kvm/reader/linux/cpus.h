/* Reads a kernel's per-CPU variables, within a glance. */
#pragma once

#include "kvm/reader/x86/glance.h"

/* Returns: where the variable at @gva lies for one of the layout's block.n_cpus. */
static inline guint64
kp_cpus_locate (KpGlance *glance, const KpGuestLayout *layout, guint cpu, guint64 gva)
{
  return kp_glance_u64 (glance, layout->block.cpu_bases_gva + cpu * sizeof gva) + gva;
}

/* @size: 4 or 8. A CPU's share may be negative, so the sum holds only in as many bytes. */
static inline guint64
kp_cpus_sum (KpGlance *glance, const KpGuestLayout *layout, guint64 gva, gsize size)
{
  guint64 sum = 0;

  for (guint cpu = 0; cpu < layout->block.n_cpus; cpu++)
    kp_glance_want (glance, kp_cpus_locate (glance, layout, cpu, gva), size);
  for (guint cpu = 0; cpu < layout->block.n_cpus; cpu++)
    sum += size == sizeof sum ? kp_glance_u64 (glance, kp_cpus_locate (glance, layout, cpu, gva))
                              : kp_glance_u32 (glance, kp_cpus_locate (glance, layout, cpu, gva));
  return sum;
}
