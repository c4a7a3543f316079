/* Bounds what one guest's stacks can add to a recording's memory and to its file. A guest chooses
 * its names and its stacks, and may never repeat one. docs/limits.md has the limits. */
#pragma once

#include "src/profile/stack-table.h"

typedef struct _KpAllowance KpAllowance;

KpAllowance *kp_allowance_new (void);
void kp_allowance_free (KpAllowance *self);

/* A little comes back with time, as a real guest meets new programs. */
void kp_allowance_renew (KpAllowance *self, guint64 passed_ns);

/* Adds a guest's @frames to @table or, beyond the allowance, a short cut stack in their place. */
KpStackId kp_allowance_add_stack (KpAllowance *self, KpStackTable *table, const KpFrame *frames,
                                  guint n_frames, gboolean *is_folded);

/* Returns: whether a guest's @name (nullable) is known, or there is still room for it. */
gboolean kp_allowance_admit_name (KpAllowance *self, const char *name);

/* As the first, for a frame that no sample has, and so earns nothing. Returns: whether it was
 * added. */
gboolean kp_allowance_admit_frame (KpAllowance *self, KpStackTable *table, const KpFrame *frame);
