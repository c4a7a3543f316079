#include "kvm/reader/program/walk.h"

#define WORD 8

/* Instructions to be decoded in one walk. Nearly all walks decode none. */
#define BUDGET 1000000

/* How far up the stack a caller is searched for. */
#define MAX_SEARCHED_WORDS 2048
#define MAX_SEARCHED_CALLS 16

/* In a ucontext_t, the registers follow this much, in this order, and then RIP. */
#define SIGNAL_REGISTERS_OFFSET 40
static const guint8 signal_registers[] = { 8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4 };

/* A frame, with its registers. */
typedef struct {
  KpKernelRegs regs;
  KpSite *site;     /* NULL in a JIT's code. */
  gboolean is_sure; /* Nothing but the rule that led here is needed to believe in it. */
} Place;

typedef struct {
  const KpProgramWalker *walker;
  gint64 budget;
  Place place;
  KpStackEnd end;    /* Why the surest way to a caller has failed. */
  KpSite *last_site; /* (nullable): the last one that was looked up. */
} Walk;

static gboolean
fail (Walk *walk, KpStackEnd end)
{
  if (walk->end == KP_STACK_NO_UNWIND_INFO)
    walk->end = end;
  return FALSE;
}

static gboolean
load (const Walk *walk, guint64 gva, guint64 *word)
{
  return walk->walker->read_word (walk->walker->data, gva, word);
}

/* Returns: KP_STACK_WHOLE, or why there is no such number. */
static KpStackEnd
evaluate (const Walk *walk, KpValue value, guint64 *number)
{
  if (value.kind == KP_VALUE_UNKNOWN || !kp_kernel_regs_has (&walk->place.regs, value.base))
    return KP_STACK_NO_REGISTERS;
  *number = walk->place.regs.values[value.base] + (guint64) (gint64) value.offset;
  if (value.kind != KP_VALUE_REGISTER && !load (walk, *number, number))
    return KP_STACK_COPY_ENDED;
  *number += (guint64) (gint64) value.addend;
  return value.kind != KP_VALUE_INDIRECT || load (walk, *number, number) ? KP_STACK_WHOLE
                                                                         : KP_STACK_COPY_ENDED;
}

/* A register that can't be restored is no loss until a rule needs it. */
static void
restore (const Walk *walk, KpValue value, guint which, KpKernelRegs *caller)
{
  guint64 number;

  if (evaluate (walk, value, &number) == KP_STACK_WHOLE)
    kp_kernel_regs_set (caller, which, number);
}

static gboolean
find_site (Walk *walk, Place *place)
{
  const gboolean is_caller = !place->regs.is_interrupted;
  const KpMapped mapped = walk->walker->find_mapped (
      walk->walker->data, kp_kernel_code_gva (place->regs.ip, !is_caller));

  place->site = NULL;
  if (mapped.kind == KP_MAPPED_UNREADABLE)
    return fail (walk, KP_STACK_NOT_RESIDENT);
  if (mapped.kind == KP_MAPPED_FILE)
    place->site = kp_sites_find (mapped.sites, mapped.file_offset, is_caller, &walk->budget);
  return mapped.kind == KP_MAPPED_JIT || place->site != NULL || fail (walk, KP_STACK_BAD_ADDRESS);
}

/* Works out the caller that @rule gives, if that is a place which a function can return to. */
static gboolean
apply (Walk *walk, const KpFrameRule *rule, Place *caller)
{
  const guint64 callee_sp = walk->place.regs.values[KP_X86_SP];
  guint64 sp = 0;
  KpStackEnd end = evaluate (walk, rule->sp, &sp);

  if (end == KP_STACK_WHOLE)
    end = evaluate (walk, rule->ip, &caller->regs.ip);
  if (end != KP_STACK_WHOLE)
    return fail (walk, end);
  if (sp < callee_sp || (sp == callee_sp && rule->ip.kind != KP_VALUE_REGISTER))
    return fail (walk, KP_STACK_LOOPED);

  caller->regs.is_interrupted = FALSE;
  caller->regs.known = 0;
  kp_kernel_regs_set (&caller->regs, KP_X86_SP, sp);
  restore (walk, rule->bp, KP_X86_BP, &caller->regs);
  restore (walk, rule->bx, KP_X86_BX, &caller->regs);
  if (!find_site (walk, caller))
    return FALSE;
  if (caller->site == NULL || caller->site->follows_call ||
      caller->site->landmark != KP_LANDMARK_NONE)
    return TRUE;
  if (!caller->site->is_resident)
    walk->last_site = caller->site;
  return fail (walk, caller->site->is_resident ? KP_STACK_BAD_ADDRESS : KP_STACK_NOT_RESIDENT);
}

/* The same, for a rule that may be wrong. Stacks are full of the remains of earlier calls. */
static gboolean
try_rule (Walk *walk, const KpFrameRule *rule, gboolean is_sure, Place *caller)
{
  KpReach reach = KP_REACH_POSSIBLY;

  if (rule == NULL || !apply (walk, rule, caller))
    return FALSE;
  if (caller->site != NULL && caller->site->follows_call)
    reach = kp_site_reach (caller->site, walk->place.site);
  caller->is_sure = is_sure || reach == KP_REACH_KNOWN;
  return reach != KP_REACH_NEVER || fail (walk, KP_STACK_BAD_ADDRESS);
}

/* Only a function's own code leads to its cold parts. So this looks up the stack for a direct call
 * whose target reaches the place at exactly that depth. */
static gboolean
search_stack (Walk *walk, Place *caller)
{
  const guint64 sp = walk->place.regs.values[KP_X86_SP];
  const KpStackEnd end = walk->end;
  gboolean is_found = FALSE;
  guint n_calls = 0;

  for (guint i = 0; i < MAX_SEARCHED_WORDS && n_calls < MAX_SEARCHED_CALLS && !is_found; i++) {
    const guint64 gva = sp + (guint64) i * WORD;
    Place candidate = { 0 };
    KpFrameRule rule;

    if (!load (walk, gva, &candidate.regs.ip) || !find_site (walk, &candidate) ||
        candidate.site == NULL || candidate.site->call_target == 0)
      continue;
    n_calls++;
    is_found = kp_site_find_rule_under (walk->place.site, candidate.site, &rule) &&
               apply (walk, &rule, caller) && caller->regs.values[KP_X86_SP] == gva + WORD;
    if (is_found)
      kp_site_learn_rule (walk->place.site, &rule);
  }
  walk->end = end;
  caller->is_sure = TRUE;
  return is_found;
}

static gboolean
try_frame_pointer (Walk *walk, Place *caller)
{
  const KpFrameRule rule = { kp_value_of_register (KP_X86_BP, 2 * WORD),
                             kp_value_loaded_from (KP_X86_BP, WORD),
                             kp_value_loaded_from (KP_X86_BP, 0) };
  const KpStackEnd end = walk->end;
  const gboolean is_found = try_rule (walk, &rule, FALSE, caller);

  walk->end = end;
  return is_found;
}

static gboolean
find_caller_by_code (Walk *walk, Place *caller)
{
  KpSite *site = walk->place.site;
  const KpFrameRule *way_out;

  if (try_rule (walk, kp_site_get_rule (site, KP_FROM_BODY), TRUE, caller))
    return TRUE;
  way_out = kp_site_get_rule (site, KP_FROM_WAY_OUT);
  if (try_rule (walk, way_out, kp_site_has_certain_way_out (site), caller) && caller->is_sure)
    return TRUE;
  if (try_rule (walk, kp_site_get_rule (site, KP_FROM_GUESS), FALSE, caller))
    return TRUE;
  return search_stack (walk, caller) || try_rule (walk, way_out, FALSE, caller) ||
         (site->is_caller && kp_site_keeps_frame_pointer (site) &&
          try_frame_pointer (walk, caller));
}

static gboolean
return_from_signal (Walk *walk, Place *caller)
{
  guint64 gva = walk->place.regs.values[KP_X86_SP] + SIGNAL_REGISTERS_OFFSET;

  *caller = (Place){ { .is_interrupted = TRUE }, .is_sure = TRUE };
  for (gsize i = 0; i < G_N_ELEMENTS (signal_registers); i++, gva += WORD) {
    guint64 value;

    if (!load (walk, gva, &value))
      return fail (walk, KP_STACK_COPY_ENDED);
    kp_kernel_regs_set (&caller->regs, signal_registers[i], value);
  }
  return load (walk, gva, &caller->regs.ip) ? find_site (walk, caller)
                                            : fail (walk, KP_STACK_COPY_ENDED);
}

/* Returns: FALSE at the stack's end, whole or not. */
static gboolean
find_caller (Walk *walk, Place *caller)
{
  KpSite *site = walk->place.site;
  const KpFrameRule *rule = site != NULL ? kp_site_get_rule (site, KP_FROM_TABLE) : NULL;

  if (site != NULL && site->landmark == KP_LANDMARK_ROOT)
    return fail (walk, KP_STACK_WHOLE);
  if (!kp_kernel_regs_has (&walk->place.regs, KP_X86_SP))
    return fail (walk, KP_STACK_NO_REGISTERS);
  if (site == NULL)
    return try_frame_pointer (walk, caller);
  if (site->landmark == KP_LANDMARK_SIGNAL)
    return return_from_signal (walk, caller);
  if (rule != NULL) {
    caller->is_sure = TRUE;
    return apply (walk, rule, caller);
  }
  return site->is_resident ? find_caller_by_code (walk, caller)
                           : fail (walk, KP_STACK_NOT_RESIDENT);
}

/* Frame pointers don't tell how many frames a JIT's code has, so those in a row are one. */
static void
add_frame (const Place *place, KpProgramStack *stack)
{
  static const KpFrame jit = { .layer = KP_LAYER_GUEST_USER, .mapping.section = KP_SECTION_JIT };

  if (place->site == NULL && stack->n_frames > 0 &&
      stack->frames[stack->n_frames - 1].frame.mapping.path == NULL)
    return;
  stack->frames[stack->n_frames++] =
      (KpProgramFrame){ kp_kernel_code_gva (place->regs.ip, place->regs.is_interrupted),
                        place->site != NULL ? *kp_site_get_frame (place->site) : jit };
}

/* Returns: how many of the frames hold even if the walk has gone astray. */
static guint
walk_to_end (Walk *walk, KpProgramStack *stack)
{
  guint n_sure = KP_PROGRAM_MAX_FRAMES;

  for (guint depth = 0; depth < KP_PROGRAM_MAX_FRAMES; depth++) {
    gboolean has_caller;
    Place caller = { 0 };

    if (!walk->place.is_sure)
      n_sure = MIN (n_sure, stack->n_frames);
    add_frame (&walk->place, stack);
    walk->end = KP_STACK_NO_UNWIND_INFO;
    walk->last_site = walk->place.site;
    has_caller = find_caller (walk, &caller);

    /* Then this frame's start may be wrong too. */
    if (walk->budget < 0)
      return MIN (n_sure, stack->n_frames - 1);
    if (!has_caller)
      return n_sure;
    walk->place = caller;
  }
  walk->end = KP_STACK_TOO_DEEP;
  return n_sure;
}

void
kp_program_walk (const KpProgramWalker *walker, const KpKernelRegs *regs, KpProgramStack *stack)
{
  Walk walk = { walker, BUDGET, { *regs, .is_sure = TRUE }, KP_STACK_NO_UNWIND_INFO };
  guint n_sure;

  stack->n_frames = 0;
  n_sure = find_site (&walk, &walk.place) ? walk_to_end (&walk, stack) : 0;
  stack->end = walk.budget < 0 ? KP_STACK_OVER_BUDGET : walk.end;
  if (stack->end == KP_STACK_WHOLE)
    return;

  /* A guess that leads to the root is borne out, and one that leads nowhere may be the cause. */
  if (stack->end != KP_STACK_COPY_ENDED && stack->end != KP_STACK_TOO_DEEP)
    stack->n_frames = MIN (stack->n_frames, n_sure);
  if (walk.last_site != NULL)
    kp_site_doubt (walk.last_site);
}
