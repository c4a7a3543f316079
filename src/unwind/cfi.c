#include "src/unwind/cfi.h"

#include <dwarf.h>
#include <stdlib.h>

#define INDEX_ENTRY_SIZE 8

struct _KpCfi {
  const KpArch *arch;
  Dwarf_CFI *tables;
  KpCfiIndex index;
  KpCursor entries;
};

static void
read_index (KpCfi *self, const KpElfFile *file)
{
  /* The version, and the encodings that every linker uses. */
  const guint32 usual_header = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |
                               (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
  guint32 header, n_entries;
  guint64 base;
  KpCursor bytes;

  if (!kp_elf_file_find_segment (file, PT_GNU_EH_FRAME, &base))
    return;
  bytes = kp_elf_file_get_bytes (file, base);
  if (kp_cursor_read_u32 (&bytes, &header, NULL) && header == usual_header &&
      kp_cursor_skip (&bytes, sizeof (guint32), NULL) &&
      kp_cursor_read_u32 (&bytes, &n_entries, NULL) &&
      kp_cursor_read_slice (&bytes, (guint64) n_entries * INDEX_ENTRY_SIZE, &self->entries, NULL))
    self->index = (KpCfiIndex){ base, base + bytes.offset - self->entries.size, n_entries };
}

KpCfi *
kp_cfi_new (const KpElfFile *file, const KpArch *arch)
{
  KpCfi *self = g_new0 (KpCfi, 1);

  self->arch = arch;
  self->tables = dwarf_getcfi_elf (kp_elf_file_get_elf (file));
  read_index (self, file);
  return self;
}

void
kp_cfi_free (KpCfi *self)
{
  if (self == NULL)
    return;
  dwarf_cfi_end (self->tables);
  g_free (self);
}

typedef enum {
  REG_UNDEFINED,
  REG_UNCHANGED,
  REG_SAVED,
  REG_COMPLEX
} RegState;

static gboolean
narrow (Dwarf_Word wide, gint32 *offset)
{
  *offset = (gint32) wide;
  return (gint64) wide == *offset;
}

static RegState
locate_register (Dwarf_Frame *frame, int number, gint32 *offset)
{
  Dwarf_Op storage[3];
  Dwarf_Op *ops;
  size_t n_ops;

  if (dwarf_frame_register (frame, number, storage, &ops, &n_ops) != 0)
    return REG_COMPLEX;
  if (n_ops == 0)
    return ops == NULL ? REG_UNCHANGED : REG_UNDEFINED;
  if (n_ops == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
      narrow (ops[1].number, offset))
    return REG_SAVED;
  return REG_COMPLEX;
}

static KpRuleKind
simplify (const KpArch *arch, Dwarf_Frame *frame, int return_reg, KpUnwindRule *rule)
{
  const RegState return_state = locate_register (frame, return_reg, &rule->return_offset);
  const RegState fp_state = locate_register (frame, (int) arch->fp_reg, &rule->fp_offset);
  Dwarf_Op *cfa;
  size_t n_ops;

  if (return_state == REG_UNDEFINED)
    return KP_RULE_OUTERMOST;
  rule->returns_by_link =
      return_state == REG_UNCHANGED && arch->link_reg != 0 && return_reg == (int) arch->link_reg;
  if ((return_state != REG_SAVED && !rule->returns_by_link) || fp_state == REG_COMPLEX ||
      rule->is_signal_frame || dwarf_frame_cfa (frame, &cfa, &n_ops) != 0 || n_ops != 1 ||
      cfa->atom != DW_OP_bregx || !narrow (cfa->number2, &rule->cfa_offset))
    return KP_RULE_COMPLEX;
  if (cfa->number == arch->sp_reg)
    return KP_RULE_FROM_SP;
  return cfa->number == arch->fp_reg ? KP_RULE_FROM_FP : KP_RULE_COMPLEX;
}

Dwarf_Frame *
kp_cfi_find_frame (const KpCfi *self, guint64 address)
{
  Dwarf_Frame *frame;

  return self->tables != NULL && dwarf_cfi_addrframe (self->tables, address, &frame) == 0 ? frame
                                                                                          : NULL;
}

KpUnwindRule
kp_cfi_derive_rule (const KpCfi *self, guint64 address)
{
  KpUnwindRule rule = { KP_RULE_NONE };
  Dwarf_Frame *frame = kp_cfi_find_frame (self, address);
  bool is_signal_frame = false;
  int return_reg;

  if (frame == NULL)
    return rule;
  return_reg = dwarf_frame_info (frame, NULL, NULL, &is_signal_frame);
  rule.is_signal_frame = is_signal_frame;
  rule.kind = simplify (self->arch, frame, return_reg, &rule);
  free (frame);
  return rule;
}

static guint64
get_entry_start (const KpCfi *self, guint32 entry)
{
  KpCursor entries = self->entries;
  guint32 offset = 0;

  entries.offset = (gsize) entry * INDEX_ENTRY_SIZE;
  kp_cursor_read_u32 (&entries, &offset, NULL);
  return self->index.base + (gint32) offset;
}

gboolean
kp_cfi_find_function (const KpCfi *self, guint64 address, guint64 *start)
{
  guint32 low = 0;

  for (guint32 high = self->index.n_entries; low < high;) {
    const guint32 middle = low + (high - low) / 2;

    if (get_entry_start (self, middle) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == 0)
    return FALSE;
  *start = get_entry_start (self, low - 1);
  return TRUE;
}

const KpCfiIndex *
kp_cfi_get_index (const KpCfi *self)
{
  return &self->index;
}
