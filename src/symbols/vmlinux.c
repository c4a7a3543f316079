#include "src/symbols/vmlinux.h"

#include <string.h>

#include "src/base/file-kind.h"
#include "src/symbols/vmlinuz.h"

typedef struct {
  Elf *elf;
  Elf_Data *entries;
  gsize names_section;
} Table;

static Table
find_table (const KpElfFile *vmlinux)
{
  Table table = { kp_elf_file_get_elf (vmlinux) };
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (vmlinux, section, &header, &name)) != NULL;)
    if (header.sh_type == SHT_SYMTAB)
      return (Table){ table.elf, elf_getdata (section, NULL), header.sh_link };
  return table;
}

/* Returns: (nullable): the symbol's name, or NULL past the last. */
static const char *
get_symbol (const Table *table, int index, GElf_Sym *symbol)
{
  const char *name;

  if (gelf_getsym (table->entries, index, symbol) == NULL)
    return NULL;
  name = elf_strptr (table->elf, table->names_section, symbol->st_name);
  return name != NULL ? name : "";
}

gboolean
kp_vmlinux_find (const KpElfFile *vmlinux, const char *name, guint64 *address)
{
  const Table table = find_table (vmlinux);
  const char *found;
  GElf_Sym symbol;

  for (int i = 0; (found = get_symbol (&table, i, &symbol)) != NULL; i++) {
    if (g_str_equal (found, name)) {
      *address = symbol.st_value;
      return TRUE;
    }
  }
  return FALSE;
}

static gboolean
has_symbols (const KpElfFile *vmlinux)
{
  guint64 address;

  return kp_vmlinux_find (vmlinux, "_stext", &address) &&
         kp_vmlinux_find (vmlinux, "_etext", &address);
}

KpElfFile *
kp_vmlinux_new (GBytes *file, GError **error)
{
  const char *remedy = "give a vmlinuz of x86-64 or arm64, or the vmlinux of a debug package";
  g_autoptr (GBytes) binary = kp_vmlinuz_unpack (file, error);
  g_autoptr (KpElfFile) given = binary != NULL ? kp_elf_file_new (binary) : NULL;
  g_autoptr (KpElfFile) restored = NULL;

  if (binary == NULL)
    return NULL;
  if (given == NULL) {
    g_autofree char *kind = kp_file_kind_describe (binary);

    kp_fail (error, KP_ERROR_MALFORMED, "it is %s; %s", kind, remedy);
    return NULL;
  }
  if (has_symbols (given))
    return g_steal_pointer (&given);
  restored = kp_vmlinuz_restore_symbols (given);
  if (restored != NULL && has_symbols (restored))
    return g_steal_pointer (&restored);
  kp_fail (error, KP_ERROR_MALFORMED, "it is not a kernel, or has no symbols that can be read; %s",
           remedy);
  return NULL;
}

gboolean
kp_vmlinux_may_be_release (const KpElfFile *vmlinux, const char *release)
{
  g_autofree char *banner = g_strconcat ("Linux version ", release, " ", NULL);
  GElf_Shdr header;
  KpCursor constants;

  if (release == NULL || !kp_elf_file_find_section (vmlinux, ".rodata", &header))
    return TRUE;
  constants = kp_elf_file_read_section (vmlinux, &header);
  return constants.size == 0 ||
         memmem (constants.data, constants.size, banner, strlen (banner)) != NULL;
}

static gboolean
is_in_code (Elf *elf, const GElf_Sym *symbol)
{
  GElf_Shdr header;

  return gelf_getshdr (elf_getscn (elf, symbol->st_shndx), &header) != NULL &&
         (header.sh_flags & SHF_EXECINSTR) != 0;
}

gboolean
kp_vmlinux_add_symbols (const KpElfFile *vmlinux, guint64 slide, KpKallsyms *symbols,
                        GError **error)
{
  const Table table = find_table (vmlinux);
  const char *name;
  GElf_Sym symbol;

  for (int i = 0; (name = get_symbol (&table, i, &symbol)) != NULL; i++) {
    char type = GELF_ST_BIND (symbol.st_info) == STB_WEAK ? 'W' : 'T';

    /* Of the data, only the mark that a recording may give as the kernel's end is of use. */
    if (g_str_equal (name, "_edata"))
      type = 'D';
    else if (name[0] == '\0' || !is_in_code (table.elf, &symbol))
      continue;
    /* A nameless mark ends each function, so that padding and unnamed code borrow no name. */
    if (!kp_kallsyms_add (symbols, symbol.st_value + slide, type, name, NULL) ||
        (symbol.st_size > 0 &&
         !kp_kallsyms_add (symbols, symbol.st_value + symbol.st_size + slide, 'd', "", NULL)))
      return kp_fail (error, KP_ERROR_LIMIT, "it passes the limit of %d symbols",
                      KP_KALLSYMS_MAX_SYMBOLS);
  }
  return TRUE;
}
