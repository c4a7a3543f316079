/* Glances, the tree of tasks and the sampler, on a made-up kernel whose truth is known. */
#include <string.h>
#include <sys/socket.h>

#include "kvm/reader/wait-sampler.h"
#include "src/base/io.h"

#define N_SEEDS 20
#define MAP_GVA 0xffff888000000000
#define RAM_SIZE (16 << 20)
#define ROUNDS_PER_POLL 8

#define STATE_ASLEEP 1
#define STATE_UNINTERRUPTIBLE 2

typedef struct {
  guint64 links[2]; /* As its id has them, */
  guint64 state;    /* and from here on the task itself. */
  guint64 flags, on_cpu, n_sleeps, n_preemptions, tid;
} Task;

typedef struct {
  guint64 shift;
  guint64 slots[64];
} Branch;

typedef struct {
  guint8 *ram;
  gsize used;
  guint64 missing_page;
  guint n_trips, n_pieces;
  guint64 *stirred; /* (nullable): it changes in the middle of each trip. */
  KpGuestLayout *guest;
  KpTaskLayout layout;
  KpTasks tasks;
} Kernel;

static void
gather (gpointer data, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes, guint8 *are_whole)
{
  Kernel *self = data;

  self->n_trips++;
  self->n_pieces += n_pieces;
  g_assert_cmpuint (n_pieces, <=, KP_MAX_RAM_PIECES);
  for (guint i = 0; i < n_pieces; bytes += pieces[i++].size) {
    g_assert_cmpuint (pieces[i].gpa % KP_PAGE_SIZE + pieces[i].size, <=, KP_PAGE_SIZE);
    are_whole[i] = pieces[i].gpa < RAM_SIZE && pieces[i].gpa / KP_PAGE_SIZE != self->missing_page;
    memset (bytes, 0, pieces[i].size);
    if (are_whole[i])
      memcpy (bytes, self->ram + pieces[i].gpa, pieces[i].size);
    if (self->stirred != NULL && i == 0)
      ++*self->stirred;
  }
}

static guint64
gva_of (const Kernel *self, const void *thing)
{
  return MAP_GVA + ((const guint8 *) thing - self->ram);
}

static gpointer
allocate (Kernel *self, gsize size)
{
  self->used += size;
  g_assert_cmpuint (self->used, <=, RAM_SIZE);
  return self->ram + self->used - size;
}

/* The namespace comes first: its tree, and then a word that changes with it. */
static Kernel *
kernel_new (void)
{
  Kernel *self = g_new (Kernel, 1);
  Branch *root;

  *self =
      (Kernel){ g_malloc0 (RAM_SIZE),
                64,
                G_MAXUINT64,
                .guest = g_new0 (KpGuestLayout, 1),
                { MAP_GVA, .namespace_next = 8, .namespace_count = 12,
                  .branch_slots = offsetof (Branch, slots), .task_tid = offsetof (Task, tid),
                  .task_state = offsetof (Task, state), .task_flags = offsetof (Task, flags),
                  .task_on_cpu = offsetof (Task, on_cpu), .task_sleeps = offsetof (Task, n_sleeps),
                  .task_preemptions = offsetof (Task, n_preemptions) } };
  self->guest->direct_map_gva = MAP_GVA;
  self->guest->direct_map_size = RAM_SIZE;
  self->tasks = (KpTasks){ NULL, self->guest, &self->layout,
                           kp_glance_new (&(KpMachine){ .data = self, gather }, self->guest) };
  root = allocate (self, sizeof *root);
  root->shift = 18;
  *(guint64 *) self->ram = gva_of (self, root) + 2;
  return self;
}

static void
kernel_free (Kernel *self)
{
  kp_glance_free (self->tasks.glance);
  g_free (self->guest);
  g_free (self->ram);
  g_free (self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Kernel, kernel_free)

static Branch *
follow (const Kernel *self, guint64 entry)
{
  return (Branch *) (self->ram + (entry - 2 - MAP_GVA));
}

static Task *
add_task (Kernel *self, guint32 tid)
{
  Branch *branch = follow (self, *(guint64 *) self->ram);
  Task *task = allocate (self, 256);

  for (; branch->shift > 0; branch = follow (self, branch->slots[tid >> branch->shift & 63])) {
    guint64 *slot = &branch->slots[tid >> branch->shift & 63];

    if (*slot == 0) {
      Branch *below = allocate (self, sizeof *below);

      below->shift = branch->shift - 6;
      *slot = gva_of (self, below) + 2;
    }
  }
  *task = (Task){ { gva_of (self, task) }, STATE_ASLEEP, .tid = tid };
  branch->slots[tid & 63] = gva_of (self, task);
  ((guint32 *) self->ram)[2]++;
  return task;
}

/* Stands in for the reader's own: a task's stack is one function, named for its state. */
gboolean
kp_task_stacker_build (const KpTaskStacker *self, const KpTaskId *id, KpTrail *trail,
                       KpTaskPortrait *portrait, GArray *frames)
{
  KpFrame stack[] = { kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
                      { .layer = KP_LAYER_GUEST_KERNEL, "sleep", .offset = id->tid % 700 } };

  kp_glance_begin (self->tasks->glance, NULL, 4);
  *portrait = (KpTaskPortrait){ .has_stack = TRUE };
  g_array_append_vals (g_array_set_size (frames, 0), stack, G_N_ELEMENTS (stack));
  return kp_tasks_read_state (self->tasks, id->gva, &portrait->state);
}

static void
read_at_random (Kernel *kernel, guint32 seed)
{
  g_autoptr (GRand) rand = g_rand_new_with_seed (seed);

  for (guint i = 0; i < 30; i++) {
    const guint64 gpa = g_rand_int_range (rand, 0, 60 * KP_PAGE_SIZE);
    const gsize size = g_rand_int_range (rand, 1, 1500);
    const gboolean is_missing = gpa / KP_PAGE_SIZE == kernel->missing_page ||
                                (gpa + size - 1) / KP_PAGE_SIZE == kernel->missing_page;
    guint8 bytes[1500];

    g_assert_cmpint (
        kp_memory_read (kp_glance_get_memory (kernel->tasks.glance), MAP_GVA + gpa, bytes, size),
        ==, !is_missing);
    if (!is_missing)
      g_assert_cmpmem (bytes, size, kernel->ram + gpa, size);
  }
}

static void
test_trail_brings_fresh_bytes_in_one_trip (void)
{
  g_autoptr (Kernel) kernel = kernel_new ();
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);

  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    KpTrail *trail = kp_trail_new (1000);

    kernel->missing_page = seed;
    for (guint pass = 0; pass < 2; pass++) {
      for (guint i = 0; i < 61 * KP_PAGE_SIZE / sizeof (guint32); i++)
        ((guint32 *) kernel->ram)[i] = g_rand_int (rand);
      kernel->n_trips = 0;
      kp_glance_begin (kernel->tasks.glance, trail, 100);
      read_at_random (kernel, seed);
      kp_glance_leave_trail (kernel->tasks.glance, trail);
    }
    g_assert_cmpuint (kernel->n_trips, <=, 2);
    kp_trail_free (trail);
  }
}

static void
test_trips_are_limited (void)
{
  g_autoptr (Kernel) kernel = kernel_new ();

  kp_glance_begin (kernel->tasks.glance, NULL, 3);
  for (guint i = 0; i < 10; i++) {
    kp_glance_u64 (kernel->tasks.glance, MAP_GVA + i * KP_PAGE_SIZE);
    g_assert_cmpint (kp_glance_take_failure (kernel->tasks.glance), ==, i >= 3);
  }
  g_assert_cmpuint (kernel->n_trips, ==, 3);
}

static void
test_change_during_any_trip_is_seen (void)
{
  g_autoptr (Kernel) kernel = kernel_new ();
  guint64 values[KP_GLANCE_MAX_WATCHES], *watched = (guint64 *) (kernel->ram + 800);

  for (guint stirring = 0; stirring <= 3; stirring++) {
    kp_glance_begin (kernel->tasks.glance, NULL, 10);
    kp_glance_watch (kernel->tasks.glance, gva_of (kernel, watched), sizeof *watched);
    for (guint trip = 0; trip < 3; trip++) {
      *watched += trip == stirring && trip > 0;
      kernel->stirred = trip == stirring && trip == 0 ? watched : NULL;
      kp_glance_u64 (kernel->tasks.glance, MAP_GVA + (trip + 1) * KP_PAGE_SIZE);
    }
    g_assert_cmpint (kp_glance_is_steady (kernel->tasks.glance, values), ==, stirring == 3);
  }
}

static void
test_all_tasks_are_found (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_autoptr (Kernel) kernel = kernel_new ();
    g_autoptr (GPtrArray) tasks = g_ptr_array_new ();
    g_autoptr (GArray) ids = NULL;
    gboolean is_whole;

    for (guint32 tid = 1; tid < 1 << 22 && tasks->len < 1500;
         tid += g_rand_int_range (rand, 1, 2 << seed))
      g_ptr_array_add (tasks, add_task (kernel, tid));
    ids = kp_tasks_list (&kernel->tasks, &is_whole, &(guint){ 0 });
    kp_tasks_look_up_all (&kernel->tasks, ids);
    g_assert_true (is_whole);
    g_assert_cmpuint (ids->len, ==, tasks->len);
    for (guint i = 0; i < ids->len; i++) {
      g_assert_cmpuint (g_array_index (ids, KpTaskId, i).tid, ==, ((Task *) tasks->pdata[i])->tid);
      g_assert_cmphex (g_array_index (ids, KpTaskId, i).gva, ==, gva_of (kernel, tasks->pdata[i]));
    }
  }
}

static void
test_tree_that_loops_or_never_ends (void)
{
  g_autoptr (Kernel) kernel = kernel_new ();
  const guint64 root = *(guint64 *) kernel->ram;
  g_autoptr (GArray) looping = NULL;
  g_autoptr (GArray) endless = NULL;
  gboolean is_whole;

  add_task (kernel, 0);
  follow (kernel, root)->slots[1] = root;
  looping = kp_tasks_list (&kernel->tasks, &is_whole, &(guint){ 0 });
  g_assert_false (is_whole);
  g_assert_cmpuint (looping->len, ==, 1);

  for (Branch *branch = follow (kernel, root);; branch = follow (kernel, branch->slots[0])) {
    for (guint i = 1; i < 64; i++)
      branch->slots[i] = branch->slots[0];
    if (branch->shift == 0)
      break;
  }
  endless = kp_tasks_list (&kernel->tasks, &is_whole, &(guint){ 0 });
  g_assert_false (is_whole);
  g_assert_cmpuint (endless->len, ==, KP_MAX_GUEST_TASKS);
}

typedef struct {
  double all, blocked;
} Tasks;

static void
add_answer (KpWaitSampler *sampler, KpLink *near, KpLink *far, Tasks *sum)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autofree KpSurvey *survey = g_new0 (KpSurvey, 1);
  KpMessage message;
  guint n_rows = 0;

  kp_wait_sampler_finish (sampler, survey);
  kp_wait_sampler_tell (sampler, near);
  while (kp_link_flush (near, NULL) && kp_link_receive (far, &message, 0, NULL)) {
    KpGuestWaitRow wait;

    g_assert_true (kp_message_read_wait (&message.body, &wait, frames, NULL));
    sum->all += (double) wait.tasks / KP_WHOLE_TASK;
    sum->blocked += wait.flags & KP_TASK_UNINTERRUPTIBLE ? (double) wait.tasks / KP_WHOLE_TASK : 0;
    n_rows++;
  }
  g_assert_cmpuint (n_rows, <=, KP_MAX_TOLD_WAITS);
}

/* Of every thirty rounds or so, each of these is blocked for a few. Returns: how many are now. */
static guint
move_on (Task *const *tasks, guint n_tasks, GRand *rand)
{
  guint n_blocked = 0;

  for (guint i = 0; i < n_tasks; i++) {
    if (g_rand_int_range (rand, 0, tasks[i]->state == STATE_ASLEEP ? 24 : 6) == 0) {
      tasks[i]->state ^= STATE_ASLEEP | STATE_UNINTERRUPTIBLE;
      tasks[i]->n_sleeps++;
    }
    n_blocked += tasks[i]->state == STATE_UNINTERRUPTIBLE;
  }
  return n_blocked;
}

static void
test_weights_hold_among (gconstpointer data)
{
  const guint n_tasks = GPOINTER_TO_UINT (data), n_moving = 40, n_polls = 120;
  g_autoptr (GRand) rand = g_rand_new_with_seed (n_tasks);
  g_autoptr (Kernel) kernel = kernel_new ();
  g_autofree Task **tasks = g_new0 (Task *, n_tasks);
  const KpTaskStacker stacker = { &kernel->tasks };
  g_autoptr (KpLink) near = NULL;
  g_autoptr (KpLink) far = NULL;
  KpWaitSampler *sampler;
  double truly_blocked = 0;
  Tasks sum = { 0 };
  int fds[2];

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, fds));
  near = kp_link_new (fds[0]);
  far = kp_link_new (fds[1]);
  g_assert_cmpuint (n_tasks, >=, n_moving);
  for (guint i = 0; i < n_tasks; i++)
    tasks[i] = add_task (kernel, i + 1);
  sampler = kp_wait_sampler_new (&stacker, 1);

  kernel->n_trips = kernel->n_pieces = 0;
  for (guint poll = 0; poll < n_polls; poll++) {
    for (guint round = 0; round < ROUNDS_PER_POLL; round++) {
      truly_blocked += (double) move_on (tasks, n_moving, rand) / ROUNDS_PER_POLL;
      kp_wait_sampler_take_round (sampler);
    }
    add_answer (sampler, near, far, &sum);
  }
  g_assert_cmpfloat_with_epsilon (sum.all / n_polls, n_tasks, 0.001 * n_tasks);
  g_assert_cmpfloat_with_epsilon (sum.blocked, truly_blocked, 0.1 * truly_blocked);
  g_assert_cmpuint (kernel->n_trips / n_polls, <, 150);
  g_assert_cmpuint (kernel->n_pieces / n_polls, <, 5000);
  g_assert_false (kp_wait_sampler_misses_tasks (sampler));
  kp_wait_sampler_free (sampler);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/guest-tasks/trail", test_trail_brings_fresh_bytes_in_one_trip);
  g_test_add_func ("/guest-tasks/trips-are-limited", test_trips_are_limited);
  g_test_add_func ("/guest-tasks/change-is-seen", test_change_during_any_trip_is_seen);
  g_test_add_func ("/guest-tasks/all-are-found", test_all_tasks_are_found);
  g_test_add_func ("/guest-tasks/hostile-tree", test_tree_that_loops_or_never_ends);
  g_test_add_data_func ("/guest-tasks/weights/few", GUINT_TO_POINTER (60), test_weights_hold_among);
  g_test_add_data_func ("/guest-tasks/weights/many", GUINT_TO_POINTER (10000),
                        test_weights_hold_among);
  return g_test_run ();
}
