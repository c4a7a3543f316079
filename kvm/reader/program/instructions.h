/* The instructions of one of a guest's files, as far as they are in its memory. */
#pragma once

#include "kvm/reader/program/binary.h"
#include "kvm/reader/x86/decoder.h"

typedef struct {
  KpBinary *binary; /* Borrowed. */

  /* How many more instructions may be decoded. Beyond that, they all count as missing. */
  gint64 *budget;

  /* Whatever was worked out while this grew may come out better another time. */
  guint64 n_misses;

  guint64 window_address;
  gsize window_size;
  guint8 window[256];
} KpInstructions;

/* For other work that takes as long. Returns: whether the budget has sufficed. */
gboolean kp_instructions_spend (KpInstructions *self, guint n_instructions);

KpDecoded kp_instructions_decode (KpInstructions *self, guint64 address);
KpDecoded kp_instructions_decode_flow (KpInstructions *self, guint64 address);

/* Returns: as kp_x86_decode_call_before(), or KP_FLOW_UNKNOWN. */
KpDecoded kp_instructions_decode_call_before (KpInstructions *self, guint64 return_address);

/* Fills @buffer with the bytes from @address on, and with zeros where there are none. */
void kp_instructions_read (KpInstructions *self, guint64 address, guint8 *buffer, gsize size);

static inline gboolean
kp_address_range_contains (KpAddressRange self, guint64 address)
{
  return address >= self.start && address < self.end;
}

/* Whether the next instruction can run after @self. */
static inline gboolean
kp_decoded_goes_on (const KpDecoded *self)
{
  return self->flow == KP_FLOW_NEXT || self->flow == KP_FLOW_NOP || self->flow == KP_FLOW_CALL ||
         self->flow == KP_FLOW_BRANCH;
}
