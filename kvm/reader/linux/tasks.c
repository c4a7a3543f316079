#include "kvm/reader/linux/tasks.h"

/* An entry of the tree with these low bits is another branch. */
#define ENTRY_MASK 3
#define ENTRY_IS_BRANCH 2
#define BRANCH_BITS 6
#define N_SLOTS (1 << BRANCH_BITS)
#define MAX_SHIFT 18 /* An id has at most 22 bits. */
#define MAX_BRANCHES 32768

#define MAX_TRIPS 16

/* In a task's state and its exit state. The first seven are the letters' bits. */
#define LETTERS "RSDTtXZP"
#define STATE_LETTERS 0x7f
#define STATE_UNINTERRUPTIBLE 0x2
#define STATE_STOPPED 0x4c /* Also by a debugger, or parked. */
#define STATE_DEAD 0x80
#define STATE_NO_LOAD 0x400
#define STATE_NEW 0x800
#define STATE_RT_LOCK 0x1000
#define STATE_FROZEN 0x8000

/* The scheduler's weight for nice 19, as a 64-bit kernel scales it. SCHED_IDLE has less. */
#define NICEST_WEIGHT (15 << 10)

typedef struct {
  guint64 gva;
  guint32 first_tid;
} Branch;

guint64
kp_tasks_read_version (const KpTasks *self, KpTrail *trail)
{
  const KpTaskLayout *layout = self->layout;
  guint64 version;

  kp_glance_begin (self->glance, trail, MAX_TRIPS);
  version = (guint64) kp_glance_u32 (self->glance, layout->namespace_gva + layout->namespace_next)
                << 32 |
            kp_glance_u32 (self->glance, layout->namespace_gva + layout->namespace_count);
  kp_glance_leave_trail (self->glance, trail);
  return version;
}

static gboolean
is_branch (guint64 entry)
{
  return (entry & ENTRY_MASK) == ENTRY_IS_BRANCH && entry > KP_PAGE_SIZE;
}

typedef struct {
  const KpTasks *tasks;
  guint shift;   /* Of the level that is being read. */
  GArray *below; /* Its branches' branches, */
  GArray *ids;   /* or else their tasks. */
  gboolean is_whole;
} Descent;

/* Each level has a smaller shift than the last, so branches that point back can't make it loop. */
static void
read_branch (Descent *self, Branch branch)
{
  const KpTaskLayout *layout = self->tasks->layout;
  KpGlance *glance = self->tasks->glance;
  guint64 slots[N_SLOTS];

  if (kp_glance_u8 (glance, branch.gva + layout->branch_shift) != self->shift ||
      !kp_memory_read (kp_glance_get_memory (glance), branch.gva + layout->branch_slots, slots,
                       sizeof slots)) {
    self->is_whole = FALSE;
    return;
  }
  for (guint i = 0; i < N_SLOTS; i++) {
    const guint32 tid = branch.first_tid + (i << self->shift);

    if (self->shift > 0 ? !is_branch (slots[i]) : slots[i] == 0 || (slots[i] & ENTRY_MASK) != 0)
      continue;
    if (self->below->len == MAX_BRANCHES || self->ids->len == KP_MAX_GUEST_TASKS)
      self->is_whole = FALSE;
    else if (self->shift > 0)
      g_array_append_vals (self->below, &(Branch){ slots[i] - ENTRY_IS_BRANCH, tid }, 1);
    else
      g_array_append_vals (self->ids, &(KpTaskId){ tid, .pid_gva = slots[i] }, 1);
  }
}

static void
read_level (Descent *self, const GArray *level)
{
  const KpTaskLayout *layout = self->tasks->layout;
  const Branch *branches = (const Branch *) level->data;
  KpGlance *glance = self->tasks->glance;

  for (guint first = 0; first < level->len; first += KP_TASKS_PER_GLANCE) {
    const guint end = MIN (first + KP_TASKS_PER_GLANCE, level->len);

    kp_glance_begin (glance, NULL, MAX_TRIPS);
    for (guint i = first; i < end; i++) {
      kp_glance_want (glance, branches[i].gva + layout->branch_shift, 1);
      kp_glance_want (glance, branches[i].gva + layout->branch_slots, N_SLOTS * sizeof (guint64));
    }
    for (guint i = first; i < end; i++)
      read_branch (self, branches[i]);
  }
}

GArray *
kp_tasks_list (const KpTasks *self, gboolean *is_whole, guint *n_branches)
{
  const KpTaskLayout *layout = self->layout;
  Descent descent = { self, .below = g_array_new (FALSE, FALSE, sizeof (Branch)),
                      .ids = g_array_new (FALSE, FALSE, sizeof (KpTaskId)) };
  guint64 root;

  kp_glance_begin (self->glance, NULL, MAX_TRIPS);
  root = kp_glance_u64 (self->glance, layout->namespace_gva + layout->namespace_tree);
  descent.shift = kp_glance_u8 (self->glance, root - ENTRY_IS_BRANCH + layout->branch_shift);
  descent.is_whole =
      is_branch (root) && descent.shift <= MAX_SHIFT && descent.shift % BRANCH_BITS == 0;
  if (descent.is_whole)
    g_array_append_vals (descent.below, &(Branch){ root - ENTRY_IS_BRANCH }, 1);

  for (*n_branches = 0; descent.below->len > 0; descent.shift -= BRANCH_BITS) {
    g_autoptr (GArray) level = descent.below;

    descent.below = g_array_new (FALSE, FALSE, sizeof (Branch));
    read_level (&descent, level);
    *n_branches += level->len;
  }
  g_array_unref (descent.below);
  *is_whole = descent.is_whole;
  return descent.ids;
}

/* An id heads a list of tasks for each of its uses: first as a thread's, then as a process's. */
void
kp_tasks_look_up (const KpTasks *self, KpTaskId *const *ids, guint n_ids)
{
  const KpTaskLayout *layout = self->layout;

  kp_glance_begin (self->glance, NULL, MAX_TRIPS);
  for (guint i = 0; i < n_ids; i++)
    if (ids[i]->gva == 0)
      kp_glance_want (self->glance, ids[i]->pid_gva + layout->pid_tasks, 2 * sizeof (guint64));
  for (guint i = 0; i < n_ids; i++) {
    const guint64 lists_gva = ids[i]->pid_gva + layout->pid_tasks;
    const guint64 link_gva = ids[i]->gva == 0 ? kp_glance_u64 (self->glance, lists_gva) : 0;

    if (link_gva == 0)
      continue;
    ids[i]->gva = link_gva - layout->task_link;
    ids[i]->is_first = kp_glance_u64 (self->glance, lists_gva + sizeof (guint64)) != 0;
  }
}

void
kp_tasks_look_up_all (const KpTasks *self, GArray *ids)
{
  for (guint first = 0; first < ids->len; first += KP_TASKS_PER_GLANCE) {
    const guint n_ids = MIN (ids->len - first, KP_TASKS_PER_GLANCE);
    KpTaskId *part[KP_TASKS_PER_GLANCE];

    for (guint i = 0; i < n_ids; i++)
      part[i] = &g_array_index (ids, KpTaskId, first + i);
    kp_tasks_look_up (self, part, n_ids);
  }
}

void
kp_tasks_want_members (const KpTasks *self, guint64 task_gva, const guint32 *offsets,
                       gsize n_offsets)
{
  for (gsize i = 0; i < n_offsets; i++)
    kp_glance_want (self->glance, task_gva + offsets[i], 1);
}

void
kp_tasks_want_state (const KpTasks *self, guint64 task_gva)
{
  const KpTaskLayout *layout = self->layout;
  const guint32 offsets[] = { layout->task_state,        layout->task_flags,
                              layout->task_on_cpu,       layout->task_queue,
                              layout->task_in_io.offset, layout->task_short_of_memory.offset,
                              layout->task_sleeps,       layout->task_preemptions };

  kp_tasks_want_members (self, task_gva, offsets, G_N_ELEMENTS (offsets));
}

static gboolean
has_bit (const KpTasks *self, guint64 task_gva, KpMember member)
{
  return member.size > 0 &&
         (kp_glance_u8 (self->glance, task_gva + member.offset) >> member.bit & 1);
}

static gboolean
is_throttled (const KpTasks *self, guint64 task_gva)
{
  const KpTaskLayout *layout = self->layout;
  KpMemory *memory = kp_glance_get_memory (self->glance);

  return layout->queue_throttlings != 0 &&
         kp_peek_u32 (memory, kp_peek (memory, task_gva + layout->task_queue) +
                                  layout->queue_throttlings) != 0;
}

static gboolean
has_lowest_priority (const KpTasks *self, guint64 task_gva)
{
  const guint32 offset = self->layout->task_weight;
  const guint64 weight =
      offset != 0 ? kp_peek (kp_glance_get_memory (self->glance), task_gva + offset) : 0;

  return weight != 0 && weight <= NICEST_WEIGHT;
}

static char
choose_letter (guint32 state)
{
  if (state & (STATE_RT_LOCK | STATE_FROZEN))
    return 'D';
  if ((state & STATE_UNINTERRUPTIBLE) && (state & STATE_NO_LOAD))
    return 'I';
  return LETTERS[g_bit_nth_msf (state & STATE_LETTERS, -1) + 1];
}

static guint
read_flags (const KpTasks *self, guint64 task_gva, guint32 state, char letter)
{
  if (letter == 'R')
    return KP_TASK_RUNNABLE | (is_throttled (self, task_gva) ? KP_TASK_THROTTLED : 0) |
           (has_lowest_priority (self, task_gva) ? KP_TASK_LOWEST_PRIORITY : 0);
  if (state & (STATE_STOPPED | STATE_NO_LOAD | STATE_FROZEN))
    return KP_EVENT_IDLE;
  return (letter == 'D' ? KP_TASK_UNINTERRUPTIBLE : 0) |
         (has_bit (self, task_gva, self->layout->task_in_io) ? KP_TASK_IN_IO : 0) |
         (has_bit (self, task_gva, self->layout->task_short_of_memory) ? KP_TASK_SHORT_OF_MEMORY
                                                                       : 0);
}

gboolean
kp_tasks_read_state (const KpTasks *self, guint64 task_gva, KpTaskState *state)
{
  const KpTaskLayout *layout = self->layout;
  KpGlance *glance = self->glance;
  guint32 bits;

  kp_glance_take_failure (glance);
  bits = kp_glance_u32 (glance, task_gva + layout->task_state);
  *state = (KpTaskState){
    kp_glance_u64 (glance, task_gva + layout->task_sleeps) +
        kp_glance_u64 (glance, task_gva + layout->task_preemptions),
    choose_letter (bits & STATE_DEAD ? kp_glance_u32 (glance, task_gva + layout->task_exit_state)
                                     : bits),
    kp_glance_u8 (glance, task_gva + layout->task_on_cpu) != 0,
    (kp_glance_u32 (glance, task_gva + layout->task_flags) & KP_TASK_IS_KERNELS) != 0,
    (bits & STATE_DEAD) != 0,
  };
  state->flags = bits & (STATE_DEAD | STATE_NEW) ? KP_EVENT_IDLE
                                                 : read_flags (self, task_gva, bits, state->letter);
  if (state->is_kernels && (state->flags & KP_TASK_UNINTERRUPTIBLE))
    state->flags |= KP_TASK_OF_KERNEL;
  return !kp_glance_take_failure (glance);
}

gboolean
kp_tasks_is_same (const KpTasks *self, const KpTaskId *id)
{
  return kp_glance_u32 (self->glance, id->gva + self->layout->task_tid) == id->tid;
}

void
kp_tasks_read_process (const KpTasks *self, guint64 task_gva, KpSnapshotTask *task)
{
  const KpGuestLayout *guest = self->guest;
  const guint64 stack_gva = kp_glance_u64 (self->glance, task_gva + guest->task_stack);
  const guint64 leader_gva = kp_glance_u64 (self->glance, task_gva + guest->task_leader);

  *task = (KpSnapshotTask){ stack_gva != 0 ? stack_gva + guest->stack_size : 0,
                            .pid = kp_glance_u32 (self->glance, task_gva + guest->task_tgid),
                            .gva = task_gva };
  kp_memory_read (kp_glance_get_memory (self->glance), leader_gva + guest->task_comm, task->comm,
                  sizeof task->comm - 1);
}

KpNotedTask
kp_tasks_note (const KpTasks *self, guint64 task_gva, KpNotedKind kind)
{
  KpNotedTask noted = { { kind } };
  KpSnapshotTask process;

  kp_tasks_read_process (self, task_gva, &process);
  noted.row.pid = process.pid;
  g_strlcpy (noted.name, process.comm, sizeof noted.name);
  return noted;
}
