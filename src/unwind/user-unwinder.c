#include "src/unwind/user-unwinder.h"

#include <linux/perf_event.h>

#include "src/unwind/dwarf-stepper.h"
#include "src/unwind/full-stepper.h"

struct _KpUserUnwinder {
  KpAddressSpace *space;
  KpUserUnwindMethod method;
  KpDwarfStepper *stepper; /* Made when first needed. */
  guint stepper_generation;
};

typedef struct {
  const KpArch *arch;
  guint64 pc;
  guint64 sp;
  guint64 fp;
  guint64 link;
  gboolean knows_fp;
  gboolean knows_link;
  KpReadWord read_word;
  gpointer memory;
  KpDwarfStepper *stepper; /* Takes the steps, if set. */
  KpRegs *all_regs;        /* If set, every step is a full one. */
  gboolean is_outmatched;  /* It met a frame that takes a more general way of stepping. */
} Walk;

gboolean
kp_stack_copy_read_word (gpointer copy, guint64 address, guint64 *word)
{
  KpStackCopy *self = copy;
  KpCursor bytes = self->bytes;

  if (!kp_cursor_seek (&bytes, address - self->sp, NULL) ||
      !kp_cursor_read_u64 (&bytes, word, NULL))
    return FALSE;
  self->used_size = MAX (self->used_size, bytes.offset);
  return TRUE;
}

KpUserUnwinder *
kp_user_unwinder_new (KpAddressSpace *space, KpUserUnwindMethod method)
{
  KpUserUnwinder *self = g_new (KpUserUnwinder, 1);

  *self = (KpUserUnwinder){ space, method };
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

  if (rule->kind == KP_CFI_COMPLEX || rule->kind == KP_CFI_SIGRETURN) {
    walk->is_outmatched = TRUE;
    return KP_STACK_NO_UNWIND_INFO;
  }
  if ((rule->kind == KP_CFI_FROM_FP && !walk->knows_fp) ||
      (rule->returns_by_link && !walk->knows_link))
    return KP_STACK_NO_REGISTERS;

  cfa = (rule->kind == KP_CFI_FROM_FP ? walk->fp : walk->sp) + rule->cfa_offset;
  if (rule->returns_by_link)
    walk->pc = walk->link;
  else if (!walk->read_word (walk->memory, cfa + rule->return_offset, &walk->pc))
    return KP_STACK_COPY_ENDED;
  walk->pc &= ~walk->arch->signature_bits;
  walk->knows_link = FALSE;
  /* Compilers don't note an epilogue's pops: a slot below the stack pointer is already restored. */
  if (rule->fp_offset != 0 && cfa + rule->fp_offset >= walk->sp)
    walk->knows_fp = walk->read_word (walk->memory, cfa + rule->fp_offset, &walk->fp);
  walk->sp = cfa;
  return KP_STACK_WHOLE;
}

static KpStackEnd
step (Walk *walk, const KpCodeSite *site)
{
  KpStackEnd end;

  if (walk->stepper != NULL) {
    walk->is_outmatched = !site->is_indexed;
    return site->is_indexed ? kp_dwarf_stepper_step (walk->stepper, site, &walk->pc, &walk->sp)
                            : KP_STACK_NO_UNWIND_INFO;
  }
  if (walk->all_regs == NULL)
    return step_by_rule (walk, &site->rule);
  end = kp_full_step (walk->arch, site, walk->all_regs, walk->read_word, walk->memory);
  walk->pc = walk->all_regs->pc;
  walk->sp = walk->all_regs->values[walk->arch->sp_reg];
  return end;
}

/* Only signal frames and longjmp lead to another stack, and only a leaf can do without one. */
static gboolean
has_advanced (const KpUnwindRule *rule, guint64 callee_sp, guint64 sp)
{
  return sp > callee_sp || (sp == callee_sp && rule->returns_by_link) ||
         rule->kind == KP_CFI_COMPLEX || rule->kind == KP_CFI_SIGRETURN;
}

/* A planted return address, such as a signal handler's, may be a section's very first byte. */
static gboolean
is_plausible (const KpCodeSite *site, gboolean is_caller)
{
  return site != NULL && (!is_caller || !site->is_data || site->rule.kind != KP_CFI_NONE);
}

static KpStackEnd
walk_to_root (KpAddressSpace *space, Walk *walk, GArray *frames)
{
  gboolean is_caller = FALSE;

  for (guint depth = 0; depth < KP_USER_MAX_FRAMES; depth++) {
    const KpCodeSite *site = kp_address_space_lookup (space, walk->pc, is_caller);
    const guint64 callee_sp = walk->sp;
    KpStackEnd end;

    if (!is_plausible (site, is_caller))
      return KP_STACK_BAD_ADDRESS;
    g_array_append_val (frames, site->frame);
    if (site->rule.kind == KP_CFI_OUTERMOST)
      return KP_STACK_WHOLE;
    if (site->rule.kind == KP_CFI_NONE)
      return site->frame.mapping.section != NULL ? KP_STACK_NO_FILE : KP_STACK_NO_UNWIND_INFO;

    end = step (walk, site);
    if (end != KP_STACK_WHOLE)
      return end;
    if (!has_advanced (&site->rule, callee_sp, walk->sp))
      return KP_STACK_LOOPED;
    is_caller = !site->rule.is_signal_frame;
  }
  return KP_STACK_TOO_DEEP;
}

/* Returns: FALSE, with @frames as they were, if @walk is outmatched. The frame at fault may need a
 * register that wasn't followed, so the next way starts again at the leaf. */
static gboolean
try_walk (KpAddressSpace *space, Walk walk, GArray *frames, KpStackEnd *end)
{
  const guint n_earlier = frames->len;

  *end = walk_to_root (space, &walk, frames);
  if (walk.is_outmatched)
    g_array_set_size (frames, n_earlier);
  return !walk.is_outmatched;
}

static gboolean
try_libunwind (KpUserUnwinder *self, const KpRegs *regs, Walk walk, GArray *frames, KpStackEnd *end)
{
  const guint generation = kp_address_space_get_generation (self->space);

  if (self->stepper == NULL)
    self->stepper = kp_dwarf_stepper_new ();
  if (self->stepper_generation != generation)
    kp_dwarf_stepper_forget (self->stepper);
  self->stepper_generation = generation;
  walk.stepper = self->stepper;
  return kp_dwarf_stepper_start (self->stepper, regs, walk.read_word, walk.memory) &&
         try_walk (self->space, walk, frames, end);
}

KpStackEnd
kp_user_unwinder_walk (KpUserUnwinder *self, const KpRegs *regs, KpReadWord read_word,
                       gpointer memory, GArray *frames)
{
  const KpArch *arch = kp_address_space_get_arch (self->space);
  Walk walk = {
    .arch = arch,
    .pc = regs->pc,
    .sp = regs->values[arch->sp_reg],
    .fp = regs->values[arch->fp_reg],
    .link = regs->values[arch->link_reg],
    .knows_fp = kp_regs_has (regs, arch->fp_reg),
    .knows_link = kp_regs_has (regs, arch->link_reg),
    .read_word = read_word,
    .memory = memory,
  };
  KpRegs all_regs;
  KpStackEnd end;

  if (self->method == KP_UNWIND_CACHED_RULES && try_walk (self->space, walk, frames, &end))
    return end;
  if (self->method != KP_UNWIND_FULL_STEPS && arch == kp_arch_native () &&
      try_libunwind (self, regs, walk, frames, &end))
    return end;
  all_regs = *regs;
  walk.all_regs = &all_regs;
  return walk_to_root (self->space, &walk, frames);
}

static const KpCodeSite *
find_caller (KpUserUnwinder *self, guint64 return_address)
{
  const guint64 signature_bits = kp_address_space_get_arch (self->space)->signature_bits;
  const KpCodeSite *site =
      kp_address_space_lookup (self->space, return_address & ~signature_bits, TRUE);

  return is_plausible (site, TRUE) ? site : NULL;
}

/* A function that has set up no frame of its own leaves its caller out of the chain. */
static gboolean
is_frame_missing (const KpArch *arch, const KpCodeSite *callee, const KpCodeSite *caller)
{
  guint64 target;

  if (arch->chains_leave_out_link)
    return callee->rule.returns_by_link;
  return callee->rule.kind == KP_CFI_FROM_SP && caller->file != NULL &&
         kp_code_file_find_callee (caller->file, caller->frame.offset + 1, &target) &&
         target + caller->load_bias != callee->frame.function_offset + callee->load_bias;
}

KpStackEnd
kp_user_unwinder_name_chain (KpUserUnwinder *self, const guint64 *addresses, guint n_addresses,
                             guint64 link, GArray *frames)
{
  const KpArch *arch = kp_address_space_get_arch (self->space);
  const KpFrame hole = kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER,
                                        kp_stack_end_id (KP_STACK_NO_FRAME_POINTER));
  const KpCodeSite *site = kp_address_space_lookup (self->space, addresses[0], FALSE);
  guint next = 1;

  while (site != NULL) {
    const KpCodeSite callee = *site;

    g_array_append_val (frames, callee.frame);
    if (callee.rule.kind == KP_CFI_OUTERMOST)
      return KP_STACK_WHOLE;
    if (arch->chains_leave_out_link && callee.rule.returns_by_link && link != 0) {
      site = find_caller (self, link);
    } else if (next < n_addresses) {
      site = find_caller (self, addresses[next++]);
      if (site != NULL && is_frame_missing (arch, &callee, site))
        g_array_append_val (frames, hole);
    } else {
      return n_addresses < PERF_MAX_STACK_DEPTH ? KP_STACK_NO_FRAME_POINTER : KP_STACK_TOO_DEEP;
    }
    link = 0;
  }
  return KP_STACK_BAD_ADDRESS;
}
