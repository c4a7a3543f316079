/* Profiles of any length are read in the same memory, and lose nothing by it. */
#include <malloc.h>

#include "src/analysis/budget.h"
#include "src/analysis/exits.h"
#include "src/analysis/hotspots.h"
#include "src/analysis/identities.h"
#include "tests/unit/long-profile.h"
#include "tests/unit/profile-file.h"

static GBytes *
generate (LongProfile shape)
{
  GByteArray *bytes = g_byte_array_new ();

  g_assert_true (long_profile_write (&shape, kp_sink_for_bytes (bytes), NULL));
  return g_byte_array_free_to_bytes (bytes);
}

static char *
render (GBytes *file, KpLoadOptions options, KpFilter filter, KpEventKind view)
{
  g_autoptr (KpProfile) profile = kp_profile_load_part (file, &options, NULL);
  g_autoptr (KpSelection) selection = kp_selection_new (profile, &filter, NULL);
  g_autoptr (GPtrArray) exits = kp_exits_measure (selection);
  g_autoptr (GArray) budgets = kp_budgets_measure (selection, TRUE);
  g_auto (GStrv) broken = kp_identities_check (selection);
  const KpExitReason *reason = exits->pdata[0];
  const KpThreadShare all = kp_hotspots_overall (selection, view);
  g_autofree char *buckets = g_compute_checksum_for_data (
      G_CHECKSUM_SHA256, (const guchar *) &reason->latency, sizeof reason->latency);

  g_assert_cmpstr (broken[0], ==, NULL);
  return g_strdup_printf ("%u %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s",
                          kp_selection_get_stacks (selection, view)->len, all.all.count,
                          all.all.weight_ns,
                          g_array_index (budgets, KpBudget, 0).parts_ns[KP_PART_GUEST], buckets);
}

static void
test_folding_keeps_every_figure (void)
{
  static const KpFilter filters[] = {
    { 0 }, { .from_ns = 70300 * KP_NS_PER_MS, .to_ns = 83600 * KP_NS_PER_MS }
  };
  g_autoptr (GBytes) file = generate ((LongProfile){ 90, 1, 50, 1 });

  for (const KpFilter *filter = filters; filter < filters + G_N_ELEMENTS (filters); filter++) {
    for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++) {
      g_autofree char *whole = render (file, (KpLoadOptions){ KP_DETAIL_ALL }, *filter, view);

      for (KpDetail detail = KP_DETAIL_TIMELINE; detail <= KP_DETAIL_TOTALS; detail++) {
        g_autofree char *folded =
            render (file, (KpLoadOptions){ detail, filter->from_ns, filter->to_ns }, *filter, view);

        g_assert_cmpstr (folded, ==, whole);
      }
    }
  }
}

static gsize
count_heap (void)
{
  const struct mallinfo2 heap = mallinfo2 ();

  return heap.uordblks + heap.hblkhd;
}

static gsize
measure_memory (guint seconds, KpLoadOptions options)
{
  g_autoptr (GBytes) file = generate ((LongProfile){ seconds, 1, 50, 24 });
  const gsize before = count_heap ();
  g_autoptr (KpProfile) profile = kp_profile_load_part (file, &options, NULL);
  const gsize size = count_heap () - before;
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_auto (GStrv) broken = kp_identities_check (all);

  g_assert_cmpstr (broken[0], ==, NULL);
  g_assert_true (kp_profile_has_gap (profile, "merged-threads"));
  return size;
}

static void
test_memory_is_flat_as_threads_come_and_go (void)
{
  const gsize brief = measure_memory (90, (KpLoadOptions){ KP_DETAIL_TOTALS });
  const gsize longer = measure_memory (270, (KpLoadOptions){ KP_DETAIL_TOTALS });

  /* A sanitizer has a heap of its own. */
  if (KP_SANITIZED)
    return;
  g_assert_cmpuint (longer, <, brief * 11 / 10);
  g_assert_cmpuint (longer, <, 16 << 20);
}

/* Each stack is in each second once, so only wider slices make fewer rows. */
static KpProfile *
load_timeline (guint seconds)
{
  static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (GBytes) bytes = NULL;
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  for (guint64 second = 0; second < seconds; second++) {
    for (guint i = 0; i < 6000; i++) {
      const KpEvent tick = { second * KP_NS_PER_S + g_rand_int_range (random, 0, KP_NS_PER_S), 0,
                             TICK_NS, 1,
                             kp_writer_add_stack (file.writer, &(KpFrame){ .offset = i }, 1) };

      kp_writer_add_event (file.writer, &vcpu, &tick);
    }
    profile_file_add_budget (&file, &vcpu, KP_BUDGET_GUEST, TICK_NS);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  bytes = profile_file_get_bytes (&file);
  return kp_profile_load_part (bytes, &(KpLoadOptions){ KP_DETAIL_TIMELINE }, NULL);
}

static void
test_timeline_gets_coarser (void)
{
  g_autoptr (KpProfile) brief = load_timeline (10);
  g_autoptr (KpProfile) longer = load_timeline (256);
  g_autoptr (KpSelection) quarter = kp_selection_new (
      longer, &(KpFilter){ .from_ns = 64 * KP_NS_PER_S, .to_ns = 128 * KP_NS_PER_S }, NULL);

  g_assert_cmpuint (kp_profile_get_grain_ns (brief), ==, 0);
  g_assert_cmpuint (kp_profile_get_events (brief)->len, ==, 60000);
  g_assert_cmpuint (kp_profile_get_grain_ns (longer), ==, 4 * KP_NS_PER_S);
  g_assert_cmpuint (kp_profile_get_events (longer)->len, ==, 64 * 6000UL);
  g_assert_cmpuint (kp_selection_count_events (quarter, KP_EVENT_CPU), ==, 64 * 6000UL);
  g_assert_cmpuint (kp_profile_get_tallies (longer)->len, ==, 3 * 256UL);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/length/folding-keeps-every-figure", test_folding_keeps_every_figure);
  g_test_add_func ("/length/memory-is-flat-as-threads-come-and-go",
                   test_memory_is_flat_as_threads_come_and_go);
  g_test_add_func ("/length/timeline-gets-coarser", test_timeline_gets_coarser);
  return g_test_run ();
}
