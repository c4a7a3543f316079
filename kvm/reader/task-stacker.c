#include "kvm/reader/task-stacker.h"

#include <string.h>

#include "src/base/time.h"

/* An unwinder reads a few words of each frame, so stacks are fetched in blocks. */
#define BLOCK_SIZE 1024
#define MAX_TRIPS 96

/* In a pt_regs: a system call's number, and its first two arguments. */
#define SAVED_CALL 15
#define SAVED_FIRST 14
#define SAVED_SECOND 13

#define CALL_FCNTL 72
#define CALL_FLOCK 73
#define CALL_FUTEX 202
#define FUTEX_IS_PRIVATE 128

#define WATCH_ON_CPU 2

typedef struct {
  const KpTasks *tasks;
  KpMemory *memory;
  KpSnapshot snapshot;
  guint64 table_gva; /* Its program's page tables. */
  guint64 block_gva;
  gboolean has_block;
  guint8 block[BLOCK_SIZE];
} Sleeper;

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  Sleeper *self = data;
  const KpSnapshotHeader *header = &self->snapshot.header;

  if (gva >= KP_USER_END_GVA)
    return header->task.stack_top - sizeof *word - gva < header->stack_size &&
           kp_memory_read (self->memory, gva, word, sizeof *word);
  if (self->table_gva == 0 || gva % sizeof *word != 0)
    return FALSE;
  if (!self->has_block || gva - self->block_gva >= BLOCK_SIZE) {
    self->block_gva = gva - gva % BLOCK_SIZE;
    self->has_block = kp_memory_read_through (self->memory, self->table_gva, self->block_gva,
                                              self->block, BLOCK_SIZE);
  }
  memcpy (word, self->block + gva % BLOCK_SIZE, sizeof *word);
  return self->has_block;
}

static gboolean
read_kernel_registers (Sleeper *self)
{
  KpSnapshotHeader *header = &self->snapshot.header;
  KpGlance *glance = self->tasks->glance;
  const guint64 sp = kp_glance_u64 (glance, header->task.gva + self->tasks->layout->task_sp);

  if (header->task.stack_top - 1 - sp >= header->stack_size)
    return FALSE;
  kp_glance_want (glance, sp, header->task.stack_top - sp);
  header->registers[KP_X86_BP] = kp_glance_u64 (glance, sp + KP_SWITCH_FRAME_BP);
  header->registers[KP_X86_SP] = sp + KP_SWITCH_FRAME_SIZE;
  header->ip = kp_glance_u64 (glance, sp + KP_SWITCH_FRAME_IP);
  if (header->ip < KP_KERNEL_MAP_GVA)
    return FALSE;
  header->flags = KP_SNAPSHOT_HAS_IP | KP_SNAPSHOT_HAS_SP;
  return TRUE;
}

static void
read_program (Sleeper *self, gboolean with_stack)
{
  const KpProgramLayout *layout = &self->tasks->guest->program;
  const KpSnapshotTask *task = &self->snapshot.header.task;
  KpSnapshotProgram *program = &self->snapshot.header.program;

  program->taken_ns = kp_now_ns ();
  if (layout->saved_depth == 0 || !kp_peek_program (self->memory, layout, task->gva, program) ||
      !with_stack)
    return;
  if (!kp_memory_read (self->memory, task->stack_top - layout->saved_depth, program->saved,
                       sizeof program->saved)) {
    program->state = KP_PROGRAM_NO_REGISTERS;
  } else if ((program->saved[KP_SAVED_CS] & KP_USER_PRIVILEGE) == KP_USER_PRIVILEGE &&
             program->saved[KP_SAVED_IP] != 0) {
    program->state = KP_PROGRAM_IN_KERNEL;
    self->table_gva = kp_peek (self->memory, program->mm_gva + layout->mm_table);
  }
}

/* Returns: the file's cache, which all who have it open share. */
static guint64
find_open_file (const Sleeper *self, guint32 descriptor)
{
  const KpTaskLayout *layout = self->tasks->layout;
  const guint32 path[] = { layout->task_files, layout->files_table, layout->table_files,
                           descriptor * sizeof (guint64), self->tasks->guest->program.file_cache };
  guint64 gva = self->snapshot.header.task.gva;

  for (gsize i = 0; i < G_N_ELEMENTS (path) && gva != 0; i++)
    gva = kp_peek (self->memory, gva + path[i]);
  return gva;
}

/* The profile gets a hash, and so no address of the guest's. */
static guint32
identify_lock (const Sleeper *self)
{
  const KpSnapshotProgram *program = &self->snapshot.header.program;
  const guint64 call = program->state == KP_PROGRAM_IN_KERNEL ? program->saved[SAVED_CALL] : 0;
  guint64 identity = 0;

  if (call == CALL_FUTEX)
    identity = kp_mix (program->saved[SAVED_SECOND] & FUTEX_IS_PRIVATE ? program->mm_id : 0,
                       program->saved[SAVED_FIRST]);
  else if ((call == CALL_FLOCK || call == CALL_FCNTL) && self->tasks->layout->table_files != 0)
    identity = kp_mix (0, find_open_file (self, program->saved[SAVED_FIRST]));
  return identity != 0 ? identity >> 33 | 1 : 0;
}

/* A task counts a switch before it leaves its CPU. So if it is on none before and after, and those
 * counts enclose that and are the same, it has not run. */
static void
watch (const KpTasks *tasks, guint64 task_gva)
{
  const KpTaskLayout *layout = tasks->layout;

  kp_glance_watch (tasks->glance, task_gva + layout->task_sleeps, sizeof (guint64));
  kp_glance_watch (tasks->glance, task_gva + layout->task_preemptions, sizeof (guint64));
  kp_glance_watch (tasks->glance, task_gva + layout->task_on_cpu, sizeof (guint8));
}

static gboolean
has_lain_still (const KpTasks *tasks)
{
  guint64 values[KP_GLANCE_MAX_WATCHES];

  return kp_glance_is_steady (tasks->glance, values) && values[WATCH_ON_CPU] == 0;
}

static void
portray (const KpTaskStacker *self, Sleeper *sleeper, KpTaskPortrait *portrait, GArray *frames)
{
  KpSnapshotHeader *header = &sleeper->snapshot.header;
  const gboolean is_asleep = !portrait->state.is_on_cpu && !portrait->state.has_ended;
  const gboolean has_registers = is_asleep && read_kernel_registers (sleeper);
  KpStackEnd end = KP_STACK_UNREADABLE;

  if (self->programs != KP_PROGRAMS_UNREAD)
    read_program (sleeper, has_registers && self->programs == KP_PROGRAMS_UNWOUND);
  portrait->lock = identify_lock (sleeper);
  if (has_registers)
    kp_stacker_build_sleeper (self->stacker, &sleeper->snapshot, frames);
  if (!has_lain_still (self->tasks))
    end = KP_STACK_TASK_RAN;
  else if ((portrait->has_stack = has_registers))
    return;

  header->flags = 0;
  header->program.state = MIN (header->program.state, KP_PROGRAM_NO_STACK);
  header->task.stack_top = MAX (header->task.stack_top, 1);
  kp_stacker_build_sleeper (self->stacker, &sleeper->snapshot, g_array_set_size (frames, 0));
  kp_stack_end_segment (frames, frames->len, KP_LAYER_GUEST_KERNEL, end);
  portrait->lock = 0;
}

gboolean
kp_task_stacker_build (const KpTaskStacker *self, const KpTaskId *id, KpTrail *trail,
                       KpTaskPortrait *portrait, GArray *frames)
{
  const KpTasks *tasks = self->tasks;
  const guint32 members[] = { tasks->guest->task_stack, tasks->layout->task_mm,
                              tasks->layout->task_tid,  tasks->guest->task_leader,
                              tasks->guest->task_comm,  tasks->guest->program.task_cgroups,
                              tasks->layout->task_sp };
  Sleeper sleeper = { tasks, kp_glance_get_memory (tasks->glance),
                      .snapshot = { { .stack_size = tasks->guest->stack_size },
                                    .read_word = read_word,
                                    .memory = &sleeper } };

  *portrait = (KpTaskPortrait){ 0 };
  g_array_set_size (frames, 0);
  kp_glance_begin (tasks->glance, trail, MAX_TRIPS);
  watch (tasks, id->gva);
  kp_tasks_want_state (tasks, id->gva);
  kp_tasks_want_members (tasks, id->gva, members, G_N_ELEMENTS (members));
  if (!kp_tasks_read_state (tasks, id->gva, &portrait->state) || !kp_tasks_is_same (tasks, id))
    return FALSE;

  kp_tasks_read_process (tasks, id->gva, &sleeper.snapshot.header.task);
  portray (self, &sleeper, portrait, frames);
  if (!portrait->state.is_on_cpu)
    kp_glance_leave_trail (tasks->glance, trail);
  return TRUE;
}
