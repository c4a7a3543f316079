#include "src/unwind/kernel-walk.h"

#define WORD 8
#define IRET_CS_OFFSET 8
#define IRET_SP_OFFSET 24
#define PRIVILEGE_MASK 3

/* A step down by less than this stays on one stack, where RSP must rise. */
#define SMALLEST_STACK_SIZE 8192

/* The registers with which a pt_regs begins, in its order. */
static const guint8 pt_regs_order[] = { 15, 14, 13, 12, 5, 3, 11, 10, 9, 8, 0, 1, 2, 6, 7 };

typedef struct {
  const KpKernelWalker *walker;
  KpKernelRegs regs;
  KpStackEnd end;
} Walk;

static gboolean
stop (Walk *walk, KpStackEnd end)
{
  walk->end = end;
  return FALSE;
}

static gboolean
load (Walk *walk, guint64 gva, guint64 *word)
{
  return walk->walker->read_word (walk->walker->data, gva, word) ||
         stop (walk, KP_STACK_COPY_ENDED);
}

static gboolean
get (Walk *walk, KpX86Register which, guint64 *value)
{
  *value = walk->regs.values[which];
  return kp_kernel_regs_has (&walk->regs, which) || stop (walk, KP_STACK_NO_REGISTERS);
}

static gboolean
find_frame (Walk *walk, const KpKernelRule *rule, guint64 *frame_gva)
{
  static const KpX86Register registers[] = {
    [KP_BASE_SP] = KP_X86_SP,          [KP_BASE_BP] = KP_X86_BP,
    [KP_BASE_SP_INDIRECT] = KP_X86_SP, [KP_BASE_BP_INDIRECT] = KP_X86_BP,
    [KP_BASE_AX] = KP_X86_AX,          [KP_BASE_DX] = KP_X86_DX,
    [KP_BASE_DI] = KP_X86_DI,          [KP_BASE_R10] = KP_X86_R10,
    [KP_BASE_R13] = KP_X86_R13,
  };
  guint64 gva;

  if (rule->base == KP_BASE_NONE || rule->base == KP_BASE_FRAME)
    return stop (walk, KP_STACK_NO_UNWIND_INFO);
  if (!get (walk, registers[rule->base], &gva))
    return FALSE;
  if (rule->base == KP_BASE_SP_INDIRECT && !load (walk, gva, &gva))
    return FALSE;
  gva += (guint64) (gint64) rule->offset;
  if (rule->base == KP_BASE_BP_INDIRECT && !load (walk, gva, &gva))
    return FALSE;
  *frame_gva = gva;
  return TRUE;
}

/* A register that can't be restored is no loss until a rule needs it. */
static void
restore (const Walk *walk, guint64 gva, KpX86Register which, KpKernelRegs *caller)
{
  guint64 value;

  caller->known &= ~(1u << which);
  if (walk->walker->read_word (walk->walker->data, gva, &value))
    kp_kernel_regs_set (caller, which, value);
}

static void
restore_bp (const Walk *walk, const KpKernelRule *rule, guint64 frame_gva, KpKernelRegs *caller)
{
  const guint64 offset = (guint64) (gint64) rule->bp_offset;

  if (rule->bp_base == KP_BASE_FRAME)
    restore (walk, frame_gva + offset, KP_X86_BP, caller);
  else if (rule->bp_base == KP_BASE_BP && kp_kernel_regs_has (&walk->regs, KP_X86_BP))
    restore (walk, walk->regs.values[KP_X86_BP] + offset, KP_X86_BP, caller);
}

static gboolean
return_from_call (Walk *walk, guint64 frame_gva, KpKernelRegs *caller)
{
  if (kp_kernel_regs_has (&walk->regs, KP_X86_SP) &&
      walk->regs.values[KP_X86_SP] - frame_gva < SMALLEST_STACK_SIZE)
    return stop (walk, KP_STACK_LOOPED);

  caller->known &= 1u << KP_X86_BP;
  kp_kernel_regs_set (caller, KP_X86_SP, frame_gva);
  return load (walk, frame_gva - WORD, &caller->ip);
}

static gboolean
return_from_interrupt (Walk *walk, guint64 iret_gva, KpKernelRegs *caller)
{
  guint64 cs, sp;

  if (!load (walk, iret_gva, &caller->ip) || !load (walk, iret_gva + IRET_CS_OFFSET, &cs) ||
      !load (walk, iret_gva + IRET_SP_OFFSET, &sp))
    return FALSE;

  /* With FRED the selector shares its word. A kernel thread starts from a pt_regs of zeros. */
  cs &= G_MAXUINT16;
  if ((cs & PRIVILEGE_MASK) == PRIVILEGE_MASK || (cs == 0 && caller->ip == 0))
    return stop (walk, KP_STACK_WHOLE);
  if (cs != KP_KERNEL_CS)
    return stop (walk, KP_STACK_BAD_ADDRESS);
  kp_kernel_regs_set (caller, KP_X86_SP, sp);
  return TRUE;
}

static gboolean
step (Walk *walk, KpKernelFrame *frame)
{
  const KpKernelWalker *walker = walk->walker;
  const KpKernelRule rule = walker->find_rule (walker->data, &walk->regs);
  KpKernelRegs caller = walk->regs;
  gboolean returned;

  frame->kind = rule.kind;
  if (rule.kind == KP_RULE_NONE)
    return stop (walk, KP_STACK_NO_UNWIND_INFO);
  if (rule.kind == KP_RULE_END)
    return stop (walk, KP_STACK_WHOLE);
  if (!find_frame (walk, &rule, &frame->frame_gva))
    return FALSE;

  if (rule.kind == KP_RULE_CALL) {
    returned = return_from_call (walk, frame->frame_gva, &caller);
  } else if (rule.kind == KP_RULE_IRET) {
    returned = return_from_interrupt (walk, frame->frame_gva, &caller);
  } else {
    for (gsize i = 0; i < G_N_ELEMENTS (pt_regs_order); i++)
      restore (walk, frame->frame_gva + i * WORD, pt_regs_order[i], &caller);
    returned = return_from_interrupt (walk, frame->frame_gva + KP_PT_REGS_SIZE - KP_IRET_FRAME_SIZE,
                                      &caller);
  }
  if (!returned)
    return FALSE;

  restore_bp (walk, &rule, frame->frame_gva, &caller);
  caller.is_interrupted = rule.is_signal;
  if (!walker->is_plausible (walker->data, &caller))
    return stop (walk, KP_STACK_BAD_ADDRESS);
  walk->regs = caller;
  return TRUE;
}

void
kp_kernel_walk (const KpKernelWalker *walker, const KpKernelRegs *regs, KpKernelStack *stack)
{
  Walk walk = { .walker = walker, .regs = *regs, .end = KP_STACK_TOO_DEEP };

  for (stack->n_frames = 0; stack->n_frames < KP_KERNEL_MAX_FRAMES;) {
    KpKernelFrame *frame = &stack->frames[stack->n_frames++];

    *frame = (KpKernelFrame){ .ip = walk.regs.ip, .is_interrupted = walk.regs.is_interrupted };
    if (kp_kernel_regs_has (&walk.regs, KP_X86_SP))
      frame->sp = walk.regs.values[KP_X86_SP];
    if (!step (&walk, frame))
      break;
  }
  stack->end = walk.end;
}

guint64
kp_kernel_stack_get_root (const KpKernelStack *stack)
{
  const KpKernelFrame *root = &stack->frames[stack->n_frames - 1];

  return root->frame_gva != 0 ? root->frame_gva : root->sp;
}

KpKernelRule
kp_kernel_rule_from_frame_pointer (guint64 bp)
{
  /* Entry code leaves the address of its pt_regs, plus one, in RBP. */
  if (bp & 1)
    return (KpKernelRule){ KP_RULE_REGS, KP_BASE_BP, -1, .is_signal = TRUE };
  return (KpKernelRule){ KP_RULE_CALL, KP_BASE_BP, 2 * WORD, KP_BASE_FRAME, -2 * WORD };
}
