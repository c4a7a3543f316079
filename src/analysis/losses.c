#include "src/analysis/losses.h"

#include "src/analysis/hotspots.h"
#include "src/analysis/identities.h"
#include "src/base/compare.h"
#include "src/base/figure.h"
#include "src/profile/cut-reason.h"
#include "src/profile/facts.h"

static const char *
explain (const char *label)
{
  if (g_str_equal (label, "guest-names"))
    return "because the guest passed the limit on new names; they count under a cut stack";
  if (g_str_equal (label, "guest-stacks") || g_str_equal (label, "host-stacks"))
    return "because they were not unwound in time; they count under a cut stack";
  if (g_str_equal (label, "guest-timers"))
    return "because buffers filled up; some samples of guest programs then have no callers";
  if (g_str_has_prefix (label, "host-wide-"))
    return "because buffers that all VMs share filled up; some may be another VM's";
  if (g_str_equal (label, "io") || g_str_equal (label, "exits") || g_str_equal (label, "waits") ||
      g_str_equal (label, "switches"))
    return "because a table in the kernel was full";
  return "because buffers filled up; lower -F";
}

/* CPU samples lead, since every share rests on them. */
static int
compare_losses (gconstpointer left, gconstpointer right)
{
  const KpTallyTotal *one = *(KpTallyTotal *const *) left, *other = *(KpTallyTotal *const *) right;
  const int order = g_str_equal (other->key.label, "cpu") - g_str_equal (one->key.label, "cpu");

  return order != 0 ? order : kp_compare_falling (one->total.count, other->total.count);
}

char *
kp_losses_count (const KpSelection *selection)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_LOST);
  g_autoptr (GPtrArray) causes = g_ptr_array_new ();
  GString *lost = g_string_new (NULL);

  g_ptr_array_sort (totals, compare_losses);
  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];
    gpointer cause = (gpointer) explain (total->key.label);

    if (total->total.count > 0 && !g_ptr_array_find (causes, cause, NULL))
      g_ptr_array_add (causes, cause);
  }
  for (guint i = 0; i < causes->len; i++) {
    g_string_append (lost, i > 0 ? ". Also " : "");
    for (guint j = 0; j < totals->len; j++) {
      const KpTallyTotal *total = totals->pdata[j];

      if (total->total.count > 0 && explain (total->key.label) == causes->pdata[i])
        g_string_append_printf (lost, "%s %s, ", kp_figure_count (total->total.count).text,
                                total->key.label);
    }
    g_string_append (lost, causes->pdata[i]);
  }
  return g_string_free (lost, lost->len == 0);
}

char *
kp_losses_check_sums (const KpSelection *selection)
{
  g_auto (GStrv) broken = kp_identities_check (selection);

  if (broken[0] == NULL)
    return NULL;
  if (broken[1] == NULL)
    return g_strdup_printf ("Figures don't add up. %s", broken[0]);
  return g_strdup_printf ("Figures don't add up, in %u ways. %s", g_strv_length (broken),
                          broken[0]);
}

static gboolean
is_a_loss (const char *gap_id)
{
  static const char *const others[] = {
    KP_GAP_PERMISSION, "brief-threads", "build-ids",     "debuginfod",   "guest-backlog",
    "guest-reader",    "host-cpus",     "host-unwinder", "mixed-events", NULL
  };

  return g_str_has_prefix (gap_id, "file-") || g_str_has_suffix (gap_id, "-mismatch") ||
         g_str_has_suffix (gap_id, "-unchecked") || g_str_has_suffix (gap_id, "-excluded") ||
         g_strv_contains (others, gap_id);
}

/* A gap tells of a whole guest or host that was left out, but not of one of the host's layers. */
static void
describe_excluded_layer (const KpProfile *profile, GStrvBuilder *sentences)
{
  const gboolean lacks_kernel = kp_profile_excludes_layer (profile, KP_LAYER_HOST_KERNEL);

  if (lacks_kernel != kp_profile_excludes_layer (profile, KP_LAYER_HOST_USER) &&
      !kp_profile_has_gap (profile, KP_GAP_PERMISSION))
    g_strv_builder_add (sentences,
                        lacks_kernel ? "The kernel was not sampled" : "User code was not sampled");
}

GStrv
kp_losses_describe (const KpSelection *selection)
{
  const GArray *gaps = kp_profile_get_gaps (kp_selection_get_profile (selection));
  g_autoptr (GStrvBuilder) sentences = g_strv_builder_new ();
  g_autofree char *lost = kp_losses_count (selection);
  g_autofree char *sentence = g_strconcat ("Lost samples: ", lost, NULL);
  g_autofree char *sums = kp_losses_check_sums (selection);

  if (lost != NULL)
    g_strv_builder_add (sentences, sentence);
  describe_excluded_layer (kp_selection_get_profile (selection), sentences);
  for (guint i = 0; i < gaps->len; i++)
    if (is_a_loss (g_array_index (gaps, KpGap, i).id))
      g_strv_builder_add (sentences, g_array_index (gaps, KpGap, i).summary);
  if (sums != NULL)
    g_strv_builder_add (sentences, sums);
  return g_strv_builder_end (sentences);
}

static guint64
count_lost_ticks (const KpSelection *selection)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_LOST);
  guint64 n_lost = 0;

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = g_ptr_array_index (totals, i);

    if (g_str_equal (total->key.label, "cpu") || g_str_equal (total->key.label, "perf"))
      n_lost += total->total.count;
  }
  return n_lost;
}

static guint64
sum_damaged_ns (const KpSelection *selection, KpEventKind view)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  guint64 damaged_ns = 0;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);

    /* In the CPU view, a stack that has its leaf still tells whose time it was. */
    if (depth > 0 && (depth == 1 || !kp_event_kind_is_tick (view)) &&
        path[0]->frame->kind == KP_FRAME_CUT &&
        g_strcmp0 (path[0]->frame->name, kp_stack_end_id (KP_STACK_DAMAGED)) == 0)
      damaged_ns += total->weight_ns;
  }
  return damaged_ns;
}

KpShortfall
kp_losses_measure (const KpSelection *selection, KpEventKind view)
{
  const guint64 n_lost = kp_event_kind_is_tick (view) ? count_lost_ticks (selection) : 0;
  /* A lost sample may have been any thread's. */
  g_autoptr (KpSelection) all = n_lost > 0 ? kp_selection_new_widened (selection) : NULL;
  const KpAmount kept = all != NULL ? kp_hotspots_overall (all, KP_EVENT_CPU).all : (KpAmount){ 0 };
  const double lost_for_each = (double) n_lost / (double) MAX (kept.count, 1);

  return (KpShortfall){ 1 + lost_for_each, lost_for_each * (double) kept.weight_ns +
                                               (double) sum_damaged_ns (selection, view) };
}
