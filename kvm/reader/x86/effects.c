#include "kvm/reader/x86/effects.h"

#include <string.h>

#define WORD 8
#define MAX_OFFSET (1 << 28)

/* RAX, RCX, RDX, RSI, RDI and R8 to R11. */
#define CALLERS_REGISTERS 0x0fc7

static const KpValue unknown = { KP_VALUE_UNKNOWN };

static gboolean
values_equal (KpValue one, KpValue other)
{
  return memcmp (&one, &other, sizeof one) == 0;
}

static KpValue
add (KpValue value, gint64 amount)
{
  if (value.kind == KP_VALUE_REGISTER && ABS (value.offset + amount) < MAX_OFFSET)
    value.offset += (gint32) amount;
  else if (value.kind == KP_VALUE_LOADED && ABS (value.addend + amount) < G_MAXINT16)
    value.addend = (gint16) (value.addend + amount);
  else
    return unknown;
  return value;
}

static gboolean
is_on_stack (KpValue value)
{
  return value.kind == KP_VALUE_REGISTER && value.base == KP_X86_SP;
}

void
kp_effects_init (KpEffects *self)
{
  for (guint i = 0; i < KP_X86_N_REGISTERS; i++)
    self->registers[i] = kp_value_of_register (i, 0);
  self->n_stores = 0;
}

static KpValue
get (const KpEffects *self, guint8 which)
{
  return which != KP_X86_NO_REGISTER ? self->registers[which] : unknown;
}

/* Returns: its index, or the number of stores. */
static guint
find_store (const KpEffects *self, KpValue address)
{
  guint i = 0;

  while (i < self->n_stores && !values_equal (self->stores[i].address, address))
    i++;
  return i;
}

static KpValue
load (const KpEffects *self, KpValue address)
{
  const guint i = find_store (self, address);

  if (i < self->n_stores)
    return self->stores[i].content;
  if (address.kind == KP_VALUE_REGISTER)
    return kp_value_loaded_from (address.base, address.offset);
  return address.kind == KP_VALUE_LOADED
             ? (KpValue){ KP_VALUE_INDIRECT, address.base, address.addend, address.offset }
             : unknown;
}

static void
store (KpEffects *self, KpValue address, KpValue content)
{
  const guint i = find_store (self, address);

  if (i == KP_MAX_STORES || address.kind != KP_VALUE_REGISTER)
    return;
  self->stores[i].address = address;
  self->stores[i].content = content;
  self->n_stores = MAX (self->n_stores, i + 1);
}

static void
pop (KpEffects *self, guint8 destination)
{
  const KpValue address = self->registers[KP_X86_SP], content = load (self, address);
  const guint i = find_store (self, address);

  if (i < self->n_stores)
    self->stores[i] = self->stores[--self->n_stores];
  self->registers[KP_X86_SP] = add (address, WORD);
  if (destination != KP_X86_NO_REGISTER)
    self->registers[destination] = content;
}

/* There is room for few stores, so of those by a move only saved registers are noted. */
static void
move_to_memory (KpEffects *self, const KpDecoded *instruction)
{
  const KpValue address = add (self->registers[instruction->destination], instruction->offset);
  const guint8 source = instruction->source;

  if (is_on_stack (address) && (source == KP_X86_SP || source == KP_X86_BP || source == KP_X86_BX))
    store (self, address, self->registers[source]);
}

void
kp_effects_apply (KpEffects *self, const KpDecoded *instruction)
{
  const guint spoilt = instruction->flow == KP_FLOW_CALL ? CALLERS_REGISTERS : instruction->spoilt;
  const KpValue source = get (self, instruction->source);
  KpValue *sp = &self->registers[KP_X86_SP];

  switch (instruction->effect) {
  case KP_EFFECT_PUSH:
    *sp = add (*sp, -WORD);
    store (self, *sp, source);
    break;
  case KP_EFFECT_POP:
    pop (self, instruction->destination);
    break;
  case KP_EFFECT_SET:
    self->registers[instruction->destination] = add (source, instruction->offset);
    break;
  case KP_EFFECT_LOAD:
    self->registers[instruction->destination] = load (self, add (source, instruction->offset));
    break;
  case KP_EFFECT_STORE:
    move_to_memory (self, instruction);
    break;
  case KP_EFFECT_LEAVE:
    *sp = source;
    pop (self, KP_X86_BP);
    break;
  case KP_EFFECT_TEST_SP:
    /* The loop is followed only once, and ends when the two are equal. */
    if (is_on_stack (source))
      *sp = source;
    break;
  default:
    for (guint i = 0; spoilt >> i != 0; i++)
      if (spoilt >> i & 1)
        self->registers[i] = unknown;
  }
}

gboolean
kp_effects_get_sp_change (const KpEffects *self, gint32 *change)
{
  *change = self->registers[KP_X86_SP].offset;
  return is_on_stack (self->registers[KP_X86_SP]);
}

KpFrameRule
kp_effects_get_rule_at_start (const KpEffects *self)
{
  const KpValue sp = self->registers[KP_X86_SP];

  return (KpFrameRule){ add (sp, WORD), load (self, sp), self->registers[KP_X86_BP],
                        self->registers[KP_X86_BX] };
}

/* A frame pointer comes first, since another path may have moved RSP by alloca(). */
static guint8
choose_base (const KpEffects *self)
{
  static const guint8 bases[] = { KP_X86_SP, KP_X86_BP, KP_X86_BX };
  const KpValue bp = self->registers[KP_X86_BP];

  if (is_on_stack (bp) && values_equal (load (self, bp), kp_value_of_register (KP_X86_BP, 0)))
    return KP_X86_BP;
  for (gsize i = 0; i < G_N_ELEMENTS (bases); i++)
    if (is_on_stack (self->registers[bases[i]]))
      return bases[i];
  return KP_X86_NO_REGISTER;
}

/* The stack comes first, since another path may have changed the register after saving it. */
static KpValue
find_saved (const KpEffects *self, guint8 which, guint8 base)
{
  const KpValue original = kp_value_of_register (which, 0), sp = self->registers[KP_X86_SP];

  for (guint i = 0; i < self->n_stores; i++) {
    const KpValue address = self->stores[i].address;

    if (values_equal (self->stores[i].content, original) && is_on_stack (address) &&
        (!is_on_stack (sp) || address.offset >= sp.offset))
      return kp_value_loaded_from (base, address.offset - self->registers[base].offset);
  }
  return values_equal (self->registers[which], original) ? original : unknown;
}

KpFrameRule
kp_effects_get_rule_at_end (const KpEffects *self)
{
  const guint8 base = choose_base (self);
  const gint32 distance = -get (self, base).offset;

  if (base == KP_X86_NO_REGISTER || distance < 0)
    return (KpFrameRule){ unknown };
  return (KpFrameRule){ kp_value_of_register (base, distance + WORD),
                        kp_value_loaded_from (base, distance), find_saved (self, KP_X86_BP, base),
                        find_saved (self, KP_X86_BX, base) };
}
