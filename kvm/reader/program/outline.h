/* Where the functions start in code that no symbol or table describes.
 *
 * Whether one starts at an address depends only on the code around it, and not on what was asked
 * before. So a function has the same start in every sample. */
#pragma once

#include "kvm/reader/program/instructions.h"

typedef struct _KpOutline KpOutline;

/* @code is borrowed. */
KpOutline *kp_outline_new (KpInstructions *code);
void kp_outline_free (KpOutline *self);

/* These look only within @bounds, and not very far.
 * Returns: the nearest start at or below @address, or 0. */
guint64 kp_outline_find_start (KpOutline *self, guint64 address, KpAddressRange bounds);

/* Returns: the nearest start above @address, or else where the look ended. */
guint64 kp_outline_find_end (KpOutline *self, guint64 address, KpAddressRange bounds);

/* Returns: the start of the run of instructions that leads straight on to @address. */
guint64 kp_outline_find_block (KpOutline *self, guint64 address, KpAddressRange bounds);

/* For what is known to be either a function or a function's cold part. Returns: which. */
gboolean kp_outline_is_entry (KpOutline *self, KpAddressRange range);

/* Forgets what was found while code was missing. */
void kp_outline_forget_doubts (KpOutline *self);

gsize kp_outline_get_weight (const KpOutline *self);
