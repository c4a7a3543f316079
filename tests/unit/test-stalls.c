/* Stalls of known lengths, fed as BPF would count them, and read back at each level of detail. */
#include "src/analysis/findings/findings.h"
#include "src/profile/facts.h"
#include "src/profile/load.h"
#include "tests/unit/script.h"

#define MAIN 10
#define N_ROUNDS 40

/* One thread sleeps at one place from each span's start to its end. */
typedef struct {
  guint32 tid;
  const char *function;
  KpLayer layer;
  gboolean is_idle;
  guint32 holder_tid;
  const KpSpan *spans;
  guint n_spans;
} Sleeps;

static KpWaitRow
count_sleeps (const Sleeps *sleeps, guint64 time_ns)
{
  KpWaitRow row = { T0 + sleeps->tid, sleeps->is_idle, .holder_tid = sleeps->holder_tid };

  for (const KpSpan *span = sleeps->spans; span < sleeps->spans + sleeps->n_spans; span++) {
    row.count += span->from_ns < time_ns;
    row.total_ns += kp_span_length (kp_span_clip (*span, (KpSpan){ 0, time_ns }));
    row.is_open |= span->from_ns < time_ns && time_ns < span->to_ns;
  }
  return row;
}

/* Only a sleep that begins a tenth of a second after the last such has its stack taken. */
static void
feed_sleeps (Script *script, const Sleeps *sleeps, guint second)
{
  const KpWaitRow row = count_sleeps (sleeps, second * S);
  KpClockRow clock = { T0, .spent_ns[KP_STATE_GUEST] = second * S - row.total_ns };
  guint64 taken_ns = 0;

  for (const KpSpan *span = sleeps->spans; span < sleeps->spans + sleeps->n_spans; span++) {
    const KpWaitRow before = count_sleeps (sleeps, span->from_ns);

    if (taken_ns > 0 && span->from_ns < taken_ns + 100 * MS)
      continue;
    taken_ns = span->from_ns;
    if (span->from_ns / S + 1 == second)
      FEED (script, KP_INPUT_SAMPLE, KP_SUBJECT_WAITS, .time_ns = T0 + span->from_ns,
            .tid = sleeps->tid, KP_ROW (before),
            &(KpFrame){ .layer = sleeps->layer, sleeps->function }, 1);
  }
  clock.spent_ns[sleeps->is_idle ? KP_STATE_IDLE : KP_STATE_BLOCKED] = row.total_ns;
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_SCHEDULE, .tid = sleeps->tid, KP_ROW (clock));
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = sleeps->tid, KP_ROW (row));
}

static void
record_sleeps (Script *script, const Sleeps *sleeps, guint seconds)
{
  for (guint second = 0; second <= seconds; second++) {
    feed_sleeps (script, sleeps, second);
    FEED (script, KP_INPUT_MARK, .time_ns = T0 + second * S);
  }
  FEED (script, KP_INPUT_END);
}

static KpFindings *
judge (Script *script, KpLoadOptions options)
{
  g_autoptr (GBytes) bytes = g_bytes_new (script->file->data, script->file->len);

  kp_selection_free (script->selection);
  kp_profile_free (script->profile);
  script->profile = kp_profile_load_part (bytes, &options, NULL);
  script->selection = kp_selection_new (
      script->profile, &(KpFilter){ .from_ns = options.from_ns, options.to_ns }, NULL);
  return kp_findings_new (script->selection);
}

static void
assert_near (guint64 value_ns, guint64 truth_ns, guint64 slack_ns)
{
  g_assert_cmpuint (value_ns, <=, truth_ns + slack_ns);
  g_assert_cmpuint (value_ns + slack_ns, >=, truth_ns);
}

static const KpStall *
assert_one_stall (const KpFindings *findings, KpStallCause cause, KpSpan truth, guint64 slack_ns)
{
  const KpStall *stall = (const KpStall *) findings->stalls->data;

  g_assert_cmpuint (findings->stalls->len, ==, 1);
  g_assert_cmpstr (kp_stall_cause_id (stall->cause), ==, kp_stall_cause_id (cause));
  assert_near (stall->span.from_ns, truth.from_ns, slack_ns);
  assert_near (stall->span.to_ns, truth.to_ns, slack_ns);
  return stall;
}

static const char *
get_first_id (const KpFindings *findings)
{
  return findings->list->len > 0 ? ((const KpFinding *) findings->list->pdata[0])->id : "";
}

static KpSpan
pick_stall (GRand *random)
{
  const guint64 from_ns = g_rand_int_range (random, 1000, 9000) * MS;

  return (KpSpan){ from_ns, from_ns + g_rand_int_range (random, 1100, 5000) * MS };
}

static void
test_stop_is_found_wherever_it_lies (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (18);

  for (guint round = 0; round < N_ROUNDS; round++) {
    g_auto (Script) script = script_new ();
    const KpSpan truth = pick_stall (random);
    g_autoptr (KpFindings) findings = NULL;

    record_sleeps (
        &script, &(Sleeps){ VCPU, "do_signal_stop", KP_LAYER_HOST_KERNEL, .spans = &truth, 1 }, 15);
    findings = judge (&script, (KpLoadOptions){ round % (KP_DETAIL_TOTALS + 1) });
    g_assert_true (assert_one_stall (findings, KP_CAUSE_STOP_SIGNAL, truth, 20 * MS)->has_ended);
    g_assert_cmpuint (findings->harm.stopped_ns, ==, kp_span_length (truth));
    g_assert_cmpuint (findings->harm.blocked_ns, ==, 0);
    g_assert_cmpstr (get_first_id (findings), ==, "vm-stalled");
  }
}

/* The long wait may begin where no stack is taken, and so share its piece with short ones. */
static void
test_short_waits_are_no_stall (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (19);

  for (guint round = 0; round < N_ROUNDS / 2; round++) {
    g_auto (Script) script = script_new ();
    g_autoptr (GArray) spans = g_array_new (FALSE, FALSE, sizeof (KpSpan));
    g_autoptr (KpFindings) findings = NULL;
    const guint long_index = round % 2 == 0 ? (guint) g_rand_int_range (random, 5, 15) : G_MAXUINT;
    guint64 time_ns = MS;

    while (time_ns < 14 * S) {
      const guint64 length_ns =
          (spans->len == long_index ? 2000
                                    : g_rand_int_range (random, 1, round % 4 < 2 ? 60 : 700)) *
          MS;

      g_array_append_vals (spans, &(KpSpan){ time_ns, time_ns + length_ns }, 1);
      time_ns += length_ns + MS;
    }
    record_sleeps (&script,
                   &(Sleeps){ VCPU, "somewhere", KP_LAYER_HOST_KERNEL,
                              .spans = (KpSpan *) spans->data, spans->len },
                   15);
    findings = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS });
    if (long_index != G_MAXUINT)
      assert_one_stall (findings, KP_CAUSE_UNKNOWN, g_array_index (spans, KpSpan, long_index),
                        120 * MS);
    else
      g_assert_cmpuint (findings->stalls->len, ==, 0);
    g_assert_cmpstr (get_first_id (findings), ==, "unexplained-loss");
    g_assert_cmpuint (((const KpFinding *) findings->list->pdata[0])->proof.stacks->len, >, 0);
  }
}

static void
test_range_has_its_part_of_a_stall (void)
{
  const KpSpan truth = { 200300 * MS, 204800 * MS };
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) before = NULL;
  g_autoptr (KpFindings) within = NULL;

  record_sleeps (&script, &(Sleeps){ VCPU, "get_signal", KP_LAYER_HOST_KERNEL, .spans = &truth, 1 },
                 210);
  before = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS, 190 * S, 200 * S });
  g_assert_cmpuint (before->stalls->len, ==, 0);
  within = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS, 202 * S, 203 * S });
  g_assert_false (assert_one_stall (within, KP_CAUSE_FROZEN_CGROUP, (KpSpan){ 202 * S, 203 * S }, 0)
                      ->has_ended);
  g_assert_cmpstr (get_first_id (within), ==, "vm-stalled");
}

static guint
count_stalls_of_idle_vcpu (const char *function, const char *irqchip)
{
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) findings = NULL;

  FEED (&script, KP_INPUT_FACT, .texts = { KP_FACT_IRQCHIP, irqchip });
  record_sleeps (&script,
                 &(Sleeps){ VCPU, function, KP_LAYER_HOST_KERNEL, TRUE,
                            .spans = &(KpSpan){ 1500 * MS, 5 * S }, 1 },
                 6);
  findings = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS });
  return findings->stalls->len;
}

static void
test_halt_is_no_pause (void)
{
  g_assert_cmpuint (count_stalls_of_idle_vcpu ("futex_wait", "on"), ==, 1);
  g_assert_cmpuint (count_stalls_of_idle_vcpu ("kvm_vcpu_block", "on"), ==, 0);
  g_assert_cmpuint (count_stalls_of_idle_vcpu ("futex_wait", "off"), ==, 0);
}

/* The main loop is far busier with something else at other times. */
static void
test_holder_has_its_stack_of_that_time (void)
{
  const KpSpan truth = { 6200 * MS, 8700 * MS };
  const Sleeps sleeps = { VCPU, "bql_lock_impl", KP_LAYER_HOST_USER, FALSE, MAIN, &truth, 1 };
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) findings = NULL;
  g_autofree char *cause = NULL;

  FEED (&script, KP_INPUT_FACT, .texts = { KP_FACT_HOLDERS, "named" });
  FEED (&script, KP_INPUT_THREAD, .tid = MAIN, .texts = { "qemu" },
        KP_ROW ((KpThreadRow){ 3, KP_ROLE_MAIN }));
  for (guint64 time_ns = 0; time_ns <= 20 * S; time_ns += 50 * MS) {
    const gboolean is_held = time_ns >= truth.from_ns && time_ns < truth.to_ns;

    if (time_ns % S == 0) {
      feed_sleeps (&script, &sleeps, time_ns / S);
      FEED (&script, KP_INPUT_MARK, .time_ns = T0 + time_ns);
    }
    FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_CPU, .time_ns = T0 + time_ns, .tid = MAIN,
          KP_ROW ((KpTickRow){ 50 * MS }),
          &(KpFrame){ .layer = KP_LAYER_HOST_USER,
                      is_held ? "qmp_dump_guest_memory" : "vnc_refresh" },
          1);
  }
  findings = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS });
  cause = kp_stall_explain (assert_one_stall (findings, KP_CAUSE_GLOBAL_LOCK, truth, 20 * MS),
                            findings->selection);
  g_assert_cmpstr (cause, ==,
                   "QEMU's global lock, held by the main loop, in qmp_dump_guest_memory");
  g_assert_cmpstr (get_first_id (findings), ==, "global-lock");
}

/* A hundred quick writes a second go on around the one that hangs. */
static void
test_hung_request_among_quick_ones (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (20);

  for (guint round = 0; round < N_ROUNDS; round++) {
    g_auto (Script) script = script_new ();
    const KpSpan truth = pick_stall (random);
    KpDiskRow totals = { 0, KP_DISK_WRITE };
    g_autoptr (KpFindings) findings = NULL;

    for (guint64 now_ns = 0; now_ns <= 15 * S; now_ns += S) {
      for (guint i = 0; i < 100; i++)
        kp_histogram_add (&totals.latency, MS / 10);
      if (truth.to_ns <= now_ns && now_ns < truth.to_ns + S)
        kp_histogram_add (&totals.latency, kp_span_length (truth));
      if (truth.from_ns < now_ns && now_ns < truth.to_ns)
        FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
              KP_ROW ((KpRequestRow){ 0, KP_DISK_WRITE, T0 + truth.from_ns }));
      FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_TOTALS, .texts = { "vda" },
            KP_ROW (totals));
      FEED (&script, KP_INPUT_MARK, .time_ns = T0 + now_ns);
    }
    findings = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS });
    assert_one_stall (findings, KP_CAUSE_STORAGE, truth, kp_span_length (truth) * 13 / 100);
    g_assert_cmpuint (findings->list->len, ==, 1);
    g_assert_cmpstr (get_first_id (findings), ==, "disk-hung");
  }
}

static void
test_too_many_are_counted (void)
{
  g_auto (Script) script = script_new ();
  g_autoptr (KpFindings) findings = NULL;
  KpClockRow clock = { T0 };

  for (guint second = 0; second <= 2 * 1030; second++) {
    clock.spent_ns[second % 2 == 0 ? KP_STATE_GUEST : KP_STATE_RUN_QUEUE] += second > 0 ? S : 0;
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_SCHEDULE, .tid = VCPU, KP_ROW (clock));
    FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
  }
  findings = judge (&script, (KpLoadOptions){ KP_DETAIL_TOTALS });
  g_assert_cmpuint (findings->stalls->len, ==, 1024);
  g_assert_nonnull (
      strstr (g_array_index (kp_profile_get_gaps (script.profile), KpGap, 0).summary, "; 6 of"));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/stalls/stop-is-found-wherever-it-lies", test_stop_is_found_wherever_it_lies);
  g_test_add_func ("/stalls/short-waits-are-no-stall", test_short_waits_are_no_stall);
  g_test_add_func ("/stalls/range-has-its-part-of-a-stall", test_range_has_its_part_of_a_stall);
  g_test_add_func ("/stalls/halt-is-no-pause", test_halt_is_no_pause);
  g_test_add_func ("/stalls/holder-has-its-stack-of-that-time",
                   test_holder_has_its_stack_of_that_time);
  g_test_add_func ("/stalls/hung-request-among-quick-ones", test_hung_request_among_quick_ones);
  g_test_add_func ("/stalls/too-many-are-counted", test_too_many_are_counted);
  return g_test_run ();
}
