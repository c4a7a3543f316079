#include "src/unwind/user-unwinder.h"

#include "src/unwind/dwarf-stepper.h"

struct _KpUserUnwinder {
  KpAddressSpace *space;
  KpUnwindMethod method;
  KpDwarfStepper *stepper;
  guint stepper_generation;
};

typedef struct {
  guint64 pc;
  guint64 sp;
  guint64 fp;
  gboolean knows_fp;
  KpReadWord read_word;
  gpointer memory;
  KpDwarfStepper *stepper; /* Takes the steps, if set. */
  gboolean met_complex_rule;
} Walk;

gboolean
kp_stack_copy_read_word (gpointer copy, guint64 address, guint64 *word)
{
  const KpStackCopy *self = copy;
  KpCursor bytes = self->bytes;

  return kp_cursor_seek (&bytes, address - self->sp, NULL) &&
         kp_cursor_read_u64 (&bytes, word, NULL);
}

KpUserUnwinder *
kp_user_unwinder_new (KpAddressSpace *space, KpUnwindMethod method)
{
  KpUserUnwinder *self = g_new (KpUserUnwinder, 1);

  *self = (KpUserUnwinder){ space, method, kp_dwarf_stepper_new () };
  return self;
}

void
kp_user_unwinder_free (KpUserUnwinder *self)
{
  if (self == NULL)
    return;
  kp_dwarf_stepper_free (self->stepper);
  g_free (self);
}

/* Returns: KP_STACK_WHOLE if @walk is now at the caller, or else why not. */
static KpStackEnd
step_by_rule (Walk *walk, const KpUnwindRule *rule)
{
  guint64 cfa;

  if (rule->kind == KP_RULE_COMPLEX) {
    walk->met_complex_rule = TRUE;
    return KP_STACK_NO_UNWIND_INFO;
  }
  if (rule->kind == KP_RULE_FROM_FP && !walk->knows_fp)
    return KP_STACK_NO_REGISTERS;

  cfa = (rule->kind == KP_RULE_FROM_FP ? walk->fp : walk->sp) + rule->cfa_offset;
  if (!walk->read_word (walk->memory, cfa + rule->return_offset, &walk->pc))
    return KP_STACK_COPY_ENDED;
  /* Compilers don't note an epilogue's pops: a slot below the stack pointer is already restored. */
  if (rule->fp_offset != 0 && cfa + rule->fp_offset >= walk->sp)
    walk->knows_fp = walk->read_word (walk->memory, cfa + rule->fp_offset, &walk->fp);
  walk->sp = cfa;
  return KP_STACK_WHOLE;
}

static KpStackEnd
walk_to_root (KpAddressSpace *space, Walk *walk, GArray *frames)
{
  gboolean is_caller = FALSE;

  for (guint depth = 0; depth < KP_USER_MAX_FRAMES; depth++) {
    const KpCodeSite *site = kp_address_space_lookup (space, walk->pc, is_caller);
    const guint64 callee_sp = walk->sp;
    KpStackEnd end;

    if (site == NULL)
      return KP_STACK_BAD_ADDRESS;
    g_array_append_val (frames, site->frame);
    if (site->rule.kind == KP_RULE_OUTERMOST)
      return KP_STACK_WHOLE;
    if (site->rule.kind == KP_RULE_NONE)
      return KP_STACK_NO_UNWIND_INFO;

    end = walk->stepper != NULL ? kp_dwarf_stepper_step (walk->stepper, site, &walk->pc, &walk->sp)
                                : step_by_rule (walk, &site->rule);
    if (end != KP_STACK_WHOLE)
      return end;
    /* Only the complex rules, of signal frames and longjmp, may lead to another stack. */
    if (walk->sp <= callee_sp && site->rule.kind != KP_RULE_COMPLEX)
      return KP_STACK_LOOPED;
    is_caller = !site->rule.is_signal_frame;
  }
  return KP_STACK_TOO_DEEP;
}

KpStackEnd
kp_user_unwinder_walk (KpUserUnwinder *self, const KpRegs *regs, KpReadWord read_word,
                       gpointer memory, GArray *frames)
{
  const KpArch *arch = kp_address_space_get_arch (self->space);
  const guint generation = kp_address_space_get_generation (self->space);
  const guint n_earlier = frames->len;
  const Walk start = {
    .pc = regs->pc,
    .sp = regs->values[arch->sp_reg],
    .fp = regs->values[arch->fp_reg],
    .knows_fp = kp_regs_has (regs, arch->fp_reg),
    .read_word = read_word,
    .memory = memory,
  };
  Walk walk = start;

  if (self->method == KP_UNWIND_CACHED_RULES) {
    const KpStackEnd end = walk_to_root (self->space, &walk, frames);

    if (!walk.met_complex_rule)
      return end;
    /* The rule may need a register that wasn't followed, so libunwind starts from the leaf. */
    g_array_set_size (frames, n_earlier);
    walk = start;
  }

  if (self->stepper_generation != generation)
    kp_dwarf_stepper_forget (self->stepper);
  self->stepper_generation = generation;
  if (!kp_dwarf_stepper_start (self->stepper, regs, read_word, memory))
    return KP_STACK_NO_REGISTERS;
  walk.stepper = self->stepper;
  return walk_to_root (self->space, &walk, frames);
}
