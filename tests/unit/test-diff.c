#include "src/analysis/diff.h"
#include "tests/unit/profile-file.h"

#define N_FUNCTIONS 20
#define N_SEEDS 20
#define TICKS_PER_SECOND 100

/* Ticks fall at random on equally hot functions, apart from @n_extra a second on "extra". */
static KpProfile *
build (guint32 seed, guint seconds, guint n_extra)
{
  const KpThread worker = { seed + 1, seed + 100, KP_ROLE_WORKER, "worker" };
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  g_auto (ProfileFile) file = profile_file_new ();

  for (guint64 second = 0; second < seconds; second++) {
    for (guint i = 0; i < TICKS_PER_SECOND; i++) {
      g_autofree char *stack =
          g_strdup_printf ("main;f%d", g_rand_int_range (random, 0, N_FUNCTIONS));

      profile_file_add_ticks (&file, &worker, second * KP_NS_PER_S, stack, 1);
    }
    profile_file_add_ticks (&file, &worker, second * KP_NS_PER_S, "extra", n_extra);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  return profile_file_finish (&file, seconds * KP_NS_PER_S);
}

/* Takes both profiles, and compares the changed functions, in percent of a CPU, with @expected. */
static void
assert_changes (KpProfile *before, KpProfile *after, const char *expected)
{
  g_autoptr (KpProfile) owned_before = before;
  g_autoptr (KpProfile) owned_after = after;
  g_autoptr (KpSelection) left = kp_selection_new (owned_before, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpSelection) right = kp_selection_new (owned_after, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpDiff) diff = kp_diff_new (left, right, KP_EVENT_CPU);
  const GArray *changes = diff->changes[KP_TOPIC_FUNCTIONS];
  g_autoptr (GString) found = g_string_new (changes == NULL ? "not compared" : "");

  for (guint i = 0; changes != NULL && i < changes->len; i++) {
    const KpChange *change = &g_array_index (changes, KpChange, i);

    g_string_append_printf (found, "%s %s %.0f>%.0f;", change->metric->subject,
                            change->metric->measure, change->before / 1e7, change->after / 1e7);
  }
  g_assert_cmpstr (found->str, ==, expected);
}

static void
test_noise_and_duration_are_no_change (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++)
    assert_changes (build (seed, 10, 5), build (N_SEEDS + seed, 30, 5), "");
}

static void
test_change_is_found_by_name (void)
{
  assert_changes (build (1, 10, 40), build (2, 20, 10), "extra self 40>10;");
  assert_changes (build (1, 10, 0), build (2, 10, 10), "extra self 0>10;");
}

static void
test_too_short_is_not_compared (void)
{
  assert_changes (build (1, 2, 40), build (2, 10, 0), "not compared");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/diff/noise-and-duration-are-no-change", test_noise_and_duration_are_no_change);
  g_test_add_func ("/diff/change-is-found-by-name", test_change_is_found_by_name);
  g_test_add_func ("/diff/too-short-is-not-compared", test_too_short_is_not_compared);
  return g_test_run ();
}
