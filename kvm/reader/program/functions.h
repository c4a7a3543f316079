/* The functions of one of a guest's files: where each lies, its body, and where its calls lead. */
#pragma once

#include "kvm/reader/program/body.h"

typedef struct _KpProgramFunctions KpProgramFunctions;

typedef struct {
  KpAddressRange range; /* Its end is 0 if that isn't known. */

  /* NULL for a piece that no entry is known to lead to, such as a function's cold part. It is valid
   * until doubts are forgotten. */
  const KpBody *body;
} KpProgramFunction;

/* @code is borrowed. */
KpProgramFunctions *kp_program_functions_new (KpInstructions *code);
void kp_program_functions_free (KpProgramFunctions *self);

KpProgramFunction kp_program_functions_find (KpProgramFunctions *self, guint64 address);

/* Returns: only the start of the same, which is quicker where a symbol or a table gives it. */
guint64 kp_program_functions_find_start (KpProgramFunctions *self, guint64 address);

/* Returns: (transfer none): the body of the function that a call to @start enters. */
const KpBody *kp_program_functions_enter (KpProgramFunctions *self, guint64 start);

/* Whether a call to @entry leads to @address with no frame between, by tail calls if need be.
 * @start: that of @address's function. Both are 0 for code in another file. */
KpReach kp_program_functions_reach (KpProgramFunctions *self, guint64 entry, guint64 address,
                                    guint64 start);

/* Whether nearly all the functions that have been followed keep a frame pointer. */
gboolean kp_program_functions_keep_frame_pointers (const KpProgramFunctions *self);

/* Forgets what was found while code was missing. */
void kp_program_functions_forget_doubts (KpProgramFunctions *self);

gsize kp_program_functions_get_weight (const KpProgramFunctions *self);
