#include "src/analysis/findings/case.h"

#include "src/analysis/findings/stall-case.h"
#include "src/profile/facts.h"
#include "src/profile/other-guests.h"

#define MOST_EXIT_PER_SAMPLED 4

void
kp_case_init (KpCase *self, KpFindings *findings)
{
  const KpSelection *selection = findings->selection;

  *self = (KpCase){
    .findings = findings,
    .selection = selection,
    .profile = kp_selection_get_profile (selection),
    .duration_ns = kp_selection_get_measured_ns (selection),
    .budgets = kp_budgets_measure (selection, TRUE),
    .vcpus = findings->harm.vcpus,
    .disks = findings->disks,
    .nics = kp_nics_measure (selection),
    .exits = kp_exits_measure (selection),
    .highest_rank_ns = kp_selection_get_measured_ns (selection),
    .guest = kp_guest_counters_measure (selection),
    .guest_waits = kp_guest_waits_measure (selection, TRUE),
    .sampled_ns = kp_selection_get_surveyed (selection, KP_SURVEYED_TASKS).time_ns,
    .matches = g_ptr_array_new_with_free_func ((GDestroyNotify) g_ptr_array_unref),
  };
  self->disk_times = kp_disk_times_measure (selection, self->disks);
  self->is_disk_explained = g_new0 (gboolean, self->disks->len);
  self->works = kp_thread_works_measure (selection);
  if (self->exits == NULL)
    self->exits = g_ptr_array_new ();
  self->explained_ns = g_new0 (guint64, self->exits->len);
  self->is_stall_explained = g_new0 (gboolean, findings->stalls->len);
}

void
kp_case_clear (KpCase *self)
{
  g_clear_pointer (&self->budgets, g_array_unref);
  g_clear_pointer (&self->is_stall_explained, g_free);
  g_clear_pointer (&self->disk_times, g_array_unref);
  g_clear_pointer (&self->is_disk_explained, g_free);
  g_clear_pointer (&self->nics, g_array_unref);
  g_clear_pointer (&self->works, g_array_unref);
  g_clear_pointer (&self->exits, g_ptr_array_unref);
  g_clear_pointer (&self->explained_ns, g_free);
  g_clear_pointer (&self->matches, g_ptr_array_unref);
  kp_guest_counters_clear (&self->guest);
  g_clear_pointer (&self->guest_waits, g_array_unref);
}

const char *
kp_case_get_fact (const KpCase *self, const char *key)
{
  const char *value = kp_profile_get_fact (self->profile, key);

  return value != NULL ? value : "";
}

guint64
kp_case_get_number (const KpCase *self, const char *key)
{
  return g_ascii_strtoull (kp_case_get_fact (self, key), NULL, 10);
}

gboolean
kp_case_is_emulated (const KpCase *self)
{
  return g_str_has_prefix (kp_case_get_fact (self, KP_FACT_ACCELERATOR), KP_ACCELERATOR_TCG) ||
         kp_profile_has_gap (self->profile, "guest-tcg");
}

gboolean
kp_case_hides_idling (const KpCase *self)
{
  const char *symbols = kp_profile_get_fact (self->profile, KP_FACT_GUEST_SYMBOLS);

  return g_str_equal (kp_case_get_fact (self, KP_FACT_CPU_PM), "on") &&
         !g_str_equal (kp_case_get_fact (self, KP_FACT_GUEST_HALTS), KP_HALTS_SEEN) &&
         (symbols == NULL || g_str_equal (symbols, "none") ||
          g_str_equal (symbols, KP_SYMBOLS_FROM_PE));
}

void
kp_case_explain_part (KpCase *self, KpBudgetPart part, guint64 time_ns)
{
  self->explained_parts_ns[part] += MIN (time_ns, kp_case_get_unexplained_ns (self, part));
}

guint64
kp_case_get_unexplained_ns (const KpCase *self, KpBudgetPart part)
{
  guint64 left_ns = self->findings->harm.exit_ns;

  if (part != KP_PART_KVM)
    return kp_excess (part == KP_PART_BLOCKED ? self->findings->harm.blocked_ns
                                              : self->vcpus.parts_ns[part],
                      self->explained_parts_ns[part]);
  for (guint i = 0; i < self->exits->len; i++)
    left_ns = kp_excess (left_ns, MIN (self->explained_ns[i],
                                       ((KpExitReason *) self->exits->pdata[i])->latency.sum));
  return left_ns;
}

guint64
kp_case_weigh_vcpu_time (const KpCase *self, guint64 lost_ns)
{
  const guint64 *parts_ns = self->vcpus.parts_ns;
  const double wanted_ns = (double) self->vcpus.wall_ns - (double) parts_ns[KP_PART_IDLE] -
                           (double) parts_ns[KP_PART_POLLING];

  if (wanted_ns <= (double) self->duration_ns)
    return lost_ns;
  return (guint64) ((double) lost_ns * ((double) self->duration_ns / wanted_ns));
}

KpFigure
kp_case_share_vcpu_time (const KpCase *self, guint64 time_ns)
{
  const GPtrArray *threads = kp_selection_get_threads (self->selection);
  KpBudget vcpus = self->vcpus;

  /* Without a budget, each is taken to have been there throughout. */
  for (guint i = 0; i < threads->len && self->vcpus.wall_ns == 0; i++)
    if (((const KpThread *) threads->pdata[i])->role == KP_ROLE_VCPU)
      vcpus.wall_ns += self->duration_ns;
  return kp_budget_share (&vcpus, time_ns);
}

gboolean
kp_case_reaches (const KpCase *self, guint64 cost_ns, guint percent)
{
  return cost_ns >= self->duration_ns / 100 * percent;
}

const KpBudget *
kp_case_find_victim (const KpCase *self, KpBudgetPart part, guint64 *cost_ns)
{
  const KpBudget *victim = NULL;

  for (guint i = 0; i < self->budgets->len; i++) {
    const KpBudget *budget = &g_array_index (self->budgets, KpBudget, i);
    /* Workers queue side by side, and a request waits for only one of them. */
    const guint64 lost_ns = budget->parts_ns[part] / MAX (1, budget->wall_ns / self->duration_ns);

    if (kp_thread_serves_guest (budget->thread) && (victim == NULL || lost_ns > *cost_ns)) {
      victim = budget;
      *cost_ns = lost_ns;
    }
  }
  return victim;
}

static void
match_reason (const KpExitReason *reason, KpPlaceTest test, gconstpointer data, KpExitMatch *match)
{
  for (guint i = 0; i < reason->places->len; i++) {
    const KpExitPlace *place = &g_array_index (reason->places, KpExitPlace, i);

    if (!test (place, data))
      continue;
    match->count += place->count;
    match->time_ns += place->time_ns;
    if (match->costliest == NULL || place->time_ns > match->costliest->time_ns)
      match->costliest = place;
  }
}

KpExitMatch
kp_case_match_exits (const KpCase *self, KpPlaceTest test, gconstpointer data)
{
  KpExitMatch match = { .test = test, .data = data };

  for (guint i = 0; i < self->exits->len; i++)
    match_reason (g_ptr_array_index (self->exits, i), test, data, &match);
  return match;
}

void
kp_case_explain_exits (KpCase *self, KpPlaceTest test, gconstpointer data)
{
  for (guint i = 0; i < self->exits->len; i++) {
    KpExitMatch match = { 0 };

    match_reason (g_ptr_array_index (self->exits, i), test, data, &match);
    self->explained_ns[i] += match.time_ns;
  }
}

KpExitMatch
kp_case_match_reasons (const KpCase *self, const char *const *reasons)
{
  KpExitMatch match = { 0 };

  for (guint i = 0; i < self->exits->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (self->exits, i);

    if (reasons == NULL || g_strv_contains (reasons, reason->reason)) {
      match.count += reason->latency.count;
      match.time_ns += reason->latency.sum;
    }
  }
  return match;
}

void
kp_case_explain_reasons (KpCase *self, const char *const *reasons)
{
  for (guint i = 0; i < self->exits->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (self->exits, i);

    if (reasons == NULL || g_strv_contains (reasons, reason->reason))
      self->explained_ns[i] = reason->latency.sum;
  }
}

static gboolean
is_access (const KpExitPlace *place, gconstpointer unused)
{
  return place->access != NULL;
}

static guint64
measure_ram_faults (const KpExitReason *reason)
{
  KpExitMatch mmio = { 0 };

  if (!g_str_equal (reason->reason, "NPF") && !g_str_equal (reason->reason, "EPT_VIOLATION"))
    return 0;
  match_reason (reason, is_access, NULL, &mmio);
  return kp_excess (reason->latency.sum, mmio.time_ns);
}

/* The exits' own time has all the work around each fault, but only samples tell it from MMIO's
 * where places are missing. */
KpMatch
kp_case_match_page_faults (const KpCase *self)
{
  static const char *const signs[] = { KP_SIGNS_OF_RAM_FAULTS, NULL };
  KpMatch match = kp_case_match_wall_time (self, KP_VCPUS, signs);
  const guint64 sampled_ns = kp_case_match (self, KP_EVENT_CPU, KP_VCPUS, signs).weight_ns;
  guint64 exit_ns = 0;

  for (guint i = 0; i < self->exits->len; i++)
    exit_ns += measure_ram_faults (self->exits->pdata[i]);
  match.weight_ns += kp_excess (MIN (exit_ns, MOST_EXIT_PER_SAMPLED * sampled_ns), sampled_ns);
  return match;
}

void
kp_case_explain_page_faults (KpCase *self)
{
  static const char *const signs[] = { KP_SIGNS_OF_RAM_FAULTS, "*mem_cgroup_handle_over_high_[k]",
                                       NULL };
  const guint64 stalled_ns = kp_case_explain_stalls (self, KP_CAUSE_PAGE_FAULT).time_ns;

  self->are_page_faults_explained = TRUE;
  kp_case_explain_part (
      self, KP_PART_BLOCKED,
      kp_excess (kp_case_match (self, KP_EVENT_WAIT, KP_VCPUS, signs).weight_ns, stalled_ns));
  for (guint i = 0; i < self->exits->len; i++)
    self->explained_ns[i] = MAX (self->explained_ns[i], measure_ram_faults (self->exits->pdata[i]));
}

/* A sample has its exit's reason and the guest's stack, but not the port or address. So the guest's
 * functions tell these exits from others with the same reason, where they are known. */
KpMatch
kp_case_match_exit_stacks (const KpCase *self, const KpExitMatch *exits)
{
  g_autoptr (GHashTable) markers = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GHashTable) functions = g_hash_table_new (g_str_hash, g_str_equal);
  g_autofree const char **marker_signs = NULL;
  g_autofree const char **function_signs = NULL;
  KpMatch by_reason;

  for (guint i = 0; i < self->exits->len; i++) {
    const KpExitReason *reason = self->exits->pdata[i];

    for (guint j = 0; j < reason->places->len; j++) {
      const KpExitPlace *place = &g_array_index (reason->places, KpExitPlace, j);

      if (!exits->test (place, exits->data))
        continue;
      g_hash_table_add (markers, g_strdup_printf ("[exit: %s]", reason->reason));
      if (place->function != NULL)
        g_hash_table_add (functions, (gpointer) place->function->label);
    }
  }
  marker_signs = (const char **) g_hash_table_get_keys_as_array (markers, NULL);
  function_signs = (const char **) g_hash_table_get_keys_as_array (functions, NULL);
  by_reason = kp_case_match (self, KP_EVENT_CPU, KP_VCPUS, marker_signs);
  return kp_match_choose (kp_case_narrow_match (self, by_reason, function_signs), by_reason,
                          MIN (exits->time_ns, by_reason.weight_ns));
}

KpMatch
kp_case_match_reason_stacks (const KpCase *self, const char *pattern)
{
  g_autofree char *marker = g_strdup_printf ("[exit: %s]", pattern);

  return kp_case_match (self, KP_EVENT_CPU, KP_VCPUS, (const char *[]){ marker, NULL });
}
