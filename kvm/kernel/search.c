#include "kvm/kernel/search.h"

#include <string.h>

#define WORD 8
#define MAX_STACK_SIZE 32768
#define INTERRUPT_ALIGNMENT 16

typedef struct {
  KpUnwinder *unwinder;
  const KpSnapshot *snapshot;
  KpKernelRegs regs;

  /* Of the candidates with the best rank so far. */
  guint rank;
  KpKernelStack first;
  guint n_shared_at_leaf;
  guint n_shared_at_root;
  gboolean disagree;
} Search;

static guint64
code_gva (const KpKernelFrame *frame)
{
  return kp_kernel_code_gva (frame->ip, frame->is_interrupted);
}

/* Returns: the address above what the CPU pushed for @frame's interrupt. */
static guint64
find_interrupt_top (const KpKernelFrame *frame)
{
  return frame->frame_gva + (frame->kind == KP_RULE_REGS ? KP_PT_REGS_SIZE : KP_IRET_FRAME_SIZE);
}

static gboolean
ends_at_top (const Search *search, const KpKernelStack *stack)
{
  const KpKernelFrame *root = &stack->frames[stack->n_frames - 1];
  const guint64 below_top = search->snapshot->header.task_stack_top -
                            (root->kind == KP_RULE_END ? root->sp : root->frame_gva);

  return stack->end == KP_STACK_WHOLE && below_top <= search->snapshot->header.stack_size &&
         kp_unwinder_is_at_top (search->snapshot,
                                search->snapshot->header.task_stack_top - below_top);
}

static KpReach
check_link (const Search *search, const KpKernelFrame *callee, const KpKernelFrame *caller)
{
  if (callee->kind != KP_RULE_CALL)
    return find_interrupt_top (callee) == caller->sp - caller->sp % INTERRUPT_ALIGNMENT
               ? KP_REACH_BY_NAME
               : KP_REACH_NEVER;
  if (caller->is_interrupted)
    return KP_REACH_POSSIBLY;
  return kp_calls_reach (kp_unwinder_get_calls (search->unwinder), caller->ip, code_gva (callee));
}

/* Returns: 0 if @stack can't be the true one, and more for stronger evidence that it is. */
static guint
rank_candidate (const Search *search, const KpKernelStack *stack)
{
  if (!ends_at_top (search, stack))
    return 0;
  for (guint i = 1; i + 2 < stack->n_frames; i++)
    if (check_link (search, &stack->frames[i], &stack->frames[i + 1]) == KP_REACH_NEVER)
      return 0;
  return stack->n_frames > 1 ? check_link (search, &stack->frames[0], &stack->frames[1])
                             : KP_REACH_BY_NAME;
}

static void
add_candidate (Search *search, const KpKernelStack *stack, guint rank)
{
  const KpKernelStack *first = &search->first;
  guint at_leaf = 0, at_root = 0, shortest;

  if (rank > search->rank) {
    search->rank = rank;
    search->first = *stack;
    search->n_shared_at_leaf = search->n_shared_at_root = stack->n_frames;
    search->disagree = FALSE;
    return;
  }

  shortest = MIN (first->n_frames, stack->n_frames);
  while (at_leaf < shortest && first->frames[at_leaf].ip == stack->frames[at_leaf].ip)
    at_leaf++;
  while (at_root < shortest && first->frames[first->n_frames - 1 - at_root].ip ==
                                   stack->frames[stack->n_frames - 1 - at_root].ip)
    at_root++;
  if (at_leaf == first->n_frames && at_leaf == stack->n_frames)
    return;

  search->disagree = TRUE;
  search->n_shared_at_leaf = MIN (search->n_shared_at_leaf, at_leaf);
  search->n_shared_at_root = MIN (search->n_shared_at_root, MIN (at_root, shortest - at_leaf));
}

static void
try_stack (Search *search, guint64 top_gva)
{
  const guint64 size = MIN (search->snapshot->header.stack_size, MAX_STACK_SIZE);
  KpKernelStack stack;
  guint64 unused;

  for (guint64 depth = WORD;
       depth <= size && kp_snapshot_read_word (search->snapshot, top_gva - depth, &unused);
       depth += WORD) {
    guint rank;

    kp_kernel_regs_set (&search->regs, KP_X86_SP, top_gva - depth);
    kp_unwinder_walk (search->unwinder, search->snapshot, &search->regs, &stack);
    rank = rank_candidate (search, &stack);
    if (rank > 0 && rank >= search->rank)
      add_candidate (search, &stack, rank);
  }
}

static void
keep_shared_frames (const Search *search, KpGuestStack *result)
{
  const KpKernelStack *first = &search->first;
  const guint n_root = search->n_shared_at_root;

  result->stack = *first;
  result->n_leaf_frames = search->n_shared_at_leaf;
  if (!search->disagree)
    return;
  memcpy (result->stack.frames + result->n_leaf_frames, first->frames + first->n_frames - n_root,
          n_root * sizeof *first->frames);
  result->stack.n_frames = result->n_leaf_frames + n_root;
  result->stack.end = KP_STACK_AMBIGUOUS;
}

void
kp_search_stack (KpUnwinder *unwinder, const KpSnapshot *snapshot, const KpKernelRegs *regs,
                 KpGuestStack *result)
{
  Search search = { .unwinder = unwinder, .snapshot = snapshot, .regs = *regs };

  /* Code that keeps a frame pointer, or has only just left user mode, needs no RSP. */
  search.regs.known &= ~(1u << KP_X86_SP);
  search.regs.values[KP_X86_SP] = 0;
  kp_unwinder_walk (unwinder, snapshot, &search.regs, &result->stack);
  result->n_leaf_frames = result->stack.n_frames;
  if (result->stack.end == KP_STACK_WHOLE || !kp_snapshot_has (snapshot, KP_SNAPSHOT_HAS_TASK))
    return;

  if (snapshot->header.irq_stack_top != 0)
    try_stack (&search, snapshot->header.irq_stack_top);
  if (search.rank == 0)
    try_stack (&search, snapshot->header.task_stack_top);
  if (search.rank > 0)
    keep_shared_frames (&search, result);
}

KpSearchGrade
kp_search_grade (const KpGuestStack *found, const KpKernelStack *truth)
{
  const gboolean claims_whole = found->stack.end == KP_STACK_WHOLE;
  const guint n_frames = found->stack.n_frames;

  if (n_frames > truth->n_frames || (claims_whole && n_frames < truth->n_frames))
    return KP_SEARCH_WRONG;
  for (guint i = 0; i < n_frames; i++) {
    const guint skipped = i < found->n_leaf_frames ? 0 : truth->n_frames - n_frames;

    if (found->stack.frames[i].ip != truth->frames[i + skipped].ip)
      return KP_SEARCH_WRONG;
  }
  return claims_whole ? KP_SEARCH_EXACT : KP_SEARCH_PARTIAL;
}
