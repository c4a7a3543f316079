#include "kvm/reader/program-stacker.h"

#include <string.h>

#include "kvm/reader/credit.h"
#include "src/unwind/flat-stack.h"

/* The rest is for the kernel's frames. A frame's numbers take less room than the second. */
#define MAX_ENCODED_SIZE (KP_READER_MAX_STACK_SIZE / 2)
#define ENCODED_FRAME_SIZE 48

G_STATIC_ASSERT (KP_PROGRAM_MAX_FRAMES + KP_KERNEL_MAX_FRAMES + 8 <= KP_READER_MAX_FRAMES);

struct _KpProgramStacker {
  const KpReaderConfig *config;
  const KpTracker *tracker;
  KpNamer *namer;
  KpCredit credit;

  /* Of the latest sample. */
  const KpSnapshot *snapshot;
  KpProcesses *processes;
  KpProgramStack stack;
};

KpProgramStacker *
kp_program_stacker_new (const KpReaderConfig *config, const KpTracker *tracker, KpNamer *namer)
{
  KpProgramStacker *self = g_new0 (KpProgramStacker, 1);

  self->config = config;
  self->tracker = tracker;
  self->namer = namer;
  self->credit = kp_credit_new ();
  return self;
}

void
kp_program_stacker_free (KpProgramStacker *self)
{
  g_free (self);
}

/* Returns: (nullable): NULL while programs are not being read. */
static KpProcesses *
get_processes (const KpProgramStacker *self)
{
  const KpKernel *kernel = kp_tracker_get_kernel (self->tracker);

  return kernel != NULL && self->config->programs == KP_GUEST_PROGRAMS_ON
             ? kp_kernel_get_processes (kernel)
             : NULL;
}

void
kp_program_stacker_take_census (KpProgramStacker *self, const KpSnapshot *snapshot)
{
  KpProcesses *processes = get_processes (self);

  if (processes != NULL && snapshot->header.program.state >= KP_PROGRAM_NO_STACK)
    kp_processes_turn_to (processes, snapshot);
}

static gboolean
is_in_user (guint64 ip_gva)
{
  return ip_gva != 0 && !kp_gva_is_kernel (ip_gva);
}

/* Fails if they can't be had. The result may lack RSP. */
static gboolean
find_registers (const KpProgramStacker *self, guint64 ip_gva, KpKernelRegs *regs)
{
  const KpProgramState state = self->snapshot->header.program.state;

  if (is_in_user (ip_gva) && state != KP_PROGRAM_IN_USER) {
    *regs = kp_unwinder_load_registers (self->snapshot, ip_gva);
    regs->known &= ~(1u << KP_X86_SP);
    return TRUE;
  }
  if (state < KP_PROGRAM_LAST_SAVED ||
      (state == KP_PROGRAM_LAST_SAVED &&
       kp_kernel_may_be_saving_registers (kp_tracker_get_kernel (self->tracker), ip_gva)))
    return FALSE;
  *regs = kp_snapshot_get_user_registers (self->snapshot);
  return TRUE;
}

static KpMapped
find_mapped (gpointer data, guint64 gva)
{
  return kp_processes_find_mapped (((KpProgramStacker *) data)->processes, gva);
}

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  return kp_snapshot_read_word (((KpProgramStacker *) data)->snapshot, gva, word);
}

static void
walk (KpProgramStacker *self, guint64 ip_gva)
{
  const gboolean is_32_bit = self->snapshot->header.program.first_sp <= G_MAXUINT32;
  KpKernelRegs regs;

  self->stack.end = KP_STACK_NO_REGISTERS;
  if (!find_registers (self, ip_gva, &regs))
    return;
  if (is_32_bit)
    regs.known &= ~(1u << KP_X86_SP);
  kp_program_walk (&(KpProgramWalker){ find_mapped, read_word, self }, &regs, &self->stack);
  if (is_32_bit)
    self->stack.end = KP_STACK_NOT_UNWOUND;
}

static gsize
measure (const char *text)
{
  return text != NULL ? strlen (text) : 0;
}

/* Names the frames, and keeps as many from the leaf as a message has room for. */
static void
finish_frames (KpProgramStacker *self, const KpSnapshotTask *task)
{
  gsize size = 0;

  for (guint i = 0; i < self->stack.n_frames; i++) {
    KpFrame *frame = &self->stack.frames[i].frame;

    if (self->config->symbols == KP_GUEST_SYMBOLS_NONE)
      frame->name = NULL;
    else if (frame->name == NULL && frame->mapping.path != NULL)
      kp_namer_name_program_frame (self->namer, task, self->stack.frames[i].gva, frame);
    if (measure (frame->name) > KP_READER_MAX_TEXT_LENGTH)
      frame->name = NULL;

    size += ENCODED_FRAME_SIZE + measure (frame->name) + measure (frame->mapping.path) +
            measure (frame->mapping.build_id);
    if (size > MAX_ENCODED_SIZE) {
      self->stack.n_frames = i;
      self->stack.end = KP_STACK_TOO_DEEP;
    }
  }
}

/* Leaves its frames in the stack. Returns: what is known of the process. */
static KpProcessTexts
read_program (KpProgramStacker *self, const KpSnapshotTask *task, guint64 ip_gva)
{
  const KpSnapshotProgram *program = &self->snapshot->header.program;
  const gboolean has_stack =
      (program->state != KP_PROGRAM_NO_STACK || is_in_user (ip_gva)) && ip_gva != 0;

  if (program->state == KP_PROGRAM_GONE)
    self->stack.end = KP_STACK_NO_PROGRAM;
  if (program->state < KP_PROGRAM_NO_STACK)
    return (KpProcessTexts){ 0 };

  if (kp_credit_allows (&self->credit)) {
    kp_processes_read_texts (self->processes, self->config->with_arguments);
    if (has_stack)
      walk (self, ip_gva);
    finish_frames (self, task);
    kp_credit_charge (&self->credit);
  } else if (has_stack) {
    self->stack.end = KP_STACK_OVER_BUDGET;
  }
  return kp_processes_get_texts (self->processes);
}

static void
append_stack (const KpProgramStack *stack, GArray *frames)
{
  const guint first = frames->len;

  g_array_set_size (frames, first + stack->n_frames);
  for (guint i = 0; i < stack->n_frames; i++)
    g_array_index (frames, KpFrame, first + i) = stack->frames[i].frame;
  kp_stack_end_segment (frames, first, KP_LAYER_GUEST_USER, stack->end);
}

void
kp_program_stacker_build (KpProgramStacker *self, const KpSnapshot *snapshot,
                          const KpSnapshotTask *task, guint64 ip_gva, GArray *frames)
{
  KpFrame marker = kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, task->comm);

  self->snapshot = snapshot;
  self->processes = get_processes (self);
  self->stack.n_frames = 0;
  self->stack.end = KP_STACK_WHOLE;
  kp_program_stacker_take_census (self, snapshot);
  if (self->processes != NULL && snapshot->header.program.task_gva == task->gva)
    marker.process = read_program (self, task, ip_gva);
  if (self->config->programs == KP_GUEST_PROGRAMS_ON)
    marker.offset = task->pid;

  /* Time in user mode always has a leaf, if only "(user code)". */
  if (is_in_user (ip_gva) && self->stack.n_frames == 0)
    self->stack.frames[self->stack.n_frames++].frame = (KpFrame){ .layer = KP_LAYER_GUEST_USER };
  if (task->stack_top != 0 && task->comm[0] != '\0')
    g_array_append_val (frames, marker);
  append_stack (&self->stack, frames);
}
