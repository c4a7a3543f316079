#include "src/analysis/ranking.h"
#include "src/analysis/tuning.h"
#include "src/profile/facts.h"
#include "src/profile/tallies.h"
#include "tests/unit/profile-file.h"

#define N_FUNCTIONS 20
#define N_SEEDS 20
#define TICKS_PER_SECOND 100

static const KpThread worker = { 1, 100, KP_ROLE_WORKER, "worker" };

/* Ticks fall at random on equally hot functions, apart from @n_extra a second on "extra". */
static KpProfile *
build (guint32 seed, guint seconds, guint n_extra)
{
  const KpThread thread = { seed + 1, seed + 100, KP_ROLE_WORKER, "worker" };
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  g_auto (ProfileFile) file = profile_file_new ();

  for (guint64 second = 0; second < seconds; second++) {
    for (guint i = 0; i < TICKS_PER_SECOND; i++) {
      g_autofree char *stack =
          g_strdup_printf ("main;f%d", g_rand_int_range (random, 0, N_FUNCTIONS));

      profile_file_add_ticks (&file, &thread, second * KP_NS_PER_S, stack, 1);
    }
    profile_file_add_ticks (&file, &thread, second * KP_NS_PER_S, "extra", n_extra);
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

    g_string_append_printf (found, "%s %s %.0f>%.0f;", change->metric->label,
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

/* Half a CPU of "work" for 12 s, of which each second loses @n_lost ticks. */
static GBytes *
build_steady (guint n_lost)
{
  g_auto (ProfileFile) file = profile_file_new ();

  for (guint64 second = 0; second < 12; second++) {
    profile_file_add_ticks (&file, &worker, second * KP_NS_PER_S, "work", 50 - n_lost);
    kp_writer_add_lost (file.writer, "cpu", n_lost);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  g_assert_true (kp_writer_finish (file.writer, 12 * KP_NS_PER_S, NULL));
  return profile_file_get_bytes (&file);
}

/* @file: (transfer full) */
static KpProfile *
read_back (GBytes *file)
{
  g_autoptr (GBytes) owned = file;

  return kp_profile_load (owned, NULL);
}

static void
test_lost_samples_are_no_gain (void)
{
  for (guint n_lost = 10; n_lost < 50; n_lost += 10) {
    assert_changes (read_back (build_steady (0)), read_back (build_steady (n_lost)), "");
    assert_changes (read_back (build_steady (n_lost)), read_back (build_steady (0)), "");
  }
}

static void
test_damage_is_no_gain (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) random = g_rand_new_with_seed (seed);
    gsize size;
    guint8 *bytes = g_bytes_unref_to_data (build_steady (0), &size);
    KpProfile *damaged;

    memset (bytes + g_rand_int_range (random, 16, (int) size / 2), 0xaa, size / 3);
    damaged = read_back (g_bytes_new_take (bytes, size));
    g_assert_true (kp_profile_has_gap (damaged, "file-damaged"));
    assert_changes (read_back (build_steady (0)), damaged, "");
  }
}

/* The worker spends @n_ticks a second in @code. */
static KpProfile *
build_in (KpFrame code, guint n_ticks)
{
  g_auto (ProfileFile) file = profile_file_new ();

  code.layer = KP_LAYER_HOST_USER;
  code.function_offset = code.offset;
  for (guint64 second = 0; second < 10; second++) {
    const KpEvent tick = { second * KP_NS_PER_S, .weight_ns = TICK_NS, .count = 1,
                           .stack = kp_writer_add_stack (file.writer, &code, 1) };

    for (guint i = 0; i < n_ticks; i++)
      kp_writer_add_event (file.writer, &worker, &tick);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  return profile_file_finish (&file, 10 * KP_NS_PER_S);
}

static void
test_only_what_matches_is_compared (void)
{
  const KpFrame old = { .mapping = { "/lib/librbd.so.1.17", "aa" }, .offset = 0x100 };
  const KpFrame upgraded = { .mapping = { "/lib/librbd.so.1.18", "bb" }, .offset = 0x180 };
  const KpFrame named = { .name = "write", .mapping = upgraded.mapping, .offset = 0x180 };
  const KpFrame neighbour = { .mapping = old.mapping, .offset = 0x200 };

  assert_changes (build_in (old, 40), build_in (upgraded, 40), "");
  assert_changes (build_in (old, 40), build_in (named, 40), "");
  assert_changes (build_in (named, 40),
                  build_in ((KpFrame){ .mapping = upgraded.mapping, .offset = 0x180 }, 40), "");
  assert_changes (build_in ((KpFrame){ .offset = 0x7f0000001000 }, 40),
                  build_in ((KpFrame){ .offset = 0x7f1234561000 }, 40), "");
  assert_changes (build_in (old, 40), build_in (upgraded, 10), "librbd.so (unmatched) self 40>10;");
  assert_changes (build_in (old, 40), build_in (neighbour, 30),
                  "librbd.so.1.17+0x100 self 40>0;librbd.so.1.17+0x200 self 0>30;");
}

/* A disk's writes, for each of ten seconds, give or take 2%. */
typedef struct {
  const char *cache;
  guint count;
  guint latency_us;
} Run;

static KpProfile *
build_run (Run run, guint32 seed)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  g_auto (ProfileFile) file = profile_file_new ();

  kp_writer_set_fact (file.writer, KP_FACT_IO, KP_IO_TIMED);
  kp_writer_set_fact (file.writer, "disk.0.name", "vda");
  kp_writer_set_fact (file.writer, "disk.0.guest", KP_GUEST_SIDE_COUNTED);
  kp_writer_set_fact (file.writer, "disk.0.cache", "%s", run.cache);
  for (guint64 second = 1; second <= 10; second++) {
    const guint64 count = (guint64) run.count * g_rand_int_range (random, 98, 103) / 100;
    const guint64 latency_ns = 10ull * run.latency_us * g_rand_int_range (random, 98, 103);

    kp_writer_add_tally (file.writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_GUEST_TIME, "vda", KP_DISK_WRITE },
                         &(KpHistogram){ count, count * latency_ns });
    kp_writer_add_tally (file.writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_GUEST_SIZE, "vda", KP_DISK_WRITE },
                         &(KpHistogram){ count, count * 4096 });
    kp_writer_flush (file.writer, second * KP_NS_PER_S, NULL);
  }
  return profile_file_finish (&file, 10 * KP_NS_PER_S);
}

static void
assert_verdict (Run old, Run new, const char *pattern)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (KpProfile) before = build_run (old, seed);
    g_autoptr (KpProfile) after = build_run (new, N_SEEDS + seed);
    g_autoptr (KpSelection) left = kp_selection_new (before, &(KpFilter){ 0 }, NULL);
    g_autoptr (KpSelection) right = kp_selection_new (after, &(KpFilter){ 0 }, NULL);
    g_autoptr (KpDiff) diff = kp_diff_new (left, right, KP_EVENT_CPU);
    g_autoptr (GArray) settings = kp_tuning_compare_settings (diff);
    g_autoptr (GPtrArray) disks = kp_tuning_compare_disks (diff);

    g_assert_cmpuint (settings->len, ==, !g_str_equal (old.cache, new.cache));
    g_assert_cmpuint (disks->len, ==, 1);
    g_test_message ("%s", ((KpDiskTuning *) disks->pdata[0])->verdict);
    g_assert_true (
        g_regex_match_simple (pattern, ((KpDiskTuning *) disks->pdata[0])->verdict, 0, 0));
  }
}

static void
test_better_run_is_named (void)
{
  const Run usual = { "none", 1000, 900 };

  assert_verdict (usual, usual, "neither run was better");
  assert_verdict (usual, (Run){ "unsafe", 3000, 900 },
                  "after was better: (2.9|3.0|3.1) times the throughput;");
  assert_verdict ((Run){ "unsafe", 3000, 900 }, usual, "before was better: (2.9|3.0|3.1) times");
  assert_verdict (usual, (Run){ "none", 1000, 450 }, "after was better: (49|50|51)% less latency");
  assert_verdict (usual, (Run){ "none", 1500, 3600 },
                  "more throughput, at the price of (3.9|4.0|4.1) times the latency");
  assert_verdict (usual, (Run){ "none", 0, 0 }, "had no request after");
}

/* Returns: (transfer full): each impact's title and its loss, in seconds for each second. */
static char *
rank (const KpProfile *before, const KpProfile *after)
{
  g_autoptr (KpSelection) left = kp_selection_new (before, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpSelection) right = kp_selection_new (after, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpDiff) diff = kp_diff_new (left, right, KP_EVENT_CPU);
  g_autoptr (GArray) ranking = kp_ranking_new (diff);
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < ranking->len; i++)
    g_string_append_printf (text, "%s %+.0f;", g_array_index (ranking, KpImpact, i).title,
                            g_array_index (ranking, KpImpact, i).loss_ns / KP_NS_PER_S);
  return g_string_free (text, FALSE);
}

/* The slow run's requests take less time in all, since there are so few. */
static void
test_slower_disk_is_a_loss (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (KpProfile) fast = build_run ((Run){ "none", 4000, 1000 }, seed);
    g_autoptr (KpProfile) slow = build_run ((Run){ "none", 100, 21000 }, N_SEEDS + seed);
    g_autoptr (KpProfile) quiet = build_run ((Run){ "none", 100, 1000 }, N_SEEDS + seed);
    g_autofree char *slowed = rank (fast, slow), *mended = rank (slow, fast);
    g_autofree char *calmed = rank (fast, quiet);

    g_assert_cmpstr (slowed, ==, "Disk vda: time for each request +2;");
    g_assert_cmpstr (mended, ==, "Disk vda: time for each request -2;");
    g_assert_cmpstr (calmed, ==, "");
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/diff/noise-and-duration-are-no-change", test_noise_and_duration_are_no_change);
  g_test_add_func ("/diff/change-is-found-by-name", test_change_is_found_by_name);
  g_test_add_func ("/diff/too-short-is-not-compared", test_too_short_is_not_compared);
  g_test_add_func ("/diff/lost-samples-are-no-gain", test_lost_samples_are_no_gain);
  g_test_add_func ("/diff/damage-is-no-gain", test_damage_is_no_gain);
  g_test_add_func ("/diff/only-what-matches-is-compared", test_only_what_matches_is_compared);
  g_test_add_func ("/diff/better-run-is-named", test_better_run_is_named);
  g_test_add_func ("/diff/slower-disk-is-a-loss", test_slower_disk_is_a_loss);
  return g_test_run ();
}
