/* The rules for all of one function, found by following its code from its entry. */
#pragma once

#include "kvm/reader/program/instructions.h"

/* Instructions that follow each other and have one rule. */
typedef struct {
  KpAddressRange range;
  KpFrameRule rule;
  gboolean is_guessed; /* No branch leads there, so it is taken for a case of a switch. */
} KpBodyRow;

typedef struct {
  GArray *rows;           /* Of KpBodyRow, by address. Its cold parts have rows too. */
  GArray *tail_calls;     /* Of guint64: where it jumps to, with its frame gone. */
  gboolean goes_anywhere; /* It does so through a pointer, or some of it could not be read. */
  gboolean is_unbalanced; /* It returns with a frame left, so some rows are another function's. */
  gboolean has_switch;
  gboolean has_calls;
  gboolean has_frame_pointer;
} KpBody;

KpBody *kp_body_follow (KpInstructions *code, KpAddressRange function);
void kp_body_free (KpBody *self);

/* Returns: (transfer none) (nullable) */
const KpBodyRow *kp_body_find_row (const KpBody *self, guint64 address);
