#include "kvm/reader/program/instructions.h"

#include <string.h>

#include "kvm/wire/abi.h"

typedef KpDecoded (*Decode) (const guint8 *bytes, gsize size, guint64 address);

gboolean
kp_instructions_spend (KpInstructions *self, guint n_instructions)
{
  *self->budget -= n_instructions;
  self->n_misses += *self->budget < 0;
  return *self->budget >= 0;
}

/* A window ends with its page where it can, since the next one may be dear to fetch. */
static void
move_window (KpInstructions *self, guint64 address)
{
  const gsize size = CLAMP (KP_PAGE_SIZE - address % KP_PAGE_SIZE, KP_X86_MAX_INSTRUCTION_SIZE,
                            sizeof self->window);

  self->window_address = address;
  self->window_size = kp_binary_read (self->binary, address, self->window, size);
}

static KpDecoded
decode_with (KpInstructions *self, Decode decode, guint64 address)
{
  KpDecoded decoded = { KP_FLOW_UNKNOWN };
  guint64 skipped = address - self->window_address;

  if (!kp_instructions_spend (self, 1))
    return decoded;
  if (skipped > self->window_size || self->window_size - skipped < KP_X86_MAX_INSTRUCTION_SIZE) {
    move_window (self, address);
    skipped = 0;
  }
  decoded = decode (self->window + skipped, self->window_size - skipped, address);
  self->n_misses += decoded.flow == KP_FLOW_UNKNOWN &&
                    self->window_size < KP_X86_MAX_INSTRUCTION_SIZE &&
                    kp_binary_find_segment (self->binary, address + self->window_size).end != 0;
  return decoded;
}

KpDecoded
kp_instructions_decode (KpInstructions *self, guint64 address)
{
  return decode_with (self, kp_x86_decode, address);
}

KpDecoded
kp_instructions_decode_flow (KpInstructions *self, guint64 address)
{
  return decode_with (self, kp_x86_decode_flow, address);
}

void
kp_instructions_read (KpInstructions *self, guint64 address, guint8 *buffer, gsize size)
{
  memset (buffer, 0, size);
  for (gsize done = 0; done < size; done++)
    done += kp_binary_read (self->binary, address + done, buffer + done, size - done);
}

KpDecoded
kp_instructions_decode_call_before (KpInstructions *self, guint64 return_address)
{
  const KpAddressRange segment = kp_binary_find_segment (self->binary, return_address - 1);
  const gsize size = MIN (return_address - segment.start, KP_X86_MAX_CALL_SIZE);
  guint8 bytes[KP_X86_MAX_CALL_SIZE];
  KpDecoded call;

  kp_instructions_read (self, return_address - sizeof bytes, bytes, sizeof bytes);
  call = kp_x86_decode_call_before (bytes, return_address, 0, G_MAXUINT64);

  /* An optimiser such as BOLT spreads a file's code over several segments. */
  if (call.flow == KP_FLOW_CALL && call.target_kind == KP_TARGET_DIRECT &&
      kp_binary_find_segment (self->binary, call.target).end == 0)
    call = kp_x86_decode_call_before (bytes, return_address, segment.start, segment.end);
  if (call.flow == KP_FLOW_CALL ||
      kp_binary_read (self->binary, return_address - size, bytes, size) == size)
    return call;
  self->n_misses++;
  return (KpDecoded){ KP_FLOW_UNKNOWN };
}
