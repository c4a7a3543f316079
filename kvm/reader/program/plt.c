#include "kvm/reader/program/plt.h"

#include "src/arch/arch.h"

/* For each of the two tables, which makes 384 pages. */
#define MAX_RELOCATIONS (1 << 16)

#define ENTRY_SIZE 16
#define SHORT_ENTRY_SIZE 8

typedef struct {
  guint64 slot;
  guint32 symbol;
} Import;

struct _KpPlt {
  const KpPagedElf *elf;
  const KpDynamic *dynamic;
  GArray *lazy_imports; /* Both are by slot, and NULL until they are read. */
  GArray *eager_imports;
};

KpPlt *
kp_plt_new (const KpPagedElf *elf, const KpDynamic *dynamic)
{
  return g_memdup2 (&(KpPlt){ elf, dynamic }, sizeof (KpPlt));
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

    if (kp_paged_elf_read_file (elf, table->offset + i * sizeof entry, &entry, sizeof entry) &&
        ELF64_R_TYPE (entry.r_info) == type)
      g_array_append_vals (imports, &(Import){ entry.r_offset, ELF64_R_SYM (entry.r_info) }, 1);
  }
  g_array_sort (imports, compare_imports);
  return imports;
}

static char *
name_slot (const KpPlt *self, GArray *imports, guint64 slot)
{
  const KpSegment *symbols = &self->dynamic->symbols;
  Elf64_Sym symbol;
  guint64 offset;
  guint index;

  if (!g_array_binary_search (imports, &(Import){ slot }, compare_imports, &index))
    return NULL;
  offset = g_array_index (imports, Import, index).symbol * sizeof symbol;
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
  const gsize size = kp_paged_elf_read_some (elf, start, code, sizeof code);

  if (size < SHORT_ENTRY_SIZE ||
      !kp_arch_for_machine (EM_X86_64)->decode_plt_entry (code, size, start, slot))
    return 0;
  /* A bare jump is followed by a two-byte NOP, or by the push that binds it lazily. */
  if (code[0] == 0xff && code[6] != 0x68)
    return code[6] == 0x66 && code[7] == 0x90 ? SHORT_ENTRY_SIZE : 0;
  return start % ENTRY_SIZE == 0 ? ENTRY_SIZE : 0;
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
  for (guint size = ENTRY_SIZE; size >= SHORT_ENTRY_SIZE; size /= 2) {
    const guint64 start = address - address % size;

    if (decode_entry (elf, start, slot) == size) {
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
