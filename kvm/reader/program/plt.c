#include "kvm/reader/program/plt.h"

#include "src/arch/arch.h"

/* For each of the two tables, which makes 384 pages. */
#define MAX_RELOCATIONS (1 << 16)

#define ENTRY_SIZE 16
#define SHORT_ENTRY_SIZE 8
#define LONG_ENTRY_SIZE 32

typedef struct {
  guint64 slot;
  guint32 symbol;
  guint64 chooser; /* If not 0, what this code returns fills the slot. */
} Import;

struct _KpPlt {
  const KpPagedElf *elf;
  const KpDynamic *dynamic;
  const KpSymbolTable *symbols;
  GArray *lazy_imports; /* Both are by slot, and NULL until they are read. */
  GArray *eager_imports;
};

KpPlt *
kp_plt_new (const KpPagedElf *elf, const KpDynamic *dynamic, const KpSymbolTable *symbols)
{
  return g_memdup2 (&(KpPlt){ elf, dynamic, symbols }, sizeof (KpPlt));
}

void
kp_plt_free (KpPlt *self)
{
  if (self == NULL)
    return;
  g_clear_pointer (&self->lazy_imports, g_array_unref);
  g_clear_pointer (&self->eager_imports, g_array_unref);
  g_free (self);
}

static int
compare_imports (gconstpointer left, gconstpointer right)
{
  const Import *a = left;
  const Import *b = right;

  return (a->slot > b->slot) - (a->slot < b->slot);
}

static GArray *
read_imports (const KpPagedElf *elf, const KpSegment *table, guint type)
{
  const guint64 count = MIN (table->size / sizeof (Elf64_Rela), MAX_RELOCATIONS);
  GArray *imports = g_array_new (FALSE, FALSE, sizeof (Import));

  for (guint64 i = 0; i < count; i++) {
    Elf64_Rela entry;

    if (!kp_paged_elf_read_file (elf, table->offset + i * sizeof entry, &entry, sizeof entry))
      continue;
    if (ELF64_R_TYPE (entry.r_info) == type)
      g_array_append_vals (imports, &(Import){ entry.r_offset, ELF64_R_SYM (entry.r_info) }, 1);
    else if (ELF64_R_TYPE (entry.r_info) == R_X86_64_IRELATIVE)
      g_array_append_vals (imports, &(Import){ entry.r_offset, .chooser = entry.r_addend }, 1);
  }
  g_array_sort (imports, compare_imports);
  return imports;
}

static char *
name_slot (const KpPlt *self, GArray *imports, guint64 slot)
{
  const KpSegment *symbols = &self->dynamic->symbols;
  const Import *import;
  Elf64_Sym symbol;
  guint64 offset;
  guint index;

  if (!g_array_binary_search (imports, &(Import){ slot }, compare_imports, &index))
    return NULL;
  import = &g_array_index (imports, Import, index);
  if (import->chooser != 0)
    return kp_symbol_table_read_indirect_name (self->symbols, import->chooser);
  offset = import->symbol * sizeof symbol;
  if (offset >= symbols->size ||
      !kp_paged_elf_read_file (self->elf, symbols->offset + offset, &symbol, sizeof symbol))
    return NULL;
  return kp_paged_elf_read_name (self->elf, &self->dynamic->strings, symbol.st_name);
}

/* Returns: the size of what looks like an entry at @start, or 0. */
static guint
decode_entry (const KpPagedElf *elf, guint64 start, guint64 *slot)
{
  guint8 code[ENTRY_SIZE];
  const gsize n_read = kp_paged_elf_read_some (elf, start, code, sizeof code);
  const guint size = kp_arch_for_machine (EM_X86_64)->decode_plt_entry (code, n_read, start, slot);

  return size == SHORT_ENTRY_SIZE || start % ENTRY_SIZE == 0 ? size : 0;
}

/* Code that was built with -fno-plt jumps through the slots of .plt.got too, but not in rows. */
static gboolean
has_neighbour (const KpPagedElf *elf, KpAddressRange entry)
{
  guint64 slot;

  return decode_entry (elf, entry.end, &slot) != 0 ||
         decode_entry (elf, entry.start - SHORT_ENTRY_SIZE, &slot) == SHORT_ENTRY_SIZE ||
         decode_entry (elf, entry.start - ENTRY_SIZE, &slot) == ENTRY_SIZE;
}

static gboolean
find_entry (const KpPagedElf *elf, guint64 address, KpAddressRange *entry, guint64 *slot)
{
  for (guint back = address % SHORT_ENTRY_SIZE; back < LONG_ENTRY_SIZE; back += SHORT_ENTRY_SIZE) {
    const guint64 start = address - back;
    const guint size = decode_entry (elf, start, slot);

    if (size > back) {
      *entry = (KpAddressRange){ start, start + size };
      return TRUE;
    }
  }
  return FALSE;
}

char *
kp_plt_find_import (KpPlt *self, guint64 address, KpAddressRange *entry)
{
  guint64 slot;
  char *name;

  if (self->dynamic->symbols.size == 0 || !find_entry (self->elf, address, entry, &slot))
    return NULL;

  if (self->lazy_imports == NULL)
    self->lazy_imports =
        read_imports (self->elf, &self->dynamic->plt_relocations, R_X86_64_JUMP_SLOT);
  name = name_slot (self, self->lazy_imports, slot);
  if (name != NULL || !has_neighbour (self->elf, *entry))
    return name;

  if (self->eager_imports == NULL)
    self->eager_imports = read_imports (self->elf, &self->dynamic->relocations, R_X86_64_GLOB_DAT);
  return name_slot (self, self->eager_imports, slot);
}

gsize
kp_plt_get_weight (const KpPlt *self)
{
  return sizeof *self +
         sizeof (Import) * ((self->lazy_imports != NULL ? self->lazy_imports->len : 0) +
                            (self->eager_imports != NULL ? self->eager_imports->len : 0));
}
