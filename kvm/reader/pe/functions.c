#include "kvm/reader/pe/functions.h"

#include "kvm/reader/x86/decoder.h"

#define MAX_EXPORTS 65536 /* An index has 16 bits. */
#define MAX_CHAIN_LENGTH 32
#define MAX_SWEEP_SIZE 2048

/* Code in which no start can be found is summed up in blocks of this size. */
#define BLOCK_SIZE 256

#define ENTRY_IS_INDIRECT 1 /* In the RVA of its unwind information. */
#define UNWIND_IS_CHAINED 0x20

typedef struct {
  guint32 start, end, unwind_rva;
} Entry;

typedef struct {
  guint8 flags, prologue_size, n_codes, frame_register;
} UnwindHeader;

typedef struct {
  guint32 rva; /* 0 if there is none. */
  guint32 index;
} Export;

/* Finds the last entry that starts at or below @rva. Fails too if a part of the table is missing.
 */
static gboolean
find_entry (const KpPeModule *module, guint32 rva, Entry *entry)
{
  guint32 low = 0, high = module->unwind_table.size / sizeof *entry;
  Entry middle;

  while (low < high) {
    const guint32 index = low + (high - low) / 2;

    if (!kp_pe_module_read (module, module->unwind_table.rva + index * sizeof middle, &middle,
                            sizeof middle))
      return FALSE;
    if (middle.start <= rva) {
      *entry = middle;
      low = index + 1;
    } else {
      high = index;
    }
  }
  return low > 0;
}

/* A compiler splits a function into pieces, whose entries lead back to that of the first.
 * Returns: the RVA of the entry that @entry continues, or 0. */
static guint64
find_parent (const KpPeModule *module, const Entry *entry)
{
  UnwindHeader header;

  if (entry->unwind_rva & ENTRY_IS_INDIRECT)
    return entry->unwind_rva - ENTRY_IS_INDIRECT;
  if (!kp_pe_module_read (module, entry->unwind_rva, &header, sizeof header) ||
      !(header.flags & UNWIND_IS_CHAINED))
    return 0;
  /* The codes are padded to an even number. */
  return entry->unwind_rva + sizeof header + (header.n_codes + 1) / 2 * sizeof (guint32);
}

static guint32
find_first_piece (const KpPeModule *module, Entry entry)
{
  for (guint i = 0; i < MAX_CHAIN_LENGTH; i++) {
    const guint64 parent_rva = find_parent (module, &entry);
    Entry parent;

    if (parent_rva == 0 || !kp_pe_module_read (module, parent_rva, &parent, sizeof parent))
      break;
    entry = parent;
  }
  return entry.start;
}

/* Returns: (transfer full) (nullable) */
static gpointer
read_array (const KpPeModule *module, guint32 rva, guint32 length, gsize element_size)
{
  const gsize size = length <= MAX_EXPORTS ? length * element_size : 0;
  g_autofree guint8 *bytes = g_malloc (size);

  /* Only reads of up to a page are cached. */
  for (gsize done = 0; done < size; done += KP_PAGE_SIZE)
    if (!kp_pe_module_read (module, rva + done, bytes + done, MIN (size - done, KP_PAGE_SIZE)))
      return NULL;
  return g_steal_pointer (&bytes);
}

/* Returns: the nearest named export at or below @rva. Of several names, it has the first. */
static Export
find_export (const KpPeModule *module, const KpPeExports *exports, guint32 rva)
{
  g_autofree guint32 *addresses =
      read_array (module, exports->addresses_rva, exports->n_addresses, sizeof *addresses);
  g_autofree guint16 *indexes =
      read_array (module, exports->indexes_rva, exports->n_names, sizeof *indexes);
  Export nearest = { 0 };

  for (guint32 i = 0; addresses != NULL && indexes != NULL && i < exports->n_names; i++) {
    const guint32 address = indexes[i] < exports->n_addresses ? addresses[indexes[i]] : 0;

    if (address <= rva && address > nearest.rva)
      nearest = (Export){ address, i };
  }
  return nearest;
}

/* Decodes from @from up to @rva. What follows a jump, a return or padding may be another function.
 * So may what follows a call, if the callee never returns; that matters only if a name is at stake.
 * Returns: the start of the instructions that run straight on to @rva, or 0. */
static guint32
find_run (const KpPeModule *module, guint32 from, guint32 rva, gboolean is_named)
{
  guint8 code[MAX_SWEEP_SIZE];
  guint32 start = from;

  if (!kp_pe_module_read (module, from, code, rva - from))
    return 0;
  for (guint32 at = from; at < rva;) {
    const KpDecoded decoded = kp_x86_decode_flow (code + (at - from), rva - at, at);
    const guint32 next = at + MAX (decoded.size, 1);

    if (decoded.flow == KP_FLOW_UNKNOWN || decoded.flow == KP_FLOW_TRAP ||
        decoded.flow == KP_FLOW_JUMP || decoded.flow == KP_FLOW_RETURN ||
        (is_named && start == from ? decoded.flow == KP_FLOW_CALL
                                   : decoded.flow == KP_FLOW_NOP && at == start))
      start = next;
    at = next;
  }
  return start;
}

/* For code that has no entry. @floor: the nearest place below it where a function or a section is
 * known to start or to end. */
static guint32
guess_start (const KpPeModule *module, guint32 floor, guint32 rva, gboolean is_named)
{
  const guint32 from = rva - floor <= MAX_SWEEP_SIZE ? floor : rva - MAX_SWEEP_SIZE;
  const guint32 start =
      module->is_64_bit ? find_run (module, from, rva, is_named && from == floor) : 0;

  /* No block starts at an export, whose name it could be taken to have. */
  if (start == 0 || (start == from && from != floor))
    return MAX (rva - rva % BLOCK_SIZE, floor + (is_named && floor < rva));
  return start;
}

guint32
kp_pe_find_function (const KpPeModule *module, KpPeRange section, guint32 rva, char **name)
{
  KpPeExports exports = { 0 };
  Entry entry = { 0 };
  const gboolean has_entry = module->is_64_bit && find_entry (module, rva, &entry);
  const gboolean is_bounded = has_entry && rva < entry.end;
  guint32 start = is_bounded ? find_first_piece (module, entry) : rva, name_rva;
  const Export nearest = kp_pe_module_read_exports (module, &exports)
                             ? find_export (module, &exports, start)
                             : (Export){ 0 };

  if (!is_bounded) {
    const guint32 floor = MAX (MAX (section.rva, nearest.rva), has_entry ? entry.end : 0);

    start = guess_start (module, floor, rva, floor == nearest.rva);
  }
  *name = start != 0 && start == nearest.rva &&
                  kp_pe_module_read (module, exports.names_rva + nearest.index * sizeof name_rva,
                                     &name_rva, sizeof name_rva)
              ? kp_pe_module_read_text (module, name_rva)
              : NULL;
  return start;
}
