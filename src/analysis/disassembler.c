#include "src/analysis/disassembler.h"

#include <capstone/capstone.h>

#include "src/arch/arch.h"

struct _KpDisassembler {
  csh handle;
  cs_insn *instruction;
  gboolean has_fixed_size;
};

KpDisassembler *
kp_disassembler_new (guint elf_machine)
{
  const KpInstructionSet *set = kp_arch_for_machine (elf_machine)->instructions;
  KpDisassembler self = { 0 };

  if (set == NULL || cs_open (set->arch, set->mode, &self.handle) != CS_ERR_OK)
    return NULL;
  if (set->arch == CS_ARCH_X86)
    cs_option (self.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
  self.instruction = cs_malloc (self.handle);
  self.has_fixed_size = set->has_fixed_size;
  return g_memdup2 (&self, sizeof self);
}

void
kp_disassembler_free (KpDisassembler *self)
{
  if (self == NULL)
    return;
  cs_free (self->instruction, 1);
  cs_close (&self->handle);
  g_free (self);
}

char *
kp_disassembler_next (KpDisassembler *self, KpCursor *code, guint64 address)
{
  const guint8 *bytes = code->data + code->offset;
  gsize size = kp_cursor_remaining (code);
  guint32 word;

  if (cs_disasm_iter (self->handle, &bytes, &size, &address, self->instruction)) {
    code->offset = bytes - code->data;
    return g_strchomp (
        g_strdup_printf ("%-7s %s", self->instruction->mnemonic, self->instruction->op_str));
  }
  if (self->has_fixed_size && kp_cursor_read_u32 (code, &word, NULL))
    return g_strdup_printf (".inst   0x%08x", word);
  return NULL;
}
