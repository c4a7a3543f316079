#include "src/symbols/elf-symbols.h"

#include <string.h>

#include "src/arch/arch.h"
#include "src/base/decompress.h"
#include "src/base/search.h"
#include "src/symbols/alias.h"
#include "src/symbols/elf-plt.h"

#define MAX_MINI_DEBUG_INFO_SIZE (256 << 20)
/* Any number of symbols can share one long name. Real ones add up to less than their file. */
#define MAX_NAME_BYTES_PER_BYTE 4

struct _KpElfSymbols {
  GStringChunk *names;
  gssize name_budget; /* How many more bytes of names will be read. */
  GArray *symbols;    /* By start, one for each. */
  GArray *choosers;   /* Likewise: the indirect functions, whose code only chooses the real one. */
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
         (type == STT_FUNC || type == STT_GNU_IFUNC ||
          (type == STT_NOTYPE && (section.sh_flags & SHF_EXECINSTR)));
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
    g_array_append_val (
        GELF_ST_TYPE (entry.st_info) == STT_GNU_IFUNC ? self->choosers : self->symbols, symbol);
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

static const KpElfFunction *
find_function (const GArray *symbols, guint64 address)
{
  const guint count = kp_array_count_up_to (symbols, KpAlias, function.start, address);
  const KpElfFunction *function;

  if (count == 0)
    return NULL;
  function = &g_array_index (symbols, KpAlias, count - 1).function;
  return address - function->start < function->size ? function : NULL;
}

static void
add_stub (KpElfSymbols *self, const KpPltStub *stub)
{
  const KpElfFunction *chooser = find_function (self->choosers, stub->chooser);
  const char *target = chooser != NULL && chooser->start == stub->chooser ? chooser->name : NULL;
  g_autofree char *name = NULL;
  KpAlias symbol = { { NULL, stub->start, stub->size } };

  if (stub->import != NULL || target != NULL)
    name = g_strconcat (stub->import != NULL ? stub->import : target, KP_PLT_SUFFIX, NULL);
  else if (stub->is_shared)
    name = g_strdup (".plt");
  else
    return;
  self->name_budget -= (gssize) strlen (name);
  symbol.function.name = g_string_chunk_insert (self->names, name);
  g_array_append_val (self->symbols, symbol);
}

static void
add_plt (KpElfSymbols *self, const KpElfFile *file)
{
  g_autoptr (GArray) stubs = kp_elf_plt_list_stubs (file);

  renew_name_budget (self, file);
  for (guint i = 0; i < stubs->len && self->name_budget > 0; i++)
    add_stub (self, &g_array_index (stubs, KpPltStub, i));
}

KpElfSymbols *
kp_elf_symbols_load (const KpElfFile *file, const KpElfFile *debug)
{
  KpElfSymbols *self = g_new0 (KpElfSymbols, 1);

  self->names = g_string_chunk_new (1 << 16);
  self->symbols = g_array_new (FALSE, FALSE, sizeof (KpAlias));
  self->choosers = g_array_new (FALSE, FALSE, sizeof (KpAlias));
  if (debug != NULL && debug != file)
    add_table (self, debug, SHT_SYMTAB);
  if (file != NULL) {
    add_table (self, file, SHT_DYNSYM);
    add_table (self, file, SHT_SYMTAB);
    add_mini_debug_info (self, file);
    drop_aliases (self->choosers);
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
  g_array_unref (self->choosers);
  g_string_chunk_free (self->names);
  g_free (self);
}

const KpElfFunction *
kp_elf_symbols_lookup (const KpElfSymbols *self, guint64 address)
{
  return find_function (self->symbols, address);
}
