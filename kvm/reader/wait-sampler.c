#include "kvm/reader/wait-sampler.h"

#include "kvm/reader/wait-tally.h"
#include "src/base/time.h"

#define MAX_RESTLESS_LOOKS 64 /* In a round. */
#define MAX_STILL_LOOKS 1024  /* From poll to poll. */
#define MAX_FIRST_LOOKS 32768
#define BRANCHES_PER_ROUND 48

/* What a round doesn't use is saved up, for a burst. */
#define STACKS_PER_ROUND 8
#define MAX_SAVED_STACKS 192
#define STILL_STACKS_PER_ROUND 2

#define RESTLESS_POLLS 3 /* After it last stirred. */
#define MOST_CALM_TASKS 0.2
#define PATIENT_POLLS 3
#define VERSION_TRAIL_LINES 16
#define MAX_TRIPS 64
#define NO_ROUND G_MAXUINT

typedef struct {
  KpTaskId id;
  gboolean was_seen;
  guint64 n_switches;
  guint64 seen_since_ns; /* With that many. */
  KpWaitSite *site;      /* (nullable): its stack since then. */
  guint32 lock;
  KpTrail *trail; /* (nullable) */

  guint n_restless_polls;
  gboolean is_restless;  /* Until the next poll. */
  guint due_round;       /* Of one that isn't. */
  guint n_unseen_rounds; /* In which it may have been there before it was found. */
} Task;

/* Stacks are shared out among these, so that no crowd can hide the few tasks that matter. */
typedef enum {
  CROWD_RESTLESS,
  CROWD_STIRRED, /* It was taken to be still. */
  CROWD_STILL,
  N_CROWDS,
} Crowd;

typedef struct {
  Task *task;
  KpWaitWeight weight;
} Look;

struct _KpWaitSampler {
  const KpTaskStacker *stacker;
  const KpTasks *tasks;
  KpWaitTally *tally;
  GRand *dice;
  GArray *frames;
  KpTrail *version_trail;
  KpTrail *common_trail; /* For the tasks that have none; threads share much of theirs. */

  GPtrArray *all; /* Of Task, by rising ids. */
  guint64 version;
  guint n_rounds_unlisted;
  guint list_interval;

  guint n_polls;
  guint n_rounds;     /* Since the last poll. */
  guint still_stride; /* One still task in so many is due. */
  guint n_saved_stacks;
  gboolean has_missed;
  guint n_polls_with_misses;
};

static void
task_free (gpointer data)
{
  Task *task = data;

  if (task == NULL)
    return;
  kp_wait_site_unref (task->site);
  kp_trail_free (task->trail);
  g_free (task);
}

static Task *
task_new (const KpWaitSampler *self, const KpTaskId *id)
{
  return g_memdup2 (&(Task){ *id, .n_restless_polls = 1, .is_restless = TRUE, .due_round = NO_ROUND,
                             .n_unseen_rounds = self->n_rounds_unlisted },
                    sizeof (Task));
}

static void
list_tasks (KpWaitSampler *self)
{
  gboolean is_whole;
  guint n_branches, next = 0;
  g_autoptr (GArray) ids = kp_tasks_list (self->tasks, &is_whole, &n_branches);
  g_autoptr (GPtrArray) before = self->all;
  Task **known = (Task **) before->pdata;

  self->all = g_ptr_array_new_full (ids->len, task_free);
  for (guint i = 0; i < ids->len; i++) {
    const KpTaskId *id = &g_array_index (ids, KpTaskId, i);

    while (next < before->len && known[next]->id.tid < id->tid)
      next++;
    if (next < before->len && known[next]->id.tid == id->tid &&
        known[next]->id.pid_gva == id->pid_gva)
      g_ptr_array_add (self->all, g_steal_pointer (&known[next++]));
    else
      g_ptr_array_add (self->all, task_new (self, id));
  }
  self->list_interval = (n_branches + ids->len / 256) / BRANCHES_PER_ROUND;
  self->has_missed |= !is_whole;
  if (!is_whole)
    self->version = 0;
}

/* A large tree is read less often. A task that it then has first stands for those that came and
 * went unseen. */
static void
follow_tasks (KpWaitSampler *self)
{
  guint64 version;

  if (self->n_rounds_unlisted < self->list_interval) {
    self->n_rounds_unlisted++;
    return;
  }
  version = kp_tasks_read_version (self->tasks, self->version_trail);
  if (version != self->version) {
    self->version = version;
    list_tasks (self);
  }
  self->n_rounds_unlisted = 0;
}

/* Returns: whether it has run since it was last seen. */
static gboolean
note_state (Task *task, const KpTaskState *state)
{
  const gboolean has_run =
      state->is_on_cpu || (task->was_seen && state->n_switches != task->n_switches);

  if (has_run || !task->was_seen) {
    g_clear_pointer (&task->site, kp_wait_site_unref);
    task->n_switches = state->n_switches;
    task->seen_since_ns = kp_now_ns ();
    task->was_seen = TRUE;
  }
  if (has_run || (state->flags & ~KP_EVENT_IDLE) != 0)
    task->n_restless_polls = RESTLESS_POLLS;
  return has_run;
}

/* The kernel's own threads are many, and all that a signal could wake are waiting for work. */
static gboolean
is_left_out (const KpTaskState *state)
{
  return state->is_on_cpu || state->has_ended ||
         (state->is_kernels && (state->flags & ~KP_EVENT_IDLE) == 0);
}

static void
add_sample (KpWaitSampler *self, const Task *task, guint flags, KpWaitWeight weight)
{
  if ((flags & KP_TASK_UNINTERRUPTIBLE) && kp_now_ns () - task->seen_since_ns >= KP_STUCK_NS)
    flags |= KP_TASK_STUCK;
  if (weight.tasks > 0)
    kp_wait_tally_add (self->tally, (KpWait){ task->site, flags, task->lock }, weight);
}

/* One that needs a stack counts by its state when that is taken, whatever it is now. Otherwise a
 * brief wait would have to be met twice. */
static void
judge (KpWaitSampler *self, Look look, GArray *const crowds[N_CROWDS])
{
  Task *task = look.task;
  KpTaskState state;
  gboolean has_run;

  if (!kp_tasks_read_state (self->tasks, task->id.gva, &state)) {
    self->has_missed = TRUE;
    return;
  }
  has_run = note_state (task, &state);
  if (state.has_ended || (is_left_out (&state) && !state.is_on_cpu))
    return;
  if (task->site != NULL)
    add_sample (self, task, state.flags, look.weight);
  else if (look.weight.is_for_round)
    g_array_append_val (crowds[CROWD_RESTLESS], look);
  else
    g_array_append_val (
        crowds[has_run || (state.flags & ~KP_EVENT_IDLE) != 0 ? CROWD_STIRRED : CROWD_STILL], look);
}

static void
look_at (KpWaitSampler *self, const Look *looks, guint n_looks, GArray *const crowds[N_CROWDS])
{
  KpTaskId *ids[KP_TASKS_PER_GLANCE];

  for (guint i = 0; i < n_looks; i++)
    ids[i] = &looks[i].task->id;
  kp_tasks_look_up (self->tasks, ids, n_looks);
  kp_glance_begin (self->tasks->glance, NULL, MAX_TRIPS);
  for (guint i = 0; i < n_looks; i++)
    if (ids[i]->gva != 0)
      kp_tasks_want_state (self->tasks, ids[i]->gva);
  for (guint i = 0; i < n_looks; i++)
    if (ids[i]->gva != 0)
      judge (self, looks[i], crowds);
}

static void
take_stack (KpWaitSampler *self, Look look)
{
  Task *task = look.task;
  KpTaskPortrait portrait;

  if (task->trail == NULL && look.weight.is_for_round)
    task->trail = kp_trail_copy (self->common_trail, KP_TASK_TRAIL_LINES);
  if (!kp_task_stacker_build (self->stacker, &task->id,
                              task->trail != NULL ? task->trail : self->common_trail, &portrait,
                              self->frames)) {
    task->id.gva = 0;
    return;
  }
  note_state (task, &portrait.state);
  if (is_left_out (&portrait.state))
    return;
  task->site = kp_wait_tally_find_site (self->tally, self->frames);
  task->lock = portrait.lock;
  add_sample (self, task, portrait.state.flags, look.weight);
  if (!portrait.has_stack || kp_wait_tally_is_full (self->tally))
    g_clear_pointer (&task->site, kp_wait_site_unref);
}

/* Keeps @n_kept of @looks, at random, and has them stand for all. */
static void
thin_out (KpWaitSampler *self, GArray *array, guint n_kept)
{
  Look *looks = (Look *) array->data;

  if (n_kept >= array->len)
    return;
  for (guint i = 0; i < n_kept; i++) {
    const guint other = g_rand_int_range (self->dice, (gint32) i, (gint32) array->len);
    const Look picked = looks[other];

    looks[other] = looks[i];
    looks[i] = picked;
    looks[i].weight.tasks *= (double) array->len / n_kept;
  }
  g_array_set_size (array, n_kept);
}

/* Each crowd gets an even share, and what the smaller ones leave. */
static void
take_stacks (KpWaitSampler *self, GArray *const crowds[N_CROWDS], guint max_still)
{
  const guint wanted[N_CROWDS] = { crowds[CROWD_RESTLESS]->len, crowds[CROWD_STIRRED]->len,
                                   MIN (crowds[CROWD_STILL]->len, max_still) };
  guint given[N_CROWDS] = { 0 };

  self->n_saved_stacks = MIN (self->n_saved_stacks + STACKS_PER_ROUND, MAX_SAVED_STACKS);
  for (guint turn = 0; turn < N_CROWDS * MAX_SAVED_STACKS && self->n_saved_stacks > 0; turn++) {
    if (given[turn % N_CROWDS] < wanted[turn % N_CROWDS]) {
      given[turn % N_CROWDS]++;
      self->n_saved_stacks--;
    }
  }
  for (Crowd crowd = 0; crowd < N_CROWDS; crowd++) {
    thin_out (self, crowds[crowd], given[crowd]);
    for (guint i = 0; i < crowds[crowd]->len; i++)
      take_stack (self, g_array_index (crowds[crowd], Look, i));
  }
}

static GArray *
make_looks (void)
{
  return g_array_new (FALSE, FALSE, sizeof (Look));
}

static void
sample (KpWaitSampler *self, const GArray *looks, guint max_still_stacks)
{
  GArray *const crowds[N_CROWDS] = { make_looks (), make_looks (), make_looks () };

  for (guint first = 0; first < looks->len; first += KP_TASKS_PER_GLANCE)
    look_at (self, &g_array_index (looks, Look, first),
             MIN (looks->len - first, KP_TASKS_PER_GLANCE), crowds);
  take_stacks (self, crowds, max_still_stacks);
  for (Crowd crowd = 0; crowd < N_CROWDS; crowd++)
    g_array_unref (crowds[crowd]);
}

static void
add_restless (KpWaitSampler *self, GArray *looks)
{
  for (guint i = 0; i < self->all->len; i++) {
    Task *task = self->all->pdata[i];

    if (task->is_restless)
      g_array_append_vals (looks, &(Look){ task, { 1 + task->n_unseen_rounds, TRUE } }, 1);
    task->n_unseen_rounds = 0;
  }
  thin_out (self, looks, MAX_RESTLESS_LOOKS);
}

static void
add_still (KpWaitSampler *self, guint last_round, GArray *looks)
{
  for (guint i = 0; i < self->all->len; i++) {
    Task *task = self->all->pdata[i];

    if (task->due_round <= last_round) {
      g_array_append_vals (looks, &(Look){ task, { self->still_stride } }, 1);
      task->due_round = NO_ROUND;
    }
  }
}

/* Decides how each task is sampled until the next poll. */
static void
plan (KpWaitSampler *self)
{
  guint n_still = 0;

  for (guint i = 0; i < self->all->len; i++) {
    Task *task = self->all->pdata[i];

    task->is_restless = task->n_restless_polls > 1;
    task->n_restless_polls -= task->n_restless_polls > 0;
    n_still += !task->is_restless;
    if (!task->is_restless)
      g_clear_pointer (&task->trail, kp_trail_free);
  }
  self->still_stride = MAX ((n_still + MAX_STILL_LOOKS - 1) / MAX_STILL_LOOKS, 1);
  for (guint i = 0, turn = self->n_polls++; i < self->all->len; i++) {
    Task *task = self->all->pdata[i];

    task->due_round =
        !task->is_restless && turn++ % self->still_stride == 0
            ? (guint) g_rand_int_range (self->dice, 0, (gint32) MAX (self->n_rounds, 1))
            : NO_ROUND;
  }
  self->n_rounds = 0;
}

KpWaitSampler *
kp_wait_sampler_new (const KpTaskStacker *stacker, guint32 seed)
{
  KpWaitSampler *self = g_new (KpWaitSampler, 1);
  g_autoptr (GArray) looks = make_looks ();

  *self = (KpWaitSampler){ stacker,
                           stacker->tasks,
                           kp_wait_tally_new (),
                           g_rand_new_with_seed (seed),
                           g_array_new (FALSE, FALSE, sizeof (KpFrame)),
                           kp_trail_new (VERSION_TRAIL_LINES),
                           kp_trail_new (KP_TASK_TRAIL_LINES / 3),
                           g_ptr_array_new_with_free_func (task_free),
                           .n_saved_stacks = MAX_SAVED_STACKS };
  follow_tasks (self);
  for (guint i = 0; i < MIN (self->all->len, MAX_FIRST_LOOKS); i++)
    g_array_append_vals (looks, &(Look){ self->all->pdata[i] }, 1);
  sample (self, looks, MAX_SAVED_STACKS);
  plan (self);
  return self;
}

void
kp_wait_sampler_free (KpWaitSampler *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->all);
  kp_trail_free (self->common_trail);
  kp_trail_free (self->version_trail);
  g_array_unref (self->frames);
  g_rand_free (self->dice);
  kp_wait_tally_free (self->tally);
  g_free (self);
}

void
kp_wait_sampler_take_round (KpWaitSampler *self)
{
  g_autoptr (GArray) looks = make_looks ();

  follow_tasks (self);
  add_restless (self, looks);
  add_still (self, self->n_rounds++, looks);
  sample (self, looks, STILL_STACKS_PER_ROUND);
}

void
kp_wait_sampler_finish (KpWaitSampler *self, KpSurvey *survey)
{
  g_autoptr (GArray) looks = make_looks ();

  if (self->n_rounds == 0)
    kp_wait_sampler_take_round (self);
  add_still (self, NO_ROUND - 1, looks);
  if (looks->len > 0)
    sample (self, looks, STILL_STACKS_PER_ROUND);
  survey->n_rounds = self->n_rounds;
  survey->is_calm = kp_wait_tally_count_busy (self->tally, self->n_rounds) < MOST_CALM_TASKS;
}

void
kp_wait_sampler_tell (KpWaitSampler *self, KpLink *link)
{
  kp_wait_tally_tell (self->tally, self->n_rounds, link);
  self->n_polls_with_misses = self->has_missed ? self->n_polls_with_misses + 1 : 0;
  self->has_missed = FALSE;
  plan (self);
}

gboolean
kp_wait_sampler_misses_tasks (const KpWaitSampler *self)
{
  return self->n_polls_with_misses >= PATIENT_POLLS;
}
