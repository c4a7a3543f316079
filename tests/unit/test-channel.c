/* A made-up VM, whose true figures are known, is recorded through a channel that may lose, delay
 * and reorder its inputs. Whatever the channel does, the identities hold; if it is sound, so do the
 * figures. */
#include "src/record/journal.h"
#include "tests/unit/script.h"

#define N_SEEDS 60
#define N_SECONDS 8
#define STEP_NS (10 * MS)
#define N_THREADS 3
#define N_SITES 3
#define N_PLACES 4
#define QUEUE_DEPTH 4
#define MAX_DELAY 300

typedef struct {
  KpClockRow clock;
  KpThreadState state;
  KpWaitRow sites[2 * N_SITES], *site;
  KpPlaceRow places[N_PLACES], *place, exit;
} Thread;

typedef struct {
  guint due;
  KpInput input;
} Letter;

typedef struct {
  GRand *rand;
  double mischief; /* The chance that an input is lost, and twice that it is late. */
  Script script;
  GByteArray *journal_file;
  KpJournal *journal;
  GArray *letters;
  guint n_sent;

  guint64 now_ns;
  guint64 n_samples, n_ticks, open_ns;
  Thread threads[N_THREADS];
  KpDiskRow disk;
  KpRequestRow requests[QUEUE_DEPTH], carried;
} World;

static gboolean
happens (const World *self, double chance)
{
  return g_rand_double (self->rand) < chance;
}

static void
deliver (World *self, gboolean all)
{
  for (guint i = 0; i < self->letters->len;) {
    const Letter *letter = &g_array_index (self->letters, Letter, i);

    if (!all && letter->due > self->n_sent) {
      i++;
      continue;
    }
    kp_journal_add (self->journal, &letter->input, NULL);
    kp_recording_feed (self->script.recording, &letter->input);
    g_free ((gpointer) letter->input.row);
    g_array_remove_index (self->letters, i);
  }
}

/* Marks are the collector's own, and come in time. */
static void
send (World *self, KpInput input)
{
  const double mischief = input.kind < KP_INPUT_MARK ? self->mischief : 0;
  Letter letter = { ++self->n_sent, input };

  if (happens (self, mischief))
    return;
  if (happens (self, 2 * mischief))
    letter.due += g_rand_int_range (self->rand, 1, MAX_DELAY);
  letter.input.row = g_memdup2 (input.row, input.row_size);
  g_array_append_val (self->letters, letter);
  deliver (self, FALSE);
}

static void
send_sample (World *self, KpInput sample)
{
  static const KpFrame frames[] = {
    { .layer = KP_LAYER_GUEST_KERNEL, "one" },
    { .layer = KP_LAYER_GUEST_KERNEL, "other" },
    { .layer = KP_LAYER_HOST_USER, "main" },
  };

  sample.kind = KP_INPUT_SAMPLE;
  sample.time_ns = self->now_ns;
  sample.id = ++self->n_samples;
  sample.awaits = KP_AWAITS_GUEST;
  sample.frames = &frames[2];
  sample.n_frames = 1;
  send (self, sample);
  send (self,
        (KpInput){ KP_INPUT_GUEST_STACK, .id = sample.id, .frames = &frames[sample.id % 2], 1 });
}

static void
change_state (World *self, guint32 tid, Thread *thread)
{
  thread->state = g_rand_int_range (self->rand, tid == VCPU ? KP_STATE_GUEST : KP_STATE_RUNNING,
                                    KP_STATE_UNSPLIT);
  if (thread->state >= KP_STATE_IDLE) {
    thread->site = &thread->sites[2 * g_rand_int_range (self->rand, 0, N_SITES) +
                                  (thread->state == KP_STATE_IDLE)];
    if (happens (self, 0.5))
      send_sample (self,
                   (KpInput){ .subject = KP_SUBJECT_WAITS, .tid = tid, KP_ROW (*thread->site) });
    thread->site->count += thread->state <= KP_STATE_BLOCKED;
  }
  if (thread->state == KP_STATE_GUEST && thread->place != NULL) {
    thread->place->count++;
    thread->place->time_ns += thread->exit.time_ns;
    thread->place = NULL;
  } else if (thread->state != KP_STATE_GUEST && thread->place == NULL && tid == VCPU) {
    thread->place = &thread->places[g_rand_int_range (self->rand, 0, N_PLACES)];
    thread->exit = *thread->place;
    thread->exit.count = 1;
    thread->exit.time_ns = 0;
    if (happens (self, 0.2))
      send_sample (self, (KpInput){ .subject = KP_SUBJECT_EXITS, KP_ROW (thread->exit) });
  }
}

static void
run_thread (World *self, guint32 tid, Thread *thread, double restlessness)
{
  if (thread->state == KP_STATE_UNKNOWN || happens (self, restlessness))
    change_state (self, tid, thread);
  thread->clock.spent_ns[thread->state] += STEP_NS;
  if (thread->state == KP_STATE_IDLE || thread->state == KP_STATE_BLOCKED) {
    thread->site->total_ns += STEP_NS;
  } else if (thread->state == KP_STATE_RUN_QUEUE) {
    thread->site->queued_ns += STEP_NS;
  } else if (thread->state == KP_STATE_THROTTLED) {
    thread->site->throttled_ns += STEP_NS;
  } else {
    send_sample (
        self, (KpInput){ .subject = KP_SUBJECT_CPU, .tid = tid, KP_ROW ((KpTickRow){ STEP_NS }) });
    self->n_ticks++;
  }
  if (thread->state == KP_STATE_KVM || thread->state == KP_STATE_RUNNING)
    thread->exit.time_ns += STEP_NS;
}

static void
sample_request (World *self, KpRequestRow row)
{
  row.carried_ns = self->carried.carried_ns;
  row.carried_count = self->carried.carried_count;
  self->carried = (KpRequestRow){ 0 };
  send_sample (
      self, (KpInput){ .subject = KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER, KP_ROW (row) });
}

/* The first request may never end. A request's offset says whether it was sampled in flight. */
static void
run_request (World *self, guint handle, double speed)
{
  KpRequestRow *request = &self->requests[handle];

  if (request->start_ns == 0) {
    *request =
        (KpRequestRow){ 0, KP_DISK_WRITE, self->now_ns, handle, .offset = happens (self, 0.2) };
    if (request->offset)
      sample_request (self, *request);
  } else if (happens (self, handle == 0 ? speed / 100 : speed)) {
    request->latency_ns = self->now_ns - request->start_ns;
    kp_histogram_add (&self->disk.latency, request->latency_ns);
    if (request->offset) {
      send (self,
            (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_DONE, KP_ROW (*request) });
    } else if (happens (self, 0.2)) {
      sample_request (self, *request);
    } else {
      self->carried.carried_ns += request->latency_ns;
      self->carried.carried_count++;
    }
    request->start_ns = 0;
  }
}

static void
send_counters (World *self)
{
  for (guint32 tid = VCPU; tid < VCPU + N_THREADS; tid++) {
    const Thread *thread = &self->threads[tid - VCPU];

    send (self,
          (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_SCHEDULE, .tid = tid, KP_ROW (thread->clock) });
    for (guint i = 0; i < 2 * N_SITES; i++)
      send (self, (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = tid,
                             KP_ROW (thread->sites[i]) });
    for (guint i = 0; i < N_PLACES && tid == VCPU; i++)
      send (self, (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_ENDED, .tid = tid,
                             KP_ROW (thread->places[i]) });
    if (thread->place != NULL)
      send (self, (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_OPEN, .tid = tid,
                             KP_ROW (thread->exit) });
  }
  send (self, (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_TOTALS, .texts = { "vda" },
                         KP_ROW (self->disk) });
  self->open_ns = 0;
  for (guint i = 0; i < QUEUE_DEPTH; i++) {
    if (self->requests[i].start_ns == 0)
      continue;
    send (self, (KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_OPEN, .tid = WORKER,
                           KP_ROW (self->requests[i]) });
    self->open_ns += self->now_ns - self->requests[i].start_ns;
  }
  send (self, (KpInput){ KP_INPUT_MARK, .time_ns = self->now_ns });
}

static void
world_run (World *self, guint32 seed, double mischief)
{
  double restlessness, speed;

  *self = (World){ g_rand_new_with_seed (seed),
                   mischief,
                   script_new (),
                   g_byte_array_new (),
                   .letters = g_array_new (FALSE, FALSE, sizeof (Letter)),
                   .now_ns = T0,
                   .disk.op = KP_DISK_WRITE };
  self->journal = kp_journal_new (kp_sink_for_bytes (self->journal_file));
  restlessness = 1.0 / g_rand_int_range (self->rand, 1, 200);
  speed = 1.0 / g_rand_int_range (self->rand, 1, 50);
  for (Thread *thread = self->threads; thread < self->threads + N_THREADS; thread++) {
    thread->clock.born_ns = T0;
    for (guint i = 0; i < 2 * N_SITES; i++)
      thread->sites[i] = (KpWaitRow){ T0 + i, i % 2 };
    for (guint i = 0; i < N_PLACES; i++)
      thread->places[i] = (KpPlaceRow){ i % 2, i % KP_N_ACCESSES, i, 2 + i, T0 };
  }

  for (guint second = 0; second < N_SECONDS; second++) {
    send_counters (self);
    for (guint step = 0; step < S / STEP_NS; step++, self->now_ns += STEP_NS) {
      for (guint i = 0; i < N_THREADS; i++)
        run_thread (self, VCPU + i, &self->threads[i], restlessness);
      for (guint i = 0; i < QUEUE_DEPTH; i++)
        run_request (self, i, speed);
    }
  }
  send_counters (self);
  deliver (self, TRUE);
}

static void
world_clear (World *self)
{
  g_array_unref (self->letters);
  kp_journal_free (self->journal);
  g_byte_array_unref (self->journal_file);
  script_clear (&self->script);
  g_rand_free (self->rand);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (World, world_clear)

enum {
  TICKS,
  WALL,
  BLOCKED,
  WAITED,
  QUEUED,
  THROTTLED,
  N_EXITS,
  EXIT_TIME,
  N_REQUESTS,
  DISK_TIME,
  IO_TIME,
  N_FIGURES
};

static void
add_figures (Script *script, guint64 from_ns, guint64 to_ns, guint64 figures[N_FIGURES])
{
  script_select (script, from_ns, to_ns);
  script_assert_identities (script);
  figures[TICKS] += script_sum_stacks (script, KP_EVENT_CPU, NULL).count;
  figures[WALL] += script_sum_tallies (script, KP_TALLY_BUDGET, KP_BUDGET_WALL).sum;
  figures[BLOCKED] += script_sum_tallies (script, KP_TALLY_BUDGET, KP_BUDGET_BLOCKED).sum;
  figures[WAITED] += script_sum_stacks (script, KP_EVENT_WAIT, NULL).weight_ns;
  figures[QUEUED] += script_sum_stacks (script, KP_EVENT_QUEUE, "[queued]").weight_ns;
  figures[THROTTLED] += script_sum_stacks (script, KP_EVENT_QUEUE, "[throttled]").weight_ns;
  figures[N_EXITS] += script_sum_tallies (script, KP_TALLY_EXIT, NULL).count;
  figures[EXIT_TIME] += script_sum_tallies (script, KP_TALLY_EXIT, NULL).sum;
  figures[N_REQUESTS] += script_sum_tallies (script, KP_TALLY_DISK_TIME, NULL).count;
  figures[DISK_TIME] += script_sum_tallies (script, KP_TALLY_DISK_TIME, NULL).sum;
  figures[IO_TIME] += script_sum_stacks (script, KP_EVENT_IO, NULL).weight_ns;
}

static void
test_sound_channel_gives_the_truth (void)
{
  for (guint32 seed = 0; seed < N_SEEDS / 3; seed++) {
    guint64 truth[N_FIGURES] = { [WALL] = N_THREADS * (N_SECONDS * S) }, found[N_FIGURES] = { 0 };
    const Thread *vcpu;
    g_auto (World) world;

    world_run (&world, seed, 0);
    vcpu = &world.threads[0];
    truth[TICKS] = world.n_ticks;
    for (const Thread *thread = world.threads; thread < world.threads + N_THREADS; thread++) {
      truth[BLOCKED] += thread->clock.spent_ns[KP_STATE_BLOCKED];
      truth[QUEUED] += thread->clock.spent_ns[KP_STATE_RUN_QUEUE];
      truth[THROTTLED] += thread->clock.spent_ns[KP_STATE_THROTTLED];
      truth[WAITED] +=
          thread->clock.spent_ns[KP_STATE_BLOCKED] + thread->clock.spent_ns[KP_STATE_IDLE];
    }
    truth[N_EXITS] = vcpu->place != NULL;
    for (guint i = 0; i < N_PLACES; i++)
      truth[N_EXITS] += vcpu->places[i].count;
    truth[EXIT_TIME] = vcpu->clock.spent_ns[KP_STATE_KVM] + vcpu->clock.spent_ns[KP_STATE_RUNNING];
    truth[N_REQUESTS] = world.disk.latency.count;
    truth[DISK_TIME] = truth[IO_TIME] = world.disk.latency.sum + world.open_ns;

    g_test_message ("seed %u", seed);
    add_figures (&world.script, 0, 0, found);
    for (guint i = 0; i < N_FIGURES; i++)
      g_assert_cmpuint (found[i], ==, truth[i]);
  }
}

/* Each is read as a recording that was killed, and then as one that ended. */
static void
test_identities_survive_any_channel (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    guint64 killed[N_FIGURES] = { 0 }, whole[N_FIGURES] = { 0 }, parts[N_FIGURES] = { 0 };
    g_auto (World) world;
    guint64 cut_ns;

    g_test_message ("seed %u", seed);
    world_run (&world, seed, 0.005 * seed);
    add_figures (&world.script, 0, 0, killed);
    send (&world, (KpInput){ KP_INPUT_END });
    add_figures (&world.script, 0, 0, whole);
    g_assert_cmpmem (killed + WALL, sizeof killed - sizeof *killed, whole + WALL,
                     sizeof whole - sizeof *whole);
    g_assert_cmpuint (whole[TICKS], <=, world.n_ticks);
    g_assert_cmpuint (whole[N_REQUESTS], <=, world.disk.latency.count);
    g_assert_cmpuint (whole[IO_TIME], ==, whole[DISK_TIME]);

    cut_ns = g_rand_int_range (world.rand, 1, N_SECONDS) * S;
    add_figures (&world.script, 0, cut_ns, parts);
    add_figures (&world.script, cut_ns, 0, parts);
    g_assert_cmpmem (parts, sizeof parts, whole, sizeof whole);

    cut_ns -= g_rand_int_range (world.rand, 1, S);
    add_figures (&world.script, cut_ns, cut_ns + g_rand_int_range (world.rand, 1, 2 * S), parts);
  }
}

static void
test_journal_gives_the_same_bytes (void)
{
  g_auto (Script) again = script_new ();
  g_autoptr (GBytes) journal = NULL;
  g_auto (World) world;

  world_run (&world, 1, 0.1);
  send (&world, (KpInput){ KP_INPUT_END });
  journal = g_bytes_new (world.journal_file->data, world.journal_file->len);
  g_assert_true (kp_journal_replay (journal, kp_recording_get_feed (again.recording), NULL));
  g_assert_cmpmem (again.file->data, again.file->len, world.script.file->data,
                   world.script.file->len);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/channel/sound-channel", test_sound_channel_gives_the_truth);
  g_test_add_func ("/channel/any-channel", test_identities_survive_any_channel);
  g_test_add_func ("/channel/journal", test_journal_gives_the_same_bytes);
  return g_test_run ();
}
