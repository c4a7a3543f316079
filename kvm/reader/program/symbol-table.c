#include "kvm/reader/program/symbol-table.h"

#include "kvm/wire/abi.h"
#include "src/base/decompress.h"
#include "src/base/search.h"
#include "src/symbols/alias.h"

/* The entries of all of a file's tables together, which makes 3,072 pages. */
#define MAX_ENTRIES (1 << 19)
#define MAX_ALIASES 256
#define MAX_SECTIONS 128
#define MAX_PACKED_SIZE (1 << 20)
#define MAX_UNPACKED_SIZE (8 << 20)

typedef enum {
  TABLE_DYNSYM,
  TABLE_SYMTAB,
  TABLE_MINI_DEBUG_INFO,
  N_TABLES,
} TableKind;

typedef struct {
  const KpPagedElf *elf;
  KpSegment segment;
} Strings;

typedef struct {
  guint64 start;
  guint32 size;
  guint32 name;
  Elf64_Versym version;
  guint8 info;
  guint8 table; /* TableKind */
} Symbol;

typedef struct {
  Elf64_Shdr headers[MAX_SECTIONS];
  guint count;
} Sections;

struct _KpSymbolTable {
  const KpPagedElf *elf;
  Strings strings[N_TABLES];
  GArray *symbols;  /* By start, and the longest last. */
  GArray *choosers; /* Likewise: the indirect functions, whose code only chooses the real one. */
  guint64 n_entries_read;
  GByteArray *unpacked; /* MiniDebugInfo. Both are nullable. */
  KpPagedElf *unpacked_elf;
};

/* Assembly code may have a size but no type. */
static gboolean
is_function (const KpPagedElf *elf, const Elf64_Sym *entry)
{
  const guint type = ELF64_ST_TYPE (entry->st_info);
  const KpSegment *code = kp_paged_elf_find_segment (elf, entry->st_value, PF_X);

  return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
         entry->st_shndx != SHN_UNDEF && entry->st_name != 0 && entry->st_size > 0 &&
         entry->st_size <= G_MAXUINT32 && code != NULL &&
         entry->st_size <= code->address + code->size - entry->st_value;
}

static void
add_entry (KpSymbolTable *self, TableKind kind, const KpDynamic *tables, guint64 index)
{
  const KpPagedElf *elf = self->strings[kind].elf;
  Elf64_Versym version = 0;
  Elf64_Sym entry;
  Symbol symbol;

  if (!kp_paged_elf_read_file (elf, tables->symbols.offset + index * sizeof entry, &entry,
                               sizeof entry) ||
      !is_function (self->elf, &entry))
    return;
  if (tables->versions.size > 0)
    kp_paged_elf_read_file (elf, tables->versions.offset + index * sizeof version, &version,
                            sizeof version);
  symbol = (Symbol){ entry.st_value, entry.st_size, entry.st_name, version, entry.st_info, kind };
  g_array_append_val (
      ELF64_ST_TYPE (entry.st_info) == STT_GNU_IFUNC ? self->choosers : self->symbols, symbol);
}

static void
add_table (KpSymbolTable *self, TableKind kind, const KpPagedElf *elf, const KpDynamic *tables)
{
  const guint64 count = tables->symbols.size / sizeof (Elf64_Sym);

  if (count > MAX_ENTRIES - self->n_entries_read)
    return;
  self->strings[kind] = (Strings){ elf, tables->strings };
  for (guint64 i = 0; i < count; i++, self->n_entries_read++)
    add_entry (self, kind, tables, i);
}

static void
read_sections (const KpPagedElf *elf, Sections *sections)
{
  const Elf64_Ehdr *header = &elf->header;
  const gboolean is_read = header->e_shentsize == sizeof (Elf64_Shdr) &&
                           header->e_shnum <= MAX_SECTIONS &&
                           kp_paged_elf_read_file (elf, header->e_shoff, sections->headers,
                                                   header->e_shnum * sizeof (Elf64_Shdr));

  sections->count = is_read ? header->e_shnum : 0;
}

static KpSegment
locate_section (const Sections *sections, guint index)
{
  if (index >= sections->count)
    return (KpSegment){ 0 };
  return (KpSegment){ .offset = sections->headers[index].sh_offset,
                      .size = sections->headers[index].sh_size };
}

/* Returns: whether there is one. */
static gboolean
add_symtab (KpSymbolTable *self, TableKind kind, const KpPagedElf *elf, const Sections *sections)
{
  for (guint i = 0; i < sections->count; i++) {
    if (sections->headers[i].sh_type == SHT_SYMTAB) {
      const KpDynamic tables = {
        .symbols = locate_section (sections, i),
        .strings = locate_section (sections, sections->headers[i].sh_link),
      };

      add_table (self, kind, elf, &tables);
      return TRUE;
    }
  }
  return FALSE;
}

/* Returns: (transfer full) (nullable) */
static GBytes *
read_mini_debug_info (const KpPagedElf *elf, const Sections *sections)
{
  const KpSegment names = locate_section (sections, elf->header.e_shstrndx);

  for (guint i = 0; i < sections->count; i++) {
    const Elf64_Shdr *header = &sections->headers[i];
    g_autofree char *name = kp_paged_elf_read_name (elf, &names, header->sh_name);
    g_autofree guint8 *bytes = NULL;

    if (g_strcmp0 (name, ".gnu_debugdata") != 0 || header->sh_size > MAX_PACKED_SIZE)
      continue;
    bytes = g_malloc (header->sh_size);
    return kp_paged_elf_read_file (elf, header->sh_offset, bytes, header->sh_size)
               ? g_bytes_new_take (g_steal_pointer (&bytes), header->sh_size)
               : NULL;
  }
  return NULL;
}

static const guint8 *
get_unpacked_page (gpointer data, guint64 index)
{
  const GByteArray *unpacked = data;

  return unpacked->data + index * KP_PAGE_SIZE;
}

/* Fedora and RHEL keep the symbols that they strip, as a compressed ELF file within the file. */
static void
add_mini_debug_info (KpSymbolTable *self, const Sections *outer)
{
  g_autoptr (GBytes) packed = read_mini_debug_info (self->elf, outer);
  GBytes *unpacked = packed != NULL ? kp_decompress (packed, MAX_UNPACKED_SIZE, NULL) : NULL;
  Sections inner;

  if (unpacked == NULL)
    return;
  self->unpacked = g_bytes_unref_to_array (unpacked);
  self->unpacked_elf = kp_paged_elf_new (get_unpacked_page, self->unpacked, self->unpacked->len);
  read_sections (self->unpacked_elf, &inner);
  add_symtab (self, TABLE_MINI_DEBUG_INFO, self->unpacked_elf, &inner);
}

static int
compare_symbols (gconstpointer left, gconstpointer right)
{
  const Symbol *a = left;
  const Symbol *b = right;

  if (a->start != b->start)
    return a->start < b->start ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

KpSymbolTable *
kp_symbol_table_load (const KpPagedElf *elf, const KpDynamic *dynamic)
{
  KpSymbolTable *self = g_new0 (KpSymbolTable, 1);
  Sections sections;

  self->elf = elf;
  self->symbols = g_array_new (FALSE, FALSE, sizeof (Symbol));
  self->choosers = g_array_new (FALSE, FALSE, sizeof (Symbol));
  add_table (self, TABLE_DYNSYM, elf, dynamic);
  read_sections (elf, &sections);
  if (!add_symtab (self, TABLE_SYMTAB, elf, &sections))
    add_mini_debug_info (self, &sections);
  g_array_sort (self->symbols, compare_symbols);
  g_array_sort (self->choosers, compare_symbols);
  return self;
}

void
kp_symbol_table_free (KpSymbolTable *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->symbols);
  g_array_unref (self->choosers);
  kp_paged_elf_free (self->unpacked_elf);
  g_clear_pointer (&self->unpacked, g_byte_array_unref);
  g_free (self);
}

static const Symbol *
get_symbol (const KpSymbolTable *self, guint index)
{
  return &g_array_index (self->symbols, Symbol, index);
}

/* Returns: how many symbols start at or below @address. */
static guint
count_up_to (const GArray *symbols, guint64 address)
{
  return kp_array_count_up_to (symbols, Symbol, start, address);
}

gboolean
kp_symbol_table_narrow (const KpSymbolTable *self, guint64 address, KpAddressRange *range)
{
  const guint count = count_up_to (self->symbols, address);
  const Symbol *below = count > 0 ? get_symbol (self, count - 1) : NULL;

  if (below != NULL && address - below->start < below->size) {
    *range = (KpAddressRange){ below->start, below->start + below->size };
    return TRUE;
  }
  if (below != NULL)
    range->start = MAX (range->start, below->start + below->size);
  if (count < self->symbols->len)
    range->end = MIN (range->end, get_symbol (self, count)->start);
  return FALSE;
}

static char *
read_best_name (const KpSymbolTable *self, const GArray *symbols, guint64 start, guint64 *size)
{
  const guint first = start > 0 ? count_up_to (symbols, start - 1) : 0;
  const guint end = count_up_to (symbols, start);
  g_autofree char *best_name = NULL;
  KpAlias best = { 0 };

  if (end - first > MAX_ALIASES)
    return NULL;
  for (guint i = first; i < end; i++) {
    const Symbol *symbol = &g_array_index (symbols, Symbol, i);
    const Strings *strings = &self->strings[symbol->table];
    const Elf64_Sym entry = { .st_info = symbol->info, .st_size = symbol->size };
    g_autofree char *name = kp_paged_elf_read_name (strings->elf, &strings->segment, symbol->name);
    KpAlias alias;

    if (name == NULL)
      continue;
    alias = kp_alias_rate (name, &entry, symbol->version);
    if (best_name == NULL || kp_alias_compare (&alias, &best) < 0) {
      g_free (best_name);
      best_name = g_steal_pointer (&name);
      best = alias;
    }
  }
  *size = best.function.size;
  return g_steal_pointer (&best_name);
}

char *
kp_symbol_table_read_name (const KpSymbolTable *self, guint64 start, guint64 *size)
{
  return read_best_name (self, self->symbols, start, size);
}

char *
kp_symbol_table_read_indirect_name (const KpSymbolTable *self, guint64 chooser)
{
  guint64 size;

  return read_best_name (self, self->choosers, chooser, &size);
}

gsize
kp_symbol_table_get_weight (const KpSymbolTable *self)
{
  return sizeof *self + (self->symbols->len + self->choosers->len) * sizeof (Symbol) +
         (self->unpacked != NULL ? self->unpacked->len : 0);
}
