/* The last minute of a long recording, as top saves it. */
#include "src/analysis/selection.h"
#include "src/profile/excerpt.h"
#include "src/profile/facts.h"
#include "src/profile/tail.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };

/* Returns: (transfer full): the tail's file. Its last 60 s hold "late", and the others "early". */
static GBytes *
record (guint64 seconds)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpTail) tail = kp_tail_new ();
  gsize n_taken = 0;

  kp_writer_set_fact (file.writer, KP_FACT_STARTED, "2026-01-01T10:00:00+01:00");
  kp_writer_set_gap (file.writer, &(KpGap){ "guest-symbols", "None", "Get some" });
  for (guint64 second = 0; second < seconds; second++) {
    g_autoptr (GBytes) all = NULL;
    g_autoptr (GBytes) piece = NULL;

    profile_file_add_ticks (&file, &vcpu, second * KP_NS_PER_S,
                            second + 60 < seconds ? "main;early" : "main;late", 1);
    profile_file_add_budget (&file, &vcpu, KP_BUDGET_GUEST, TICK_NS);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
    all = profile_file_get_bytes (&file);
    piece = g_bytes_new_from_bytes (all, n_taken, g_bytes_get_size (all) - n_taken);
    n_taken = g_bytes_get_size (all);
    kp_tail_append (tail, piece, (second + 1) * KP_NS_PER_S);
  }
  return kp_tail_join (tail);
}

static KpProfile *
cut (const KpProfile *profile, guint64 length_ns)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (GBytes) bytes = NULL;

  g_assert_true (kp_excerpt_write (profile, length_ns, kp_sink_for_bytes (file.bytes), NULL));
  bytes = profile_file_get_bytes (&file);
  return kp_profile_load (bytes, NULL);
}

static void
assert_folded (const KpProfile *profile, KpEventKind view, const char *expected)
{
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (GString) folded = g_string_new (NULL);

  kp_report_folded (all, view, folded);
  g_assert_cmpstr (folded->str, ==, expected);
}

static void
assert_last_minute (guint seconds, const char *started)
{
  const guint n_kept = MIN (seconds, 60);
  g_autoptr (GBytes) file = record (seconds);
  g_autoptr (KpProfile) tail = kp_profile_load (file, NULL);
  g_autoptr (KpProfile) minute = cut (tail, KP_TAIL_NS);
  g_autofree char *stacks = g_strdup_printf ("CPU 0/KVM;main;late %u\n", n_kept);

  assert_folded (minute, KP_EVENT_CPU, stacks);
  g_assert_cmpuint (kp_profile_get_duration_ns (minute), ==, n_kept * KP_NS_PER_S);
  g_assert_cmpuint (kp_profile_get_tallies (minute)->len, ==, 3UL * n_kept);
  g_assert_cmpuint (kp_profile_get_gaps (minute)->len, ==, 1);
  g_assert_cmpstr (kp_profile_get_fact (minute, KP_FACT_STARTED), ==, started);
}

static void
test_last_minute_is_whole (void)
{
  assert_last_minute (5, "2026-01-01T10:00:00+01:00");
  assert_last_minute (61, "2026-01-01T10:00:01+01:00");
  for (guint seconds = 230; seconds < 240; seconds++) {
    g_autofree char *started = g_strdup_printf ("2026-01-01T10:02:%u+01:00", seconds - 180);

    assert_last_minute (seconds, started);
  }
}

static void
test_memory_is_flat (void)
{
  g_autoptr (GBytes) earlier = record (200);
  g_autoptr (GBytes) later = record (800);

  g_assert_cmpuint (g_bytes_get_size (later), <, g_bytes_get_size (earlier) * 11 / 10);
}

static void
test_wait_across_the_cut_is_clipped (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpProfile) end = NULL;
  const KpEvent wait = { KP_NS_PER_S,
                         4 * KP_NS_PER_S,
                         4 * KP_NS_PER_S,
                         1,
                         profile_file_add_stack (&file, "fdatasync"),
                         .kind = KP_EVENT_WAIT };
  const KpEvent *kept;

  kp_writer_add_event (file.writer, &vcpu, &wait);
  kp_writer_flush (file.writer, 4 * KP_NS_PER_S, NULL);
  profile = profile_file_finish (&file, 6 * KP_NS_PER_S);
  end = cut (profile, 2 * KP_NS_PER_S);
  kept = &g_array_index (kp_profile_get_events (end), KpEvent, 0);
  g_assert_cmpuint (kept->time_ns, ==, 0);
  g_assert_cmpuint (kept->span_ns, ==, KP_NS_PER_S);
  g_assert_cmpuint (kept->weight_ns, ==, KP_NS_PER_S);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/tail/last-minute-is-whole", test_last_minute_is_whole);
  g_test_add_func ("/tail/memory-is-flat", test_memory_is_flat);
  g_test_add_func ("/tail/wait-across-the-cut-is-clipped", test_wait_across_the_cut_is_clipped);
  return g_test_run ();
}
