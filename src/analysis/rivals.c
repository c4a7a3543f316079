#include "src/analysis/rivals.h"

#include "src/base/compare.h"
#include "src/profile/facts.h"

static KpRival
identify (const KpProfile *profile, const KpTallyKey *key)
{
  const char *own_pid = kp_profile_get_fact (profile, KP_FACT_PID);
  const char *neighbour = kp_profile_get_neighbour (profile, key->code);

  if (kp_rival_is_profiler (key->label))
    return (KpRival){ KP_PARTY_PROFILER, "kvmprof itself" };
  if (key->code == 0)
    return (KpRival){ KP_PARTY_OTHERS, "many small tasks" };
  if (own_pid != NULL && key->code == g_ascii_strtoull (own_pid, NULL, 10))
    return (KpRival){ KP_PARTY_OWN, "this VM's other threads" };
  return (KpRival){ KP_PARTY_OTHERS, neighbour != NULL ? neighbour : key->label,
                    neighbour != NULL };
}

static int
compare_rivals (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpRival *) left)->time_ns, ((const KpRival *) right)->time_ns);
}

GArray *
kp_rivals_measure (const KpSelection *selection)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_RIVAL);
  g_autoptr (GHashTable) rows = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  GArray *rivals = g_array_new (FALSE, FALSE, sizeof (KpRival));

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];
    const KpRival rival = identify (kp_selection_get_profile (selection), &total->key);
    g_autofree char *key = g_strdup_printf ("%d %d %s", rival.party, rival.is_vm, rival.name);
    gpointer row;

    if (!g_hash_table_lookup_extended (rows, key, NULL, &row)) {
      row = GUINT_TO_POINTER (rivals->len);
      g_hash_table_insert (rows, g_steal_pointer (&key), row);
      g_array_append_val (rivals, rival);
    }
    g_array_index (rivals, KpRival, GPOINTER_TO_UINT (row)).time_ns += total->total.sum;
  }
  g_array_sort (rivals, compare_rivals);
  return rivals;
}
