/* Each subject's arithmetic, on inputs whose right answer is plain. */
#include "tests/unit/caps.h"
#include "tests/unit/script.h"

#define NOT_TAKEN "[stack cut: not-taken]"
#define USER_FRAME(function) .frames = &(KpFrame){ .layer = KP_LAYER_HOST_USER, function }, 1

static void
mark (Script *script, guint second)
{
  FEED (script, KP_INPUT_MARK, .time_ns = T0 + second * S);
}

static void
feed_clock (Script *script, guint32 tid, KpClockRow row)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_SCHEDULE, .tid = tid, KP_ROW (row));
}

static void
feed_writes (Script *script, guint64 count, guint64 time_ns)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_TOTALS, .texts = { "vda" },
        KP_ROW ((KpDiskRow){ 0, KP_DISK_WRITE, { count, time_ns }, { count } }));
}

static guint64
get_budget (const Script *script, const char *state)
{
  return script_sum_tallies (script, KP_TALLY_BUDGET, state).sum;
}

/* BPF met the worker 23 s before the recording began, and its row comes only after that. */
static void
test_wall_time_starts_with_the_recording (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  for (guint i = 1; i <= 3; i++) {
    feed_clock (
        &script, WORKER,
        (KpClockRow){ T0 - 23 * S,
                      .spent_ns = { [KP_STATE_IDLE] = 24 * S, [KP_STATE_RUNNING] = (i - 1) * S } });
    mark (&script, i);
  }
  script_select (&script, 0, 0);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_WALL), ==, 3 * S);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_IDLE), ==, S);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_RUNNING), ==, 2 * S);
}

static void
test_brief_thread_has_its_life (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  feed_clock (&script, WORKER,
              (KpClockRow){ T0 + 200 * MS, T0 + 500 * MS, { [KP_STATE_RUNNING] = 300 * MS } });
  mark (&script, 1);
  mark (&script, 2);
  script_select (&script, 0, 0);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_WALL), ==, 300 * MS);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_RUNNING), ==, 300 * MS);
}

static void
test_sampled_vcpu_is_split_like_its_windows (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  feed_clock (&script, VCPU,
              (KpClockRow){ T0, .spent_ns = { [KP_STATE_GUEST] = 75 * MS,
                                              [KP_STATE_KVM] = 25 * MS,
                                              [KP_STATE_UNSPLIT] = 900 * MS } });
  mark (&script, 1);
  script_select (&script, 0, 0);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_GUEST), ==, 750 * MS);
  g_assert_cmpuint (get_budget (&script, KP_BUDGET_KVM), ==, 250 * MS);
}

/* A site explains 600 ms of each second's 800, and its stack is taken only in the third. */
static void
test_waits_add_up_to_blocked_time (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  for (guint64 i = 1; i <= 3; i++) {
    if (i == 3)
      FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_WAITS, .time_ns = T0 + 2 * S, WORKER,
            KP_ROW ((KpWaitRow){ T0, FALSE, 2, 1200 * MS }), USER_FRAME ("fdatasync"));
    feed_clock (
        &script, WORKER,
        (KpClockRow){
            T0,
            .spent_ns = { [KP_STATE_BLOCKED] = i * 800 * MS, [KP_STATE_RUNNING] = i * 200 * MS } });
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = WORKER,
          KP_ROW ((KpWaitRow){ T0, FALSE, i, i * 600 * MS }));
    mark (&script, i);
    script_select (&script, 0, 0);
    g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, NULL).weight_ns, ==, i * 800 * MS);
  }
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "fdatasync").weight_ns, ==,
                    1800 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "fdatasync").count, ==, 3);
  script_select (&script, 0, S);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "fdatasync").weight_ns, ==,
                    600 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, NOT_TAKEN).weight_ns, ==, 200 * MS);
}

static void
feed_blocked (Script *script, guint second, KpWaitRow row)
{
  feed_clock (script, WORKER, (KpClockRow){ T0, .spent_ns = { [KP_STATE_BLOCKED] = second * S } });
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = WORKER, KP_ROW (row));
  mark (script, second);
}

/* Two callers are picked in turn, and the sleeps of one are four times as long. */
static void
test_callers_share_a_site_by_their_sleeps (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  for (guint64 i = 0; i < 10; i++)
    FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_WAITS, .time_ns = T0 + i * 100 * MS, WORKER,
          KP_ROW ((KpWaitRow){ T0, FALSE, i * 50, i * 100 * MS,
                               .picked_ns = i % 2 == 1 ? 40 * MS : 160 * MS }),
          USER_FRAME (i % 2 == 0 ? "brief" : "long"));
  feed_blocked (&script, 1, (KpWaitRow){ T0, FALSE, 500, S, .picked_ns = 160 * MS });
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "long").weight_ns, >=, 800 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, NULL).weight_ns, ==, S);
}

/* The stall begins at 400 ms, is noticed at the first mark, and has its stack only after that. */
static void
test_stall_takes_no_other_callers_stack (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_WAITS, .time_ns = T0, WORKER,
        KP_ROW ((KpWaitRow){ T0 }), USER_FRAME ("brief"));
  feed_blocked (&script, 1, (KpWaitRow){ T0, FALSE, 9, S, TRUE, .stall_since_ns = T0 + 400 * MS });
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_WAITS, .time_ns = T0 + 400 * MS, WORKER,
        KP_ROW ((KpWaitRow){ T0, FALSE, 9, 400 * MS, TRUE }), USER_FRAME ("stall"));
  feed_blocked (&script, 2, (KpWaitRow){ T0, FALSE, 9, 2 * S, TRUE });
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "brief").weight_ns, ==, 400 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "stall").weight_ns, ==, 1600 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_WAIT, "stall").count, ==, 1);
}

/* One exit keeps its vCPU in QEMU for two seconds and a half. */
static void
test_long_exit_is_spread (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  for (guint64 i = 1; i <= 3; i++) {
    const guint64 time_ns = MIN (i * S, 2500 * MS);

    feed_clock (
        &script, VCPU,
        (KpClockRow){
            T0, .spent_ns = { [KP_STATE_RUNNING] = time_ns, [KP_STATE_GUEST] = i * S - time_ns } });
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, i < 3 ? KP_EXITS_OPEN : KP_EXITS_ENDED,
          .tid = VCPU, KP_ROW ((KpPlaceRow){ 1, KP_ACCESS_PORT, 0x3f8, .count = 1, time_ns }));
    mark (&script, i);
    script_select (&script, (i - 1) * S, i * S);
    g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_EXIT_PORT, NULL).sum, ==,
                      time_ns - (i - 1) * S);
    script_assert_identities (&script);
  }
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_EXIT, NULL).count, ==, 1);
}

static void
test_sampled_exits_are_fitted (void)
{
  g_auto (Script) script = script_new ();

  for (guint64 i = 0; i <= 1; i++) {
    feed_clock (
        &script, VCPU,
        (KpClockRow){
            T0, .spent_ns = { [KP_STATE_KVM] = i * 400 * MS, [KP_STATE_GUEST] = i * 600 * MS } });
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_VCPU, .tid = VCPU,
          KP_ROW ((KpVcpuRow){ 0, 5 + i * 100001, 10 }));
    for (guint64 port = 0; port < 1000; port++)
      FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_ENDED, .tid = VCPU,
            KP_ROW ((KpPlaceRow){ 1, KP_ACCESS_PORT, port, .count = i * 90, i * MS }));
    mark (&script, i);
  }
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_EXIT, NULL).count, ==, 100001);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_EXIT, NULL).sum, ==, 400 * MS);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_EXIT_SITE, NULL).count, >, 40000);
  script_assert_identities (&script);
}

static void
test_missed_latency_is_not_charged (void)
{
  g_auto (Script) script = script_new ();

  feed_writes (&script, 0, 0);
  mark (&script, 0);
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
        KP_ROW ((KpRequestRow){ 0, KP_DISK_WRITE, T0 + MS }), USER_FRAME ("io_submit"));
  for (guint i = 1; i <= 30; i++) {
    feed_writes (&script, 1, 48 * MS);
    mark (&script, i);
  }
  FEED (&script, KP_INPUT_END);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, NULL).weight_ns, ==, 48 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, "io_submit").count, ==, 1);
}

/* A synchronous request has its stack taken only as it ends. */
static void
test_long_request_is_spread (void)
{
  KpRequestRow request = { 0, KP_DISK_WRITE, T0 + 500 * MS };
  g_auto (Script) script = script_new ();

  for (guint i = 0; i <= 5; i++) {
    feed_writes (&script, 0, 0);
    if (i > 0)
      FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
            KP_ROW (request));
    mark (&script, i);
  }
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, NOT_TAKEN).weight_ns, ==, 4500 * MS);

  request.latency_ns = 4750 * MS;
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER, KP_ROW (request),
        USER_FRAME ("pwrite"));
  feed_writes (&script, 1, request.latency_ns);
  mark (&script, 6);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, "pwrite").weight_ns, ==, 4750 * MS);
  script_assert_identities (&script);
  script_select (&script, 2 * S, 3 * S);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, "pwrite").weight_ns, ==, S);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_DISK_TIME, "vda").sum, ==, S);
}

/* Two samples of 1 ms each were taken for 30 ms and 10 ms of others, and there were 80 ms in fact.
 */
static void
test_samples_share_the_rest (void)
{
  g_auto (Script) script = script_new ();

  feed_writes (&script, 0, 0);
  mark (&script, 0);
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
        KP_ROW ((KpRequestRow){ 0, KP_DISK_WRITE, T0 + MS, 1, MS, .carried_ns = 30 * MS, 30 }),
        USER_FRAME ("three"));
  FEED (&script, KP_INPUT_SAMPLE, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
        KP_ROW ((KpRequestRow){ 0, KP_DISK_WRITE, T0 + MS, 2, MS, .carried_ns = 10 * MS, 10 }),
        USER_FRAME ("one"));
  feed_writes (&script, 82, 82 * MS);
  mark (&script, 1);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, "three").weight_ns, ==, 61 * MS);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_IO, "one").count, ==, 21);
}

static void
test_counts_start_at_the_first_mark (void)
{
  g_auto (Script) script = script_new ();

  for (guint64 i = 0; i <= 2; i++) {
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_MEMORY, .texts = { KP_TALLY_MAJOR_FAULTS },
          KP_ROW ((KpCountRow){ 1000 + 7 * i }));
    mark (&script, i);
  }
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_MAJOR_FAULTS, NULL).count, ==, 14);
}

static void
feed_guest_tick (Script *script, guint64 id)
{
  FEED (script, KP_INPUT_SAMPLE, KP_SUBJECT_CPU, .time_ns = T0 + id, VCPU, id, KP_AWAITS_GUEST,
        KP_ROW ((KpTickRow){ 10 * MS }),
        .frames = &(KpFrame){ KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL }, 1);
}

static void
name_guest_tick (Script *script, guint64 id, const char *function)
{
  FEED (script, KP_INPUT_GUEST_STACK, .id = id,
        .frames = &(KpFrame){ .layer = KP_LAYER_GUEST_KERNEL, function }, 1);
}

/* The file is read at each step, as that of a recorder that was killed there. */
static void
test_nothing_waits_for_a_name (void)
{
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  feed_guest_tick (&script, 1);
  feed_guest_tick (&script, 2);
  for (guint i = 1; i <= 70; i++)
    mark (&script, i);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, "[guest]").count, ==, 2);

  name_guest_tick (&script, 1, "vfs_read");
  mark (&script, 71);
  FEED (&script, KP_INPUT_END);
  script_select (&script, 0, S);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, "vfs_read_[g]").count, ==, 1);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, NULL).count, ==, 2);
}

/* It comes after the last mark, as an agent's last answers do. */
static void
test_name_is_kept_without_an_event (void)
{
  const KpFrame given = {
    .name = "copy", .mapping = { "/bin/dd", "abcd" }, .offset = 0x1ff, .function_offset = 0x100
  };
  g_auto (Script) script = script_new ();
  const KpStackTable *stacks;
  const KpFrame *kept;

  mark (&script, 0);
  mark (&script, 1);
  FEED (&script, KP_INPUT_GUEST_NAME, .frames = &given, 1);
  FEED (&script, KP_INPUT_END);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, NULL).count, ==, 0);

  stacks = kp_profile_get_stacks (script.profile);
  g_assert_cmpuint (kp_stack_table_count_frames (stacks), ==, 1);
  kept = kp_stack_table_get_frame (stacks, 0);
  g_assert_true (kp_frame_names_guest_code (kept) && kp_frames_share_file (kept, &given));
  g_assert_cmpstr (kept->name, ==, "copy");
  g_assert_cmphex (kept->function_offset, ==, 0x100);
  g_assert_cmphex (kept->offset, ==, 0x1ff);
}

static void
test_endless_late_names_are_bounded (void)
{
  const guint n_names = 400000;
  g_auto (Script) script = script_new ();

  mark (&script, 0);
  for (guint64 i = 0; i < n_names; i++)
    FEED (&script, KP_INPUT_GUEST_NAME,
          .frames = &(
              KpFrame){ .name = "f", .mapping = { "/bin/dd" }, .offset = i, .function_offset = i },
          1);
  mark (&script, 1);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_LOST, "guest-names").count, >,
                    n_names / 2);
}

/* 160 MB of names that don't pack, and then one that was known before them. */
static void
test_endless_names_are_bounded (void)
{
  const guint n_names = 40000;
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);
  g_autofree char *name = g_strnfill (4000, 'x');
  g_auto (Script) script = script_new ();
  guint64 n_folded;

  for (guint i = 0; name[i] != '\0'; i++)
    name[i] = (char) g_rand_int_range (rand, 'a', 'z');
  mark (&script, 0);
  for (guint i = 1; i <= n_names + 2; i++) {
    for (guint j = 0; j < 200; j++)
      name[g_rand_int_range (rand, 0, 4000)] = (char) g_rand_int_range (rand, 'a', 'z');
    feed_guest_tick (&script, i);
    name_guest_tick (&script, i, i == 1 || i == n_names + 2 ? "vfs_read" : name);
    if (i % 100 == 0)
      mark (&script, i / 100);
  }
  FEED (&script, KP_INPUT_END);

  g_assert_cmpuint (script.file->len, <, 2 << 20);
  script_select (&script, 0, 0);
  n_folded = script_sum_tallies (&script, KP_TALLY_LOST, "guest-names").count;
  g_assert_cmpuint (n_folded, >, n_names - 1200);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, "(hidden code)_[g]").count, ==,
                    n_folded);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, "vfs_read_[g]").count, ==, 2);
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, NULL).count, ==, n_names + 2);
}

/* Few names, in deep stacks that never repeat. */
static void
test_endless_stacks_are_bounded (void)
{
  const guint n_stacks = 20000;
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);
  g_auto (Script) script = script_new ();
  KpFrame frames[190];

  mark (&script, 0);
  for (guint i = 1; i <= n_stacks; i++) {
    for (gsize j = 0; j < G_N_ELEMENTS (frames); j++)
      frames[j] = (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL, "f", .offset = g_rand_int (rand) };
    feed_guest_tick (&script, i);
    FEED (&script, KP_INPUT_GUEST_STACK, .id = i, .frames = frames, G_N_ELEMENTS (frames));
    if (i % 100 == 0)
      mark (&script, i / 100);
  }
  g_assert_cmpuint (script.file->len, <, (4 << 20) + 128 * n_stacks);
  script_select (&script, 0, 0);
  g_assert_cmpuint (script_sum_tallies (&script, KP_TALLY_LOST, "guest-names").count, >,
                    n_stacks * 85 / 100);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (200, 60);
  g_test_add_func ("/schedule/wall-time", test_wall_time_starts_with_the_recording);
  g_test_add_func ("/schedule/brief-thread", test_brief_thread_has_its_life);
  g_test_add_func ("/schedule/sampled-vcpu", test_sampled_vcpu_is_split_like_its_windows);
  g_test_add_func ("/waits/add-up", test_waits_add_up_to_blocked_time);
  g_test_add_func ("/waits/callers-share-a-site", test_callers_share_a_site_by_their_sleeps);
  g_test_add_func ("/waits/stall-has-its-own-stack", test_stall_takes_no_other_callers_stack);
  g_test_add_func ("/exits/long", test_long_exit_is_spread);
  g_test_add_func ("/exits/sampled", test_sampled_exits_are_fitted);
  g_test_add_func ("/disks/missed-latency", test_missed_latency_is_not_charged);
  g_test_add_func ("/disks/long", test_long_request_is_spread);
  g_test_add_func ("/disks/sampled", test_samples_share_the_rest);
  g_test_add_func ("/counts/baseline", test_counts_start_at_the_first_mark);
  g_test_add_func ("/stacks/late-name", test_nothing_waits_for_a_name);
  g_test_add_func ("/stacks/name-without-event", test_name_is_kept_without_an_event);
  g_test_add_func ("/stacks/endless-late-names", test_endless_late_names_are_bounded);
  g_test_add_func ("/stacks/endless-names", test_endless_names_are_bounded);
  g_test_add_func ("/stacks/endless-stacks", test_endless_stacks_are_bounded);
  return g_test_run ();
}
