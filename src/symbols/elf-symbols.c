#include "src/symbols/elf-symbols.h"

#include <string.h>

#include "src/arch/arch.h"
#include "src/base/decompress.h"
#include "src/base/hash.h"
#include "src/base/search.h"
#include "src/symbols/alias.h"

#define MAX_MINI_DEBUG_INFO_SIZE (256 << 20)
/* Any number of symbols can share one long name. Real ones add up to less than their file. */
#define MAX_NAME_BYTES_PER_BYTE 4

struct _KpElfSymbols {
  GStringChunk *names;
  gssize name_budget; /* How many more bytes of names will be read. */
  GArray *symbols;    /* By start, one for each. */
};

static void
renew_name_budget (KpElfSymbols *self, const KpElfFile *file)
{
  self->name_budget =
      MAX_NAME_BYTES_PER_BYTE * (gssize) g_bytes_get_size (kp_elf_file_get_binary (file));
}

static Elf_Scn *
next_section (Elf *elf, Elf_Scn *section, guint type, GElf_Shdr *header)
{
  while ((section = elf_nextscn (elf, section)) != NULL)
    if (gelf_getshdr (section, header) != NULL && header->sh_type == type)
      break;
  return section;
}

/* Makes @entry's value its address. Assembly code may have a size but no type. */
static gboolean
place_function (const KpElfFile *file, GElf_Sym *entry)
{
  const GElf_Ehdr *header = kp_elf_file_get_header (file);
  const guint type = GELF_ST_TYPE (entry->st_info);
  GElf_Shdr section = { 0 };

  gelf_getshdr (elf_getscn (kp_elf_file_get_elf (file), entry->st_shndx), &section);
  if (header->e_type == ET_REL)
    entry->st_value += section.sh_addr;
  entry->st_value &= ~kp_arch_for_machine (header->e_machine)->mode_bits;
  return entry->st_shndx != SHN_UNDEF && entry->st_size > 0 &&
         (type == STT_FUNC || (type == STT_NOTYPE && (section.sh_flags & SHF_EXECINSTR)));
}

static void
add_table (KpElfSymbols *self, const KpElfFile *file, guint type)
{
  Elf *elf = kp_elf_file_get_elf (file);
  GElf_Shdr header = { 0 }, unused;
  Elf_Data *table = elf_getdata (next_section (elf, NULL, type, &header), NULL);
  Elf_Data *versions = NULL;
  GElf_Sym entry;

  if (type == SHT_DYNSYM)
    versions = elf_getdata (next_section (elf, NULL, SHT_GNU_versym, &unused), NULL);

  renew_name_budget (self, file);
  for (int i = 0; self->name_budget > 0 && table != NULL && gelf_getsym (table, i, &entry) != NULL;
       i++) {
    const char *name = elf_strptr (elf, header.sh_link, entry.st_name);
    GElf_Versym version = 0;
    KpAlias symbol;

    if (name == NULL || name[0] == '\0' || !place_function (file, &entry))
      continue;
    self->name_budget -= (gssize) strlen (name);
    gelf_getversym (versions, i, &version);
    symbol = kp_alias_rate (g_string_chunk_insert (self->names, name), &entry, version);
    g_array_append_val (self->symbols, symbol);
  }
}

/* Fedora and RHEL keep the symbols that they strip, as a compressed ELF file within the file. */
static void
add_mini_debug_info (KpElfSymbols *self, const KpElfFile *file)
{
  g_autoptr (GBytes) packed = NULL;
  g_autoptr (GBytes) binary = NULL;
  g_autoptr (KpElfFile) inner = NULL;
  GElf_Shdr header;
  KpCursor bytes;

  if (!kp_elf_file_find_section (file, ".gnu_debugdata", &header))
    return;
  bytes = kp_elf_file_read_section (file, &header);
  packed = g_bytes_new (bytes.data, bytes.size);
  binary = kp_decompress (packed, MAX_MINI_DEBUG_INFO_SIZE, NULL);
  inner =
      binary != NULL && kp_compression_get_name (binary) == NULL ? kp_elf_file_new (binary) : NULL;
  if (inner != NULL)
    add_table (self, inner, SHT_SYMTAB);
}

/* Returns: (transfer full): the address of a GOT slot to the name of the import that fills it. */
static GHashTable *
find_imports (Elf *elf)
{
  GHashTable *imports = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  GElf_Shdr header;

  for (Elf_Scn *section = NULL; (section = next_section (elf, section, SHT_RELA, &header));) {
    Elf_Scn *table = elf_getscn (elf, header.sh_link);
    Elf_Data *relocations = elf_getdata (section, NULL);
    GElf_Shdr table_header;
    GElf_Rela relocation;

    if (gelf_getshdr (table, &table_header) == NULL || table_header.sh_type != SHT_DYNSYM)
      continue;
    for (int i = 0; gelf_getrela (relocations, i, &relocation) != NULL; i++) {
      const int index = (int) GELF_R_SYM (relocation.r_info);
      GElf_Sym entry;

      if (index != 0 && gelf_getsym (elf_getdata (table, NULL), index, &entry) != NULL)
        g_hash_table_insert (imports, g_memdup2 (&relocation.r_offset, sizeof (guint64)),
                             elf_strptr (elf, table_header.sh_link, entry.st_name));
    }
  }
  return imports;
}

static void
add_plt_section (KpElfSymbols *self, const KpArch *arch, const GElf_Shdr *header, KpCursor code,
                 GHashTable *imports)
{
  const guint64 entry_size = header->sh_entsize > 0 ? header->sh_entsize : 16;
  KpCursor entry;

  while (self->name_budget > 0 && kp_cursor_read_slice (&code, entry_size, &entry, NULL)) {
    KpAlias symbol = { { NULL, header->sh_addr + code.offset - entry_size, entry_size } };
    g_autofree char *name = NULL;
    const char *import = NULL;
    guint64 slot;

    if (arch->decode_plt_entry (entry.data, entry.size, symbol.function.start, &slot))
      import = g_hash_table_lookup (imports, &slot);
    if (import == NULL)
      continue;
    name = g_strconcat (import, "@plt", NULL);
    self->name_budget -= (gssize) strlen (name);
    symbol.function.name = g_string_chunk_insert (self->names, name);
    g_array_append_val (self->symbols, symbol);
  }
}

static void
add_plt (KpElfSymbols *self, const KpElfFile *file)
{
  const KpArch *arch = kp_arch_for_machine (kp_elf_file_get_header (file)->e_machine);
  g_autoptr (GHashTable) imports = NULL;
  GElf_Shdr header;
  const char *name;

  if (arch->decode_plt_entry == NULL)
    return;
  renew_name_budget (self, file);
  imports = find_imports (kp_elf_file_get_elf (file));
  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (file, section, &header, &name)) != NULL;)
    if (g_str_has_prefix (name, ".plt"))
      add_plt_section (self, arch, &header, kp_elf_file_read_section (file, &header), imports);
}

static void
drop_aliases (GArray *symbols)
{
  guint n_kept = 0;

  g_array_sort (symbols, kp_alias_compare);
  for (guint i = 0; i < symbols->len; i++) {
    const KpAlias symbol = g_array_index (symbols, KpAlias, i);

    if (n_kept == 0 ||
        g_array_index (symbols, KpAlias, n_kept - 1).function.start != symbol.function.start)
      g_array_index (symbols, KpAlias, n_kept++) = symbol;
  }
  g_array_set_size (symbols, n_kept);
}

KpElfSymbols *
kp_elf_symbols_load (const KpElfFile *file, const KpElfFile *debug)
{
  KpElfSymbols *self = g_new0 (KpElfSymbols, 1);

  self->names = g_string_chunk_new (1 << 16);
  self->symbols = g_array_new (FALSE, FALSE, sizeof (KpAlias));
  if (debug != NULL && debug != file)
    add_table (self, debug, SHT_SYMTAB);
  if (file != NULL) {
    add_table (self, file, SHT_DYNSYM);
    add_table (self, file, SHT_SYMTAB);
    add_mini_debug_info (self, file);
    add_plt (self, file);
  }
  drop_aliases (self->symbols);
  return self;
}

void
kp_elf_symbols_free (KpElfSymbols *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->symbols);
  g_string_chunk_free (self->names);
  g_free (self);
}

const KpElfFunction *
kp_elf_symbols_lookup (const KpElfSymbols *self, guint64 address)
{
  const guint count = kp_array_count_up_to (self->symbols, KpAlias, function.start, address);
  const KpElfFunction *function;

  if (count == 0)
    return NULL;
  function = &g_array_index (self->symbols, KpAlias, count - 1).function;
  return address - function->start < function->size ? function : NULL;
}
