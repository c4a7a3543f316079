#include "host/qemu/cpus.h"

#include <sys/sysinfo.h>

#include "host/qemu/kernel-file.h"

/* @name: a file with a list such as "0-3,8". A container may hide it. */
static KpCpus *
list (const char *name)
{
  g_autofree char *text = kp_kernel_file_read ("/sys/devices/system/cpu", name);
  KpCpus *self = g_array_new (FALSE, FALSE, sizeof (int));

  if (text == NULL)
    text = g_strdup_printf ("0-%d", get_nprocs () - 1);
  for (char *next = text; g_ascii_isdigit (*next); next += *next == ',') {
    const int first = (int) g_ascii_strtoll (next, &next, 10);
    const int last = *next == '-' ? (int) g_ascii_strtoll (next + 1, &next, 10) : first;

    for (int cpu = first; cpu <= last; cpu++)
      g_array_append_val (self, cpu);
  }
  return self;
}

KpCpus *
kp_cpus_list_present (void)
{
  return list ("present");
}

KpCpus *
kp_cpus_list_online (void)
{
  return list ("online");
}

void
kp_cpus_free (KpCpus *self)
{
  g_array_unref (self);
}

static int
compare_cpus (const void *left, const void *right)
{
  return *(const int *) left - *(const int *) right;
}

gboolean
kp_cpus_contain (const KpCpus *self, int cpu)
{
  return bsearch (&cpu, self->data, self->len, sizeof cpu, compare_cpus) != NULL;
}

KpCpus *
kp_cpus_subtract (const KpCpus *self, const KpCpus *other)
{
  KpCpus *rest = g_array_new (FALSE, FALSE, sizeof (int));

  for (guint i = 0; i < self->len; i++)
    if (!kp_cpus_contain (other, g_array_index (self, int, i)))
      g_array_append_val (rest, g_array_index (self, int, i));
  return rest;
}
