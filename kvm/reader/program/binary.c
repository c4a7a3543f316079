#include "kvm/reader/program/binary.h"

#include "kvm/reader/program/eh-frame.h"
#include "kvm/reader/program/go-table.h"
#include "kvm/reader/program/plt.h"
#include "kvm/reader/program/symbol-table.h"
#include "src/base/hash.h"
#include "src/symbols/demangle.h"
#include "src/symbols/elf-plt.h"

/* Once a file's names take this much, no more of its functions get one. */
#define MAX_NAMES_WEIGHT (8 << 20)
#define WEIGHT_OF_TABLE_ENTRY 48

typedef struct {
  KpElfFunction function;
  char name[];
} Named;

struct _KpBinary {
  KpPagedElf *elf;
  KpEhFrame *eh_frame;
  KpSymbolTable *symbols; /* This and the next three are set when first needed. */
  KpDynamic dynamic;
  KpPlt *plt;
  KpGoTable go;
  GHashTable *named; /* A start to its Named. */
  gsize names_weight;
};

KpBinary *
kp_binary_new (KpGetPage get_page, gpointer data, guint64 file_size)
{
  KpBinary *self = g_new0 (KpBinary, 1);

  self->elf = kp_paged_elf_new (get_page, data, file_size);
  self->eh_frame = kp_eh_frame_new (self->elf);
  self->named = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, NULL, g_free);
  return self;
}

void
kp_binary_free (KpBinary *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->named);
  kp_plt_free (self->plt);
  kp_symbol_table_free (self->symbols);
  kp_eh_frame_free (self->eh_frame);
  kp_paged_elf_free (self->elf);
  g_free (self);
}

gboolean
kp_binary_has_header (const KpBinary *self)
{
  return self->elf->has_header;
}

const char *
kp_binary_get_build_id (const KpBinary *self)
{
  return self->elf->build_id;
}

guint64
kp_binary_get_entry (const KpBinary *self)
{
  return self->elf->header.e_entry;
}

gboolean
kp_binary_place_code (const KpBinary *self, guint64 file_offset, guint64 *address)
{
  for (guint i = 0; i < self->elf->n_segments; i++) {
    const KpSegment *segment = &self->elf->segments[i];

    if ((segment->flags & PF_X) && file_offset - segment->offset < segment->size) {
      *address = segment->address + (file_offset - segment->offset);
      return TRUE;
    }
  }
  return FALSE;
}

KpAddressRange
kp_binary_find_segment (const KpBinary *self, guint64 address)
{
  const KpSegment *code = kp_paged_elf_find_segment (self->elf, address, PF_X);

  return code != NULL ? (KpAddressRange){ code->address, code->address + code->size }
                      : (KpAddressRange){ 0 };
}

gsize
kp_binary_read (KpBinary *self, guint64 address, void *buffer, gsize size)
{
  return kp_paged_elf_read_some (self->elf, address, buffer, size);
}

static void
load_symbols (KpBinary *self)
{
  if (self->symbols != NULL)
    return;
  self->dynamic = kp_dynamic_read (self->elf);
  self->symbols = kp_symbol_table_load (self->elf, &self->dynamic);
  self->plt = kp_plt_new (self->elf, &self->dynamic, self->symbols);
  self->go = kp_go_table_find (self->elf);
}

/* @spelling: (transfer full) (nullable): the name as the file has it. */
static const KpElfFunction *
remember (KpBinary *self, guint64 start, guint64 size, char *spelling, const char *suffix)
{
  g_autofree char *mangled = spelling;
  g_autofree char *demangled = mangled != NULL ? kp_demangle (mangled) : NULL;
  const char *name = demangled != NULL ? demangled : mangled;
  gsize length;
  Named *named;

  if (name == NULL || name[0] == '\0')
    return NULL;
  length = strlen (name) + strlen (suffix);
  if (length > KP_PAGED_ELF_MAX_NAME_LENGTH || self->names_weight >= MAX_NAMES_WEIGHT)
    return NULL;

  named = g_malloc (sizeof *named + length + 1);
  named->function = (KpElfFunction){ named->name, start, size };
  g_stpcpy (g_stpcpy (named->name, name), suffix);
  g_hash_table_insert (self->named, &named->function.start, named);
  self->names_weight += sizeof *named + length + WEIGHT_OF_TABLE_ENTRY;
  return &named->function;
}

/* These three return the function that starts where the one around @address does, or NULL. */

static const KpElfFunction *
find_in_go_table (KpBinary *self, guint64 address)
{
  const KpElfFunction *known;
  KpPair pair;

  if (!kp_go_table_find_function (&self->go, self->elf, address, &pair))
    return NULL;
  known = g_hash_table_lookup (self->named, &pair.range.start);
  if (known != NULL)
    return known;
  return remember (self, pair.range.start, pair.range.end - pair.range.start,
                   kp_go_table_read_name (&self->go, self->elf, &pair), "");
}

static const KpElfFunction *
find_in_symbols (KpBinary *self, guint64 address)
{
  KpAddressRange range = { 0 };
  const KpElfFunction *known;
  guint64 size = 0;
  char *name;

  if (!kp_symbol_table_narrow (self->symbols, address, &range))
    return NULL;
  known = g_hash_table_lookup (self->named, &range.start);
  if (known != NULL)
    return known;
  name = kp_symbol_table_read_name (self->symbols, range.start, &size);
  return remember (self, range.start, size, name, "");
}

static const KpElfFunction *
find_in_plt (KpBinary *self, guint64 address)
{
  KpAddressRange entry;
  g_autofree char *import = kp_plt_find_import (self->plt, address, &entry);
  const KpElfFunction *known;

  if (import == NULL)
    return NULL;
  known = g_hash_table_lookup (self->named, &entry.start);
  if (known != NULL)
    return known;
  return remember (self, entry.start, entry.end - entry.start, g_steal_pointer (&import),
                   KP_PLT_SUFFIX);
}

const KpElfFunction *
kp_binary_find_symbol (KpBinary *self, guint64 address)
{
  const KpElfFunction *function;

  if (kp_paged_elf_find_segment (self->elf, address, PF_X) == NULL)
    return NULL;
  load_symbols (self);
  function = find_in_go_table (self, address);
  if (function == NULL)
    function = find_in_symbols (self, address);
  if (function == NULL)
    function = find_in_plt (self, address);
  return function != NULL && address - function->start < function->size ? function : NULL;
}

KpAddressRange
kp_binary_find_gap (KpBinary *self, guint64 address)
{
  KpAddressRange range = kp_binary_find_segment (self, address);
  KpPair pair;

  if (range.start == range.end)
    return range;
  load_symbols (self);
  if (kp_go_table_find_function (&self->go, self->elf, address, &pair))
    return pair.range;
  kp_symbol_table_narrow (self->symbols, address, &range);
  return range;
}

gboolean
kp_binary_find_indexed (KpBinary *self, guint64 address, KpAddressRange *function)
{
  return kp_eh_frame_find_function (self->eh_frame, address, function);
}

KpTableAnswer
kp_binary_find_rule (KpBinary *self, guint64 address, KpFrameRule *rule)
{
  return kp_eh_frame_find_rule (self->eh_frame, address, rule);
}

gsize
kp_binary_get_weight (const KpBinary *self)
{
  gsize weight = sizeof *self + sizeof *self->elf + kp_eh_frame_get_weight (self->eh_frame) +
                 self->names_weight;

  if (self->symbols != NULL)
    weight += kp_symbol_table_get_weight (self->symbols) + kp_plt_get_weight (self->plt);
  return weight;
}
