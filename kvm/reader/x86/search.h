/* Unwinds a snapshot that lacks RSP, as those from Intel's CPUs do.
 *
 * Every word of the task's stack and the interrupt stack is tried as RSP. A candidate stands only
 * if it unwinds to the top of the task's stack, and each return address on the way follows a call
 * that can reach the frame below it. */
#pragma once

#include "kvm/reader/linux/unwinder.h"

/* What was found. Where candidates disagree, it is the frames that they share at either end. */
typedef struct {
  KpKernelStack stack;
  guint n_leaf_frames; /* Unless the stack is whole, its cut lies after this many. */
} KpGuestStack;

typedef enum {
  KP_SEARCH_EXACT,
  KP_SEARCH_PARTIAL, /* Marked as cut, and every frame is right. */
  KP_SEARCH_WRONG,
  KP_N_SEARCH_GRADES,
} KpSearchGrade;

/* RSP in @regs is ignored. */
void kp_search_stack (KpUnwinder *unwinder, const KpSnapshot *snapshot, const KpKernelRegs *regs,
                      KpGuestStack *result);

/* Compares return addresses with @truth, a whole stack that was unwound from the true RSP. */
KpSearchGrade kp_search_grade (const KpGuestStack *found, const KpKernelStack *truth);
