#include "kvm/reader/x86/candidate.h"

#include "kvm/reader/x86/code-rule.h"

#define WORD 8
#define INTERRUPT_ALIGNMENT 16

/* How far below RSP a function's earlier calls are looked for: it may have popped its frame. */
#define MAX_TRACE_WORDS 32

/* The kernel's addresses, without the small negative numbers that any program has. */
#define LOWEST_KERNEL_GVA 0xff00000000000000ull
#define HIGHEST_KERNEL_GVA 0xffffffffff000000ull

static KpFunction
find_function (const KpCandidate *self, guint64 gva)
{
  return kp_code_find_function (kp_unwinder_get_code (self->unwinder), gva);
}

static guint64
code_gva (const KpKernelFrame *frame)
{
  return kp_kernel_code_gva (frame->ip, frame->is_interrupted);
}

static gboolean
passes_through_switch (const KpCandidate *self)
{
  for (guint i = 0; i < self->stack->n_frames; i++)
    if (find_function (self, code_gva (&self->stack->frames[i])).kind == KP_FUNCTION_CONTEXT_SWITCH)
      return TRUE;
  return FALSE;
}

static gboolean
ends_at_top (const KpCandidate *self)
{
  const KpSnapshotHeader *header = &self->snapshot->header;
  const guint64 root_gva = kp_kernel_stack_get_root (self->stack);
  const KpSnapshotTask *task = kp_snapshot_find_task (self->snapshot, root_gva);

  if (task == NULL || !kp_unwinder_is_at_top (self->snapshot, root_gva))
    return FALSE;

  /* __switch_to() already runs on the stack of the task that it is about to make current. */
  return header->next_task.stack_top == 0 ||
         passes_through_switch (self) == (task == &header->next_task);
}

/* With only the CPU's five words on the stack, the registers are those of the interrupted code.
 * The kernel's always hold an address of its own, and a program's never do. */
static gboolean
fits_interrupted_mode (const KpCandidate *self)
{
  gboolean was_in_kernel = FALSE;

  if (self->stack->frames[0].kind != KP_RULE_IRET)
    return TRUE;
  for (guint i = 0; i < KP_X86_N_REGISTERS; i++) {
    const guint64 value = self->snapshot->header.registers[i];

    was_in_kernel |= i != KP_X86_SP && value >= LOWEST_KERNEL_GVA && value < HIGHEST_KERNEL_GVA;
  }
  return was_in_kernel == (self->stack->n_frames > 1);
}

static KpReach
check_link (const KpCandidate *self, guint index)
{
  const KpKernelFrame *callee = &self->stack->frames[index], *caller = callee + 1;
  const guint64 saved_size = callee->kind == KP_RULE_REGS ? KP_PT_REGS_SIZE : KP_IRET_FRAME_SIZE;

  /* An interrupt saves its registers directly below the stack that it found. */
  if (callee->kind != KP_RULE_CALL)
    return callee->frame_gva + saved_size == caller->sp - caller->sp % INTERRUPT_ALIGNMENT
               ? KP_REACH_KNOWN
               : KP_REACH_NEVER;
  if (caller->is_interrupted)
    return KP_REACH_POSSIBLY;
  return kp_calls_reach (kp_unwinder_get_calls (self->unwinder), caller->ip, code_gva (callee));
}

gboolean
kp_candidate_is_possible (const KpCandidate *self)
{
  const guint n_frames = self->stack->n_frames;

  if (self->stack->end != KP_STACK_WHOLE || !ends_at_top (self) || !fits_interrupted_mode (self))
    return FALSE;

  /* Start-up code reaches its first function by tricks, so a root's call is not checked. */
  for (guint i = 0; i + 1 < n_frames; i++)
    if ((i == 0 || i + 2 < n_frames) && check_link (self, i) == KP_REACH_NEVER)
      return FALSE;
  return TRUE;
}

/* Whether the sampled function has run at just this depth. A call that it made leaves a return
 * address that unwinds to the same frame; a retpoline leaves the function's own address. */
static gboolean
has_left_trace (const KpCandidate *self)
{
  const KpKernelFrame *leaf = &self->stack->frames[0];
  const guint64 start_gva = find_function (self, leaf->ip).start_gva;
  KpKernelRegs regs = { 0 };
  KpKernelStack earlier;

  if (kp_snapshot_read_word (self->snapshot, leaf->frame_gva - 2 * WORD, &regs.ip) &&
      regs.ip == start_gva)
    return TRUE;

  for (guint64 sp = leaf->sp; leaf->sp - sp < MAX_TRACE_WORDS * WORD; sp -= WORD) {
    if (!kp_snapshot_read_word (self->snapshot, sp - WORD, &regs.ip) || regs.ip <= start_gva ||
        find_function (self, regs.ip - 1).start_gva != start_gva ||
        kp_calls_find (kp_unwinder_get_calls (self->unwinder), regs.ip)->operation != KP_OP_CALL)
      continue;
    kp_kernel_regs_set (&regs, KP_X86_SP, sp);
    kp_unwinder_walk (self->unwinder, self->snapshot, &regs, &earlier);
    if (earlier.frames[0].frame_gva == leaf->frame_gva)
      return TRUE;
  }
  return FALSE;
}

/* Where the caller is unwound by RBP, any return address below its frame would do. The right one
 * lies just where its own function's prologue left RSP. */
static gboolean
fits_callers_frame (const KpCandidate *self)
{
  const KpKernelFrame *caller = &self->stack->frames[1];
  const guint64 bp = self->snapshot->header.registers[KP_X86_BP];

  return !caller->is_interrupted && caller->frame_gva == bp + 2 * WORD &&
         (gint64) (bp - caller->sp) ==
             kp_code_measure_frame (kp_unwinder_get_code (self->unwinder),
                                    find_function (self, code_gva (caller)));
}

gboolean
kp_candidate_is_supported (const KpCandidate *self)
{
  return self->stack->n_frames == 1 || check_link (self, 0) == KP_REACH_KNOWN ||
         has_left_trace (self) || fits_callers_frame (self);
}

void
kp_candidate_teach (const KpCandidate *self)
{
  const KpKernelFrame *frames = self->stack->frames;

  if (!kp_candidate_is_supported (self))
    return;
  for (guint i = 0; i + 1 < self->stack->n_frames; i++)
    if (frames[i].kind == KP_RULE_CALL && !frames[i + 1].is_interrupted)
      kp_calls_learn (kp_unwinder_get_calls (self->unwinder), frames[i + 1].ip,
                      code_gva (&frames[i]));
}
