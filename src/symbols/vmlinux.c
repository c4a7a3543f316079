#include "src/symbols/vmlinux.h"

#include "src/base/file-kind.h"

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

KpElfFile *
kp_vmlinux_new (GBytes *binary, GError **error)
{
  const char *remedy = "give the vmlinux from the kernel's debug package";
  g_autoptr (KpElfFile) vmlinux = kp_elf_file_new (binary);
  g_autofree char *kind = vmlinux == NULL ? kp_file_kind_describe (binary) : NULL;
  guint64 address;

  if (vmlinux == NULL)
    kp_fail (error, KP_ERROR_MALFORMED, "it is %s; %s", kind, remedy);
  else if (!kp_vmlinux_find (vmlinux, "_stext", &address) ||
           !kp_vmlinux_find (vmlinux, "_etext", &address))
    kp_fail (error, KP_ERROR_MALFORMED, "it is stripped, or not a kernel; %s", remedy);
  else
    return g_steal_pointer (&vmlinux);
  return NULL;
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
