#include "src/base/cpu-set.h"

#include <stdlib.h>

#define MAX_CPUS 8192 /* Linux's own limit. */

KpCpus *
kp_cpus_parse (const char *text)
{
  KpCpus *self = g_array_new (FALSE, FALSE, sizeof (int));
  int cpu = 0;

  for (char *next = (char *) text; next != NULL && g_ascii_isdigit (*next); next += *next == ',') {
    const guint64 first = g_ascii_strtoull (next, &next, 10);
    const guint64 last = *next == '-' ? g_ascii_strtoull (next + 1, &next, 10) : first;

    for (cpu = MAX (cpu, (int) MIN (first, MAX_CPUS)); cpu < MAX_CPUS && (guint64) cpu <= last;
         cpu++)
      g_array_append_val (self, cpu);
  }
  return self;
}

char *
kp_cpus_format (const KpCpus *self)
{
  const int *cpus = (const int *) self->data;
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < self->len; i++) {
    if (i == 0 || cpus[i - 1] + 1 != cpus[i])
      g_string_append_printf (text, "%s%d", i > 0 ? "," : "", cpus[i]);
    else if (i + 1 == self->len || cpus[i] + 1 != cpus[i + 1])
      g_string_append_printf (text, "-%d", cpus[i]);
  }
  return g_string_free (text, FALSE);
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
  return self->len > 0 && bsearch (&cpu, self->data, self->len, sizeof cpu, compare_cpus) != NULL;
}

static KpCpus *
choose (const KpCpus *self, const KpCpus *other, gboolean are_in_other)
{
  KpCpus *chosen = g_array_new (FALSE, FALSE, sizeof (int));

  for (guint i = 0; i < self->len; i++)
    if (kp_cpus_contain (other, g_array_index (self, int, i)) == are_in_other)
      g_array_append_val (chosen, g_array_index (self, int, i));
  return chosen;
}

KpCpus *
kp_cpus_subtract (const KpCpus *self, const KpCpus *other)
{
  return choose (self, other, FALSE);
}

KpCpus *
kp_cpus_intersect (const KpCpus *self, const KpCpus *other)
{
  return choose (self, other, TRUE);
}

void
kp_cpus_add (KpCpus *self, const KpCpus *other)
{
  g_autoptr (KpCpus) missing = kp_cpus_subtract (other, self);

  g_array_append_vals (self, missing->data, missing->len);
  g_array_sort (self, compare_cpus);
}
