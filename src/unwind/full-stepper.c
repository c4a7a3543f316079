#include "src/unwind/full-stepper.h"

#include <dwarf.h>

#define MAX_OPERANDS 16

typedef struct {
  const KpRegs *regs;
  KpReadWord read_word;
  gpointer memory;
  guint64 cfa;
  guint64 operands[MAX_OPERANDS];
  guint n_operands;
  gboolean is_value; /* The result is the register itself, not where it was saved. */
} Machine;

static KpStackEnd
push (Machine *self, guint64 value)
{
  if (self->n_operands == MAX_OPERANDS)
    return KP_STACK_NO_UNWIND_INFO;
  self->operands[self->n_operands++] = value;
  return KP_STACK_WHOLE;
}

static KpStackEnd
push_register (Machine *self, guint64 number, guint64 offset)
{
  if (number >= KP_MAX_REGS || !kp_regs_has (self->regs, number))
    return KP_STACK_NO_REGISTERS;
  return push (self, self->regs->values[number] + offset);
}

/* Only what compilers and C libraries put into unwind tables. */
static KpStackEnd
combine (guint atom, guint64 *left, guint64 right)
{
  switch (atom) {
  case DW_OP_plus:
    *left += right;
    break;
  case DW_OP_minus:
    *left -= right;
    break;
  case DW_OP_mul:
    *left *= right;
    break;
  case DW_OP_and:
    *left &= right;
    break;
  case DW_OP_shl:
    *left <<= right & 63;
    break;
  case DW_OP_ge:
    *left = (gint64) *left >= (gint64) right;
    break;
  case DW_OP_drop:
    break;
  default:
    return KP_STACK_NO_UNWIND_INFO;
  }
  return KP_STACK_WHOLE;
}

static KpStackEnd
run_on_operands (Machine *self, const Dwarf_Op *op)
{
  guint64 *top;

  if (self->n_operands == 0)
    return KP_STACK_NO_UNWIND_INFO;
  top = &self->operands[self->n_operands - 1];
  if (op->atom == DW_OP_deref)
    return self->read_word (self->memory, *top, top) ? KP_STACK_WHOLE : KP_STACK_COPY_ENDED;
  if (op->atom == DW_OP_plus_uconst)
    return combine (DW_OP_plus, top, op->number);
  return --self->n_operands > 0 ? combine (op->atom, top - 1, *top) : KP_STACK_NO_UNWIND_INFO;
}

static KpStackEnd
run (Machine *self, const Dwarf_Op *op)
{
  self->is_value = op->atom == DW_OP_stack_value || op->atom == DW_OP_regx;
  switch (op->atom) {
  case DW_OP_stack_value:
    return KP_STACK_WHOLE;
  case DW_OP_call_frame_cfa:
    return push (self, self->cfa);
  case DW_OP_lit0 ... DW_OP_lit31:
    return push (self, op->atom - DW_OP_lit0);
  case DW_OP_const1u ... DW_OP_consts:
    return push (self, op->number);
  case DW_OP_breg0 ... DW_OP_breg31:
    return push_register (self, op->atom - DW_OP_breg0, op->number);
  case DW_OP_bregx:
    return push_register (self, op->number, op->number2);
  case DW_OP_regx:
    return push_register (self, op->number, 0);
  default:
    return run_on_operands (self, op);
  }
}

static KpStackEnd
evaluate (Machine *self, const Dwarf_Op *ops, gsize n_ops, guint64 *result)
{
  KpStackEnd end = KP_STACK_WHOLE;

  self->n_operands = 0;
  for (gsize i = 0; i < n_ops && end == KP_STACK_WHOLE; i++)
    end = run (self, &ops[i]);
  if (end == KP_STACK_WHOLE && self->n_operands == 0)
    return KP_STACK_NO_UNWIND_INFO;
  if (end == KP_STACK_WHOLE)
    *result = self->operands[self->n_operands - 1];
  return end;
}

static KpStackEnd
recover (Machine *self, const KpArch *arch, Dwarf_Frame *frame, int number, guint64 *value)
{
  const Dwarf_Op unchanged = { .atom = DW_OP_regx, .number = number };
  Dwarf_Op storage[3], *ops;
  size_t n_ops;
  KpStackEnd end;

  if (dwarf_frame_register (frame, number, storage, &ops, &n_ops) != 0)
    return KP_STACK_NO_UNWIND_INFO;
  /* libdw calls a register undefined if the table is silent about it. */
  if (n_ops == 0)
    return evaluate (self, &unchanged, 1, value);
  end = evaluate (self, ops, n_ops, value);
  if (end != KP_STACK_WHOLE || self->is_value)
    return end;
  /* Compilers don't note an epilogue's pops: a slot below the stack pointer is already restored. */
  if (*value < self->regs->values[arch->sp_reg])
    return evaluate (self, &unchanged, 1, value);
  return self->read_word (self->memory, *value, value) ? KP_STACK_WHOLE : KP_STACK_COPY_ENDED;
}

static KpStackEnd
step_by_table (Machine *self, const KpArch *arch, Dwarf_Frame *frame, KpRegs *caller)
{
  const int return_reg = dwarf_frame_info (frame, NULL, NULL, NULL);
  Dwarf_Op *ops;
  size_t n_ops;
  KpStackEnd end;

  if (dwarf_frame_cfa (frame, &ops, &n_ops) != 0)
    return KP_STACK_NO_UNWIND_INFO;
  end = evaluate (self, ops, n_ops, &self->cfa);
  if (end == KP_STACK_WHOLE)
    end = recover (self, arch, frame, return_reg, &caller->pc);
  for (int number = 0; number < KP_MAX_REGS && end == KP_STACK_WHOLE; number++) {
    guint64 value;

    /* The call has overwritten the caller's own link register. */
    if (number != return_reg && recover (self, arch, frame, number, &value) == KP_STACK_WHOLE)
      kp_regs_set (caller, number, value);
  }
  kp_regs_set (caller, arch->sp_reg, self->cfa);
  caller->pc &= ~arch->signature_bits;
  return end;
}

/* The kernel has saved the registers on the stack, in perf's order. */
static KpStackEnd
step_out_of_signal (const Machine *self, const KpArch *arch, KpRegs *interrupted)
{
  const guint64 saved = self->regs->values[arch->sp_reg] + arch->signal_regs_offset;

  for (guint number = 0; number < arch->n_perf_regs; number++) {
    guint64 value;

    if (!self->read_word (self->memory, saved + number * sizeof value, &value))
      return KP_STACK_COPY_ENDED;
    kp_regs_set_by_perf_number (interrupted, arch, number, value);
  }
  return KP_STACK_WHOLE;
}

/* Code that has a rule but no table moves the stack pointer at most. */
static KpStackEnd
step_by_inferred_rule (const Machine *self, const KpArch *arch, const KpUnwindRule *rule,
                       KpRegs *caller)
{
  const guint64 cfa = self->regs->values[arch->sp_reg] + rule->cfa_offset;

  *caller = *self->regs;
  kp_regs_set (caller, arch->sp_reg, cfa);
  if (!rule->returns_by_link)
    return self->read_word (self->memory, cfa + rule->return_offset, &caller->pc)
               ? KP_STACK_WHOLE
               : KP_STACK_COPY_ENDED;
  caller->pc = caller->values[arch->link_reg] & ~arch->signature_bits;
  return kp_regs_has (caller, arch->link_reg) ? KP_STACK_WHOLE : KP_STACK_NO_REGISTERS;
}

KpStackEnd
kp_full_step (const KpArch *arch, const KpCodeSite *site, KpRegs *regs, KpReadWord read_word,
              gpointer memory)
{
  Machine machine = { regs, read_word, memory };
  g_autofree Dwarf_Frame *frame = NULL;
  KpRegs caller = { 0 };
  KpStackEnd end;

  if (site->rule.kind == KP_CFI_SIGRETURN) {
    end = step_out_of_signal (&machine, arch, &caller);
  } else if ((frame = kp_code_file_find_frame (site->file, site->frame.offset)) != NULL) {
    /* The PLT's rule reads the program counter, as the register that returns are said to be in. */
    if (arch->link_reg == 0)
      kp_regs_set (regs, arch->dwarf_of_perf_reg[arch->perf_pc_reg], regs->pc);
    end = step_by_table (&machine, arch, frame, &caller);
  } else {
    end = step_by_inferred_rule (&machine, arch, &site->rule, &caller);
  }
  *regs = caller;
  return end;
}
