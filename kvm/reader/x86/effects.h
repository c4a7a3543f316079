/* What a path through code has done to the registers and the stack, in terms of the registers at
 * its start. It is small enough to be copied at every branch. */
#pragma once

#include "kvm/reader/x86/decoder.h"
#include "kvm/reader/x86/frame-rule.h"

#define KP_MAX_STORES 8

typedef struct {
  KpValue registers[KP_X86_N_REGISTERS];
  struct {
    KpValue address;
    KpValue content;
  } stores[KP_MAX_STORES];
  guint n_stores;
} KpEffects;

void kp_effects_init (KpEffects *self);

/* A call is taken to return, with the registers that the ABI preserves. */
void kp_effects_apply (KpEffects *self, const KpDecoded *instruction);

/* Finds how far RSP has moved. Fails if that isn't a constant. */
gboolean kp_effects_get_sp_change (const KpEffects *self, gint32 *change);

/* For a path that ends at a return. Returns: the rule for its start. */
KpFrameRule kp_effects_get_rule_at_start (const KpEffects *self);

/* For a path that starts at a function's entry. Returns: the rule for its end. */
KpFrameRule kp_effects_get_rule_at_end (const KpEffects *self);
