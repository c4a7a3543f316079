/* Judges one stack that was unwound from a guessed RSP. Stacks are full of the remains of earlier
 * calls, which unwind as well as the living ones do. */
#pragma once

#include "kvm/reader/linux/unwinder.h"

typedef struct {
  KpUnwinder *unwinder;
  const KpSnapshot *snapshot;
  const KpKernelStack *stack;
} KpCandidate;

/* Whether it is whole, each call can lead to the frame below it, and the registers allow it. */
gboolean kp_candidate_is_possible (const KpCandidate *self);

/* For a possible one. Returns: whether its innermost call is known to lead to the sampled code. */
gboolean kp_candidate_is_supported (const KpCandidate *self);

/* Remembers where its calls through pointers lead, if it is supported. */
void kp_candidate_teach (const KpCandidate *self);
