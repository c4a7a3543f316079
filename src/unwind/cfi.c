#include "src/unwind/cfi.h"

#include <dwarf.h>
#include <stdlib.h>

static gboolean
narrow (Dwarf_Word wide, gint32 *offset)
{
  *offset = (gint32) wide;
  return (gint64) wide == *offset;
}

KpCfiPlace
kp_cfi_locate_register (Dwarf_Frame *frame, int number, gint32 *offset)
{
  Dwarf_Op storage[3];
  Dwarf_Op *ops;
  size_t n_ops;

  if (dwarf_frame_register (frame, number, storage, &ops, &n_ops) != 0)
    return KP_PLACE_COMPLEX;
  if (n_ops == 0)
    return ops == NULL ? KP_PLACE_UNCHANGED : KP_PLACE_UNDEFINED;
  if (n_ops == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
      narrow (ops[1].number, offset))
    return KP_PLACE_SAVED;
  if (n_ops == 1 && ops[0].atom == DW_OP_regx && narrow (ops[0].number, offset))
    return KP_PLACE_MOVED;
  return KP_PLACE_COMPLEX;
}

gboolean
kp_cfi_locate_cfa (Dwarf_Frame *frame, guint64 *number, gint32 *offset)
{
  Dwarf_Op *cfa;
  size_t n_ops;

  if (dwarf_frame_cfa (frame, &cfa, &n_ops) != 0 || n_ops != 1 || cfa->atom != DW_OP_bregx)
    return FALSE;
  *number = cfa->number;
  return narrow (cfa->number2, offset);
}

static KpCfiKind
simplify (const KpArch *arch, Dwarf_Frame *frame, int return_reg, KpUnwindRule *rule)
{
  const KpCfiPlace return_state = kp_cfi_locate_register (frame, return_reg, &rule->return_offset);
  const KpCfiPlace fp_state = kp_cfi_locate_register (frame, (int) arch->fp_reg, &rule->fp_offset);
  guint64 base;

  if (return_state == KP_PLACE_UNDEFINED)
    return KP_CFI_OUTERMOST;
  rule->returns_by_link = return_state == KP_PLACE_UNCHANGED && arch->link_reg != 0 &&
                          return_reg == (int) arch->link_reg;
  if ((return_state != KP_PLACE_SAVED && !rule->returns_by_link) || fp_state == KP_PLACE_MOVED ||
      fp_state == KP_PLACE_COMPLEX || rule->is_signal_frame ||
      !kp_cfi_locate_cfa (frame, &base, &rule->cfa_offset))
    return KP_CFI_COMPLEX;
  if (base == arch->sp_reg)
    return KP_CFI_FROM_SP;
  return base == arch->fp_reg ? KP_CFI_FROM_FP : KP_CFI_COMPLEX;
}

Dwarf_Frame *
kp_cfi_find_frame (Dwarf_CFI *tables, guint64 address)
{
  Dwarf_Frame *frame;

  return tables != NULL && dwarf_cfi_addrframe (tables, address, &frame) == 0 ? frame : NULL;
}

KpUnwindRule
kp_cfi_derive_rule (Dwarf_CFI *tables, const KpArch *arch, guint64 address)
{
  KpUnwindRule rule = { KP_CFI_NONE };
  Dwarf_Frame *frame = kp_cfi_find_frame (tables, address);
  bool is_signal_frame = false;
  int return_reg;

  if (frame == NULL)
    return rule;
  return_reg = dwarf_frame_info (frame, NULL, NULL, &is_signal_frame);
  rule.is_signal_frame = is_signal_frame;
  rule.kind = simplify (arch, frame, return_reg, &rule);
  free (frame);
  return rule;
}
