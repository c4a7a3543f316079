/* What every walk up a stack shares: how it reads memory, and how its ending is shown. */
#pragma once

#include "src/profile/cut-reason.h"
#include "src/profile/frame.h"

/* Turns the KpFrames from @first on, which run from the leaf, to run from the root or its cut. */
void kp_stack_end_segment (GArray *frames, guint first, KpLayer layer, KpStackEnd end);

/* Reads the word at @address of the stack being walked. Unwinders do no I/O of their own. */
typedef gboolean (*KpReadWord) (gpointer memory, guint64 address, guint64 *word);
