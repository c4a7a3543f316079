#include "src/analysis/exits.h"

#include <string.h>

#include "src/base/compare.h"
#include "src/profile/facts.h"

static void
reason_free (gpointer data)
{
  KpExitReason *reason = data;

  g_ptr_array_unref (reason->vcpus);
  g_array_unref (reason->places);
  g_free (reason);
}

static KpExitReason *
get_reason (GPtrArray *reasons, GHashTable *by_name, const char *name, guint64 code)
{
  KpExitReason *reason = g_hash_table_lookup (by_name, name);

  if (reason == NULL) {
    reason = g_new (KpExitReason, 1);
    *reason = (KpExitReason){ name, code, .vcpus = g_ptr_array_new_with_free_func (g_free),
                              .places = g_array_new (FALSE, FALSE, sizeof (KpExitPlace)) };
    g_ptr_array_add (reasons, reason);
    g_hash_table_insert (by_name, (gpointer) name, reason);
  }
  return reason;
}

static void
add_vcpus (const KpSelection *selection, GPtrArray *reasons, GHashTable *by_name)
{
  g_autoptr (GPtrArray) tallies = kp_selection_sum_tallies (selection, KP_TALLY_EXIT);

  for (guint i = 0; i < tallies->len; i++) {
    const KpTallyTotal *tally = g_ptr_array_index (tallies, i);
    KpExitReason *reason;

    if (tally->thread == NULL)
      continue;
    reason = get_reason (reasons, by_name, tally->key.label, tally->key.code);
    kp_histogram_merge (&reason->latency, &tally->total);
    g_ptr_array_add (reason->vcpus, g_memdup2 (tally, sizeof *tally));
  }
}

typedef struct {
  const KpSelection *selection;
  GPtrArray *reasons;
  GHashTable *by_name;
} Exits;

KpExitPlace
kp_exit_place_find (const KpSelection *selection, const KpTallyKey *key)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth =
      kp_functions_unfold (kp_selection_get_functions (selection), key->stack, path);

  return (KpExitPlace){ g_str_equal (key->name, KP_TALLY_EXIT_SITE)
                            ? NULL
                            : key->name + strlen (KP_TALLY_EXIT_PLACES),
                        key->code, depth > 0 ? path[depth - 1] : NULL };
}

static void
add_place (gpointer data, const KpTally *tally, const KpThread *thread)
{
  const Exits *exits = data;
  KpExitPlace place = kp_exit_place_find (exits->selection, &tally->key);

  place.count = tally->count;
  place.time_ns = tally->sum;
  g_array_append_val (get_reason (exits->reasons, exits->by_name, tally->key.label, 0)->places,
                      place);
}

static void
add_no_place (gpointer data, gpointer unused)
{
  const KpExitReason *reason = data;
  const KpExitPlace place = { .count = reason->latency.count, .time_ns = reason->latency.sum };

  g_array_append_val (reason->places, place);
}

gboolean
kp_exits_have_places (const KpSelection *selection)
{
  return kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_SUMS) != NULL ||
         (kp_selection_has_all_threads (selection) && kp_selection_has_all_time (selection));
}

const KpExitPlace *
kp_exit_reason_find_commonest (const KpExitReason *self)
{
  for (guint i = 0; i < self->places->len; i++) {
    const KpExitPlace *place = &g_array_index (self->places, KpExitPlace, i);

    if (place->access != NULL || place->function != NULL)
      return place;
  }
  return NULL;
}

static int
compare_identities (gconstpointer left, gconstpointer right)
{
  const KpExitPlace *a = left;
  const KpExitPlace *b = right;

  if (a->address != b->address)
    return kp_compare_falling (b->address, a->address);
  if (a->function != b->function)
    return g_strcmp0 (a->function != NULL ? a->function->label : NULL,
                      b->function != NULL ? b->function->label : NULL);
  return g_strcmp0 (a->access, b->access);
}

static int
compare_counts (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpExitPlace *) left)->count,
                             ((const KpExitPlace *) right)->count);
}

/* One function may exit at several instructions. */
static void
merge_places (gpointer reason, gpointer unused)
{
  GArray *places = ((KpExitReason *) reason)->places;
  KpExitPlace *all = (KpExitPlace *) places->data;
  guint n_kept = 0;

  g_array_sort (places, compare_identities);
  for (guint i = 0; i < places->len; i++) {
    if (n_kept > 0 && compare_identities (&all[n_kept - 1], &all[i]) == 0) {
      all[n_kept - 1].count += all[i].count;
      all[n_kept - 1].time_ns += all[i].time_ns;
    } else {
      all[n_kept++] = all[i];
    }
  }
  g_array_sort (g_array_set_size (places, n_kept), compare_counts);
}

static int
compare_reasons (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpExitReason *const *) left)->latency.sum,
                             (*(KpExitReason *const *) right)->latency.sum);
}

GPtrArray *
kp_exits_measure (const KpSelection *selection)
{
  g_autoptr (GHashTable) by_name = g_hash_table_new (g_str_hash, g_str_equal);
  GPtrArray *reasons;

  if (kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_EXITS) == NULL ||
      kp_selection_get_process (selection) != NULL)
    return NULL;
  reasons = g_ptr_array_new_with_free_func (reason_free);
  add_vcpus (selection, reasons, by_name);
  if (kp_exits_have_places (selection))
    kp_selection_for_each_tally (selection, KP_TALLY_EXIT_PLACES, add_place,
                                 &(Exits){ selection, reasons, by_name });
  else
    g_ptr_array_foreach (reasons, add_no_place, NULL);
  g_ptr_array_foreach (reasons, merge_places, NULL);
  g_ptr_array_sort (reasons, compare_reasons);
  return reasons;
}
