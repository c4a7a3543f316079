#include "src/symbols/module-layout.h"

#include <string.h>

#define MAX_ALIGNMENT (1 << 21)

static gboolean
is_lasting_code (const GElf_Shdr *header, const char *name)
{
  return (header->sh_flags & SHF_EXECINSTR) && !g_str_has_prefix (name, ".init");
}

static gboolean
can_unload (const KpElfFile *module)
{
  GElf_Shdr header;
  KpCursor facts;

  if (!kp_elf_file_find_section (module, ".modinfo", &header))
    return FALSE;
  facts = kp_elf_file_read_section (module, &header);
  return memmem (facts.data, facts.size, " mod_unload ", strlen (" mod_unload ")) != NULL;
}

/* The loader decides how large its stubs are, and keeps .exit.text only if modules can unload. */
static gboolean
is_up_to_loader (const KpElfFile *module, const char *name)
{
  return g_str_equal (name, ".plt") || g_str_equal (name, ".text.ftrace_trampoline") ||
         (g_str_equal (name, ".exit.text") && !can_unload (module));
}

static void
place (Elf_Scn *section, GElf_Shdr *header, guint64 *size)
{
  const guint64 alignment = CLAMP (header->sh_addralign, 1, MAX_ALIGNMENT);

  *size = (*size + alignment - 1) / alignment * alignment;
  header->sh_addr = KP_MODULE_BASE + *size;
  *size += header->sh_size;
  gelf_update_shdr (section, header);
}

guint64
kp_module_lay_out (KpElfFile *module)
{
  guint64 size = 0, certain_size = 0;
  gboolean is_certain = TRUE;
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (module, section, &header, &name)) != NULL;) {
    is_certain = is_certain && !is_up_to_loader (module, name);
    if ((header.sh_flags & SHF_ALLOC) && is_lasting_code (&header, name))
      place (section, &header, &size);
    if (is_certain)
      certain_size = size;
  }
  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (module, section, &header, &name)) != NULL;)
    if ((header.sh_flags & SHF_ALLOC) && !is_lasting_code (&header, name))
      place (section, &header, &size);
  return certain_size;
}
