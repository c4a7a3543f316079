/* How the stacks of one program compare with the truth. */
#pragma once

#include <json-glib/json-glib.h>

#include "src/profile/cut-reason.h"

typedef struct _Score Score;

typedef struct {
  const GArray *frames; /* Of KpFrame, the leaf first. */
  KpStackEnd end;
} Walked;

typedef enum {
  GRADE_WHOLE,
  GRADE_CUT,
  GRADE_WRONG,    /* A frame differs, or it claims to be whole and is of another length. */
  GRADE_UNGRADED, /* The truth is cut short of it, and agrees so far. */
  N_GRADES,
} Grade;

Score *score_new (void);
void score_free (Score *self);

const char *grade_get_name (Grade grade);

Grade score_add (Score *self, Walked ours, Walked truth);

/* Returns: (transfer full) */
JsonObject *score_to_json (const Score *self);
