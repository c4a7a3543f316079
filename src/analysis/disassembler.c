#include "src/analysis/disassembler.h"

#include <capstone/capstone.h>
#include <elf.h>

struct _KpDisassembler {
  csh handle;
  cs_insn *instruction;
  gboolean has_fixed_size;
};

KpDisassembler *
kp_disassembler_new (guint elf_machine)
{
  static const struct {
    guint elf_machine;
    cs_arch arch;
    cs_mode mode;
  } machines[] = {
    { EM_X86_64, CS_ARCH_X86, CS_MODE_64 },
    { EM_386, CS_ARCH_X86, CS_MODE_32 },
    { EM_AARCH64, CS_ARCH_ARM64, CS_MODE_ARM },
#if CS_API_MAJOR >= 5
    { EM_RISCV, CS_ARCH_RISCV, CS_MODE_RISCV64 | CS_MODE_RISCVC },
#endif
  };

  for (gsize i = 0; i < G_N_ELEMENTS (machines); i++) {
    KpDisassembler self = { .has_fixed_size = elf_machine == EM_AARCH64 };

    if (machines[i].elf_machine != elf_machine ||
        cs_open (machines[i].arch, machines[i].mode, &self.handle) != CS_ERR_OK)
      continue;
    if (machines[i].arch == CS_ARCH_X86)
      cs_option (self.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    self.instruction = cs_malloc (self.handle);
    return g_memdup2 (&self, sizeof self);
  }
  return NULL;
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
