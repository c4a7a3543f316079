/* Prepares the queue view as a profile is loaded. Each of its stacks ends in a marker that says why
 * the thread had no CPU, and a profile that has no such stacks gets the time without them. */
#pragma once

#include "src/profile/profile.h"

/* Returns: the stack that a KP_EVENT_QUEUE is to have. */
KpStackId kp_queue_marks_add (KpProfile *profile, const KpEvent *event);

/* For a profile without KP_FACT_QUEUE. Returns: whether @tally is a thread's time without a CPU.
 * Only then is @event filled in, with that time and no stack. */
gboolean kp_queue_marks_make_event (KpProfile *profile, const KpTally *tally, KpEvent *event);
