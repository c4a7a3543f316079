/* The guest's side of its disks: latencies from sights, and their recording. */
#include "kvm/reader/latencies.h"
#include "src/analysis/disks.h"
#include "src/analysis/hotspots.h"
#include "src/profile/facts.h"
#include "tests/unit/script.h"

#define N_SEEDS 50
#define N_SECONDS 8

/* Some of @before's requests end at one moment, which neither sight tells. */
static void
test_latencies_of_a_batch (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_autofree KpOpReading *found = g_new0 (KpOpReading, 2 * KP_N_DISK_OPS);
    KpOpReading *truth = found + KP_N_DISK_OPS;
    const guint64 end_ns = 1000 * S + g_rand_int (rand);
    KpQueueSight before = { .stride = 1 + seed % 3, .n_requests = 1 + seed }, after = { 0 };

    for (guint i = 0; i < before.n_requests; i++) {
      const guint64 latency_ns = (guint64) g_rand_int_range (rand, 1, 1000) * 1000 * 64 + i;
      const KpSeenRequest request = { end_ns - latency_ns, 512 << i % 8,
                                      g_rand_int_range (rand, 0, KP_N_DISK_OPS) };
      const guint group = kp_get_stat_group (request.op);

      before.requests[i] = request;
      if (g_rand_boolean (rand)) {
        after.requests[after.n_requests++] = request;
        continue;
      }
      after.ended.count[group]++;
      after.ended.time_ns[group] += latency_ns;
      truth[request.op].latency.buckets[kp_histogram_bucket (latency_ns)] += before.stride;
      if (request.op == KP_DISK_ZERO) {
        truth[KP_DISK_WRITE].latency.buckets[kp_histogram_bucket (latency_ns)] += before.stride;
        truth[KP_DISK_ZERO].latency.count += before.stride;
        truth[KP_DISK_ZERO].latency.sum += before.stride * latency_ns;
      }
    }
    g_assert_cmpuint (kp_latencies_sample (&before, &after, found), ==,
                      before.n_requests - after.n_requests);
    for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
      g_assert_cmpmem (&found[op].latency, sizeof (KpHistogram), &truth[op].latency,
                       sizeof (KpHistogram));
  }
}

static void
test_unseen_requests_give_their_mean (void)
{
  g_autofree KpOpReading *found = g_new0 (KpOpReading, KP_N_DISK_OPS);
  const KpQueueSight before = { .stride = 2, .n_requests = 1, .requests = { { S, 4096 } } };
  KpQueueSight after = { .ended = { { 9 * MS }, { 24 }, { 3 } } };

  kp_latencies_sample (&before, &after, found);
  g_assert_cmpuint (found->latency.buckets[kp_histogram_bucket (3 * MS)], ==, 6);
  g_assert_cmpuint (found->size.buckets[kp_histogram_bucket (4096)], ==, 6);

  after.ended.count[0] = G_MAXUINT64;
  memset (found, 0, sizeof *found);
  kp_latencies_sample (&before, &after, found);
  g_assert_cmpmem (found, sizeof *found, found + 1, sizeof *found);
}

static void
answer (Script *script, guint64 time_ns, guint form)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_DISKS, form, time_ns);
}

/* Its second disk is on a network. */
static Script
begin_script (void)
{
  Script script = script_new ();

  FEED (&script, KP_INPUT_FACT, .texts = { "disk.1.name", "vdb" });
  FEED (&script, KP_INPUT_FACT, .texts = { "disk.1.guest", "counted" });
  FEED (&script, KP_INPUT_MARK, .time_ns = T0);
  answer (&script, T0 + MS, KP_GUEST_DISKS_POLLED);
  return script;
}

static void
feed_gain (Script *script, KpGuestDiskRow row)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_DISKS, KP_GUEST_DISKS_GAIN, .texts = { "vdb" },
        KP_ROW (row));
}

static void
feed_sample (Script *script, const char *process, KpGuestRequestRow row)
{
  const KpFrame frames[] = { kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
                             kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, process),
                             kp_frame_marker (KP_FRAME_LINK, KP_LAYER_GUEST_KERNEL, NULL) };

  FEED (script, KP_INPUT_SAMPLE, KP_SUBJECT_GUEST_DISKS, .tid = WORKER, KP_ROW (row), frames,
        G_N_ELEMENTS (frames));
}

static guint64
get_submitters_ns (const Script *script, const char *process)
{
  g_autoptr (GArray) submitters = kp_submitters_measure (script->selection);

  for (guint i = 0; i < submitters->len; i++)
    if (g_strcmp0 (g_array_index (submitters, KpSubmitter, i).process, process) == 0)
      return g_array_index (submitters, KpSubmitter, i).guest_time_ns;
  return 0;
}

/* The slow request has no sample until the interrupt that ends it. */
static void
test_time_goes_to_the_request_that_took_it (void)
{
  g_auto (Script) script = begin_script ();

  feed_sample (&script, "quick", (KpGuestRequestRow){ 1, KP_DISK_READ });
  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + S);
  feed_gain (&script,
             (KpGuestDiskRow){ 1, KP_DISK_READ, TRUE, 5 * MS, 1, .latency = { 1, 5 * MS } });
  answer (&script, T0 + S + MS, KP_GUEST_DISKS_POLLED);

  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + 2 * S);
  feed_gain (&script,
             (KpGuestDiskRow){ 1, KP_DISK_READ, TRUE, 5 * MS, 1, 1, 900 * MS, { 0, 900 * MS } });
  answer (&script, T0 + 2 * S + MS, KP_GUEST_DISKS_POLLED);

  feed_sample (&script, "slow", (KpGuestRequestRow){ 1, KP_DISK_READ, 0, 5 * MS, 1 });
  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + 3 * S);
  feed_gain (&script,
             (KpGuestDiskRow){ 1, KP_DISK_READ, TRUE, 1205 * MS, 2, .latency = { 1, 300 * MS } });
  answer (&script, T0 + 3 * S + MS, KP_GUEST_DISKS_LAST);
  FEED (&script, KP_INPUT_END);

  script_select (&script, 0, 0);
  script_assert_identities (&script);
  g_assert_cmpuint (get_submitters_ns (&script, "quick"), ==, 5 * MS);
  g_assert_cmpuint (get_submitters_ns (&script, "slow"), ==, 1200 * MS);
  script_select (&script, S, 2 * S);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_DISK_GUEST_TIME, "vdb").sum, ==,
                    900 * MS);
}

static void
test_late_answer_is_spread_and_ends_with_the_recording (void)
{
  g_auto (Script) script = begin_script ();

  for (guint second = 1; second <= 4; second++)
    FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
  feed_gain (&script, (KpGuestDiskRow){ 1, KP_DISK_WRITE, TRUE, .latency = { 800, 8 * S } });
  answer (&script, T0 + 8 * S + MS, KP_GUEST_DISKS_LAST);
  FEED (&script, KP_INPUT_END);

  for (guint second = 0; second < 4; second++) {
    script_select (&script, second * S, (second + 1) * S);
    script_assert_identities (&script);
    g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_DISK_GUEST_TIME, "vdb").count, ==, 100);
  }
}

static void
test_host_stands_in_for_a_reader_that_missed_all (void)
{
  g_auto (Script) script = begin_script ();
  g_autoptr (GArray) disks = NULL;

  FEED (&script, KP_INPUT_FACT, .texts = { "disk.0.guest", "counted" });
  FEED (&script, KP_INPUT_GAP, .texts = { KP_GAP_GUEST_IO_PARTIAL, "Late", "Record again" });
  FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_TOTALS, .texts = { "vda" },
        KP_ROW ((KpDiskRow){ 0, KP_DISK_READ, { 31, 3 * S }, { 31 } }));
  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + 4 * S);
  FEED (&script, KP_INPUT_END);
  disks = kp_disks_measure (script_select (&script, 0, 0));
  g_assert_cmpuint (kp_disk_get_asked ((KpDiskUse *) disks->data, KP_ALL_OPS).time_ns, ==, 3 * S);
  g_assert_true (g_array_index (disks, KpDiskUse, 1).has_guest_side);
}

/* Three writes can hold three zero writes, though those are seen an answer later. */
static void
test_zero_writes_may_follow_their_count (void)
{
  const KpHistogram three = { 3, 3 * MS }, two = { 2, 2 * MS };
  g_auto (Script) script = begin_script ();

  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + S);
  feed_gain (&script, (KpGuestDiskRow){ 1, KP_DISK_WRITE, .latency = three, three });
  for (guint second = 1; second <= 3; second++) {
    feed_gain (&script, (KpGuestDiskRow){ 1, KP_DISK_ZERO, .latency = two, two });
    answer (&script, T0 + second * S + MS, KP_GUEST_DISKS_POLLED);
    FEED (&script, KP_INPUT_MARK, .time_ns = T0 + (second + 1) * S);
  }
  FEED (&script, KP_INPUT_END);

  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_DISK_GUEST_TIME, "vdb").count, ==, 3 + 3);
}

static guint64
pick_number (GRand *rand)
{
  return ((guint64) g_rand_int (rand) << 32 | g_rand_int (rand)) >> g_rand_int_range (rand, 0, 64);
}

static void
test_identities_survive_any_guest (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_auto (Script) script = begin_script ();

    g_test_message ("seed %u", seed);
    for (guint second = 1; second <= N_SECONDS; second++) {
      for (int i = g_rand_int_range (rand, -2, 6); i > 0; i--)
        feed_sample (
            &script, "any",
            (KpGuestRequestRow){ 1, g_rand_int (rand), 0, pick_number (rand), pick_number (rand) });
      FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
      for (int i = g_rand_int_range (rand, 0, 4); i > 0; i--)
        feed_gain (
            &script,
            (KpGuestDiskRow){ 1,
                              g_rand_int (rand),
                              TRUE,
                              pick_number (rand),
                              pick_number (rand),
                              g_rand_boolean (rand),
                              pick_number (rand),
                              { pick_number (rand), pick_number (rand), { pick_number (rand) } } });
      if (g_rand_int_range (rand, 0, 4) > 0)
        answer (&script, T0 + second * S + MS, KP_GUEST_DISKS_POLLED);
    }
    FEED (&script, KP_INPUT_END);
    for (guint second = 0; second < N_SECONDS; second++) {
      script_select (&script, second * S, 0);
      script_assert_identities (&script);
    }
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/latencies/batch", test_latencies_of_a_batch);
  g_test_add_func ("/latencies/unseen", test_unseen_requests_give_their_mean);
  g_test_add_func ("/guest-disks/slow-request", test_time_goes_to_the_request_that_took_it);
  g_test_add_func ("/guest-disks/late-answer",
                   test_late_answer_is_spread_and_ends_with_the_recording);
  g_test_add_func ("/guest-disks/missed-all", test_host_stands_in_for_a_reader_that_missed_all);
  g_test_add_func ("/guest-disks/late-zero-write", test_zero_writes_may_follow_their_count);
  g_test_add_func ("/guest-disks/any-guest", test_identities_survive_any_guest);
  return g_test_run ();
}
