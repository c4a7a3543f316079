#include "kvm/reader/x86/search.h"

#include <string.h>

#include "kvm/reader/x86/candidate.h"

#define WORD 8
#define MAX_STACK_SIZE 32768
#define MAX_CANDIDATES 256

typedef struct {
  KpCandidate candidate;
  KpKernelRegs regs;
  KpKernelStack stack; /* The candidate's. */
  guint64 possible_sps[MAX_CANDIDATES];
  guint n_possible;
} Search;

/* What some candidates have in common. */
typedef struct {
  KpKernelStack first; /* Of no frames, until there is one. */
  guint n_shared_at_leaf;
  guint n_shared_at_root;
  gboolean disagree;
} Agreement;

static void
unwind_from (Search *search, guint64 sp)
{
  kp_kernel_regs_set (&search->regs, KP_X86_SP, sp);
  kp_unwinder_walk (search->candidate.unwinder, search->candidate.snapshot, &search->regs,
                    &search->stack);
}

static void
try_stack (Search *search, guint64 top_gva)
{
  const KpSnapshot *snapshot = search->candidate.snapshot;
  const guint64 size = MIN (snapshot->header.stack_size, MAX_STACK_SIZE);
  guint64 unused;

  for (guint64 sp = top_gva - WORD; top_gva - sp <= size && search->n_possible < MAX_CANDIDATES &&
                                    kp_snapshot_read_word (snapshot, sp, &unused);
       sp -= WORD) {
    unwind_from (search, sp);
    if (kp_candidate_is_possible (&search->candidate)) {
      search->possible_sps[search->n_possible++] = sp;
      kp_candidate_teach (&search->candidate);
    }
  }
}

static void
agreement_add (Agreement *agreement, const KpKernelStack *stack)
{
  const KpKernelStack *first = &agreement->first;
  const guint shortest = MIN (first->n_frames, stack->n_frames);
  guint at_leaf = 0, at_root = 0;

  if (first->n_frames == 0) {
    *agreement = (Agreement){ *stack, stack->n_frames, stack->n_frames };
    return;
  }

  while (at_leaf < shortest && first->frames[at_leaf].ip == stack->frames[at_leaf].ip)
    at_leaf++;
  while (at_leaf + at_root < shortest && first->frames[first->n_frames - 1 - at_root].ip ==
                                             stack->frames[stack->n_frames - 1 - at_root].ip)
    at_root++;
  if (at_leaf == first->n_frames && at_leaf == stack->n_frames)
    return;

  agreement->disagree = TRUE;
  agreement->n_shared_at_leaf = MIN (agreement->n_shared_at_leaf, at_leaf);
  agreement->n_shared_at_root = MIN (agreement->n_shared_at_root, at_root);
}

static void
keep_shared_frames (const Agreement *agreement, KpGuestStack *result)
{
  const KpKernelStack *first = &agreement->first;
  const guint n_root = agreement->n_shared_at_root;

  result->stack = *first;
  result->n_leaf_frames = agreement->n_shared_at_leaf;
  if (!agreement->disagree)
    return;
  memcpy (result->stack.frames + result->n_leaf_frames, first->frames + first->n_frames - n_root,
          n_root * sizeof *first->frames);
  result->stack.n_frames = result->n_leaf_frames + n_root;
  result->stack.end = KP_STACK_AMBIGUOUS;
}

/* Any call through a pointer might have led anywhere, so each of them on the way from the root
 * makes a candidate. These count only if nothing speaks for another. */
static void
choose (Search *search, KpGuestStack *result)
{
  Agreement supported = { 0 }, unsupported = { 0 };

  for (guint i = 0; i < search->n_possible; i++) {
    unwind_from (search, search->possible_sps[i]);
    agreement_add (kp_candidate_is_supported (&search->candidate) ? &supported : &unsupported,
                   &search->stack);
  }
  keep_shared_frames (supported.first.n_frames > 0 ? &supported : &unsupported, result);
}

void
kp_search_stack (KpUnwinder *unwinder, const KpSnapshot *snapshot, const KpKernelRegs *regs,
                 KpGuestStack *result)
{
  Search search = { .candidate = { unwinder, snapshot, &search.stack }, .regs = *regs };

  /* Code that keeps a frame pointer, or has only just left user mode, needs no RSP. */
  search.regs.known &= ~(1u << KP_X86_SP);
  search.regs.values[KP_X86_SP] = 0;
  kp_unwinder_walk (unwinder, snapshot, &search.regs, &result->stack);
  result->n_leaf_frames = result->stack.n_frames;
  if (result->stack.end == KP_STACK_WHOLE)
    return;

  try_stack (&search, snapshot->header.irq_stack_top);
  if (search.n_possible == 0) {
    try_stack (&search, snapshot->header.task.stack_top);
    try_stack (&search, snapshot->header.next_task.stack_top);
  }
  if (search.n_possible > 0 && search.n_possible < MAX_CANDIDATES)
    choose (&search, result);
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
