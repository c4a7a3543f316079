#include "src/unwind/frame-tables.h"

#include "src/base/compare.h"
#include "src/base/search.h"
#include "src/symbols/dwarf-sections.h"
#include "src/unwind/cfi.h"

typedef struct {
  guint64 start;
  guint64 size;
} Range;

typedef struct {
  Dwarf_CFI *cfi; /* (nullable) */
  GArray *ranges; /* What its entries cover, by start. Empty if the file's index tells that. */
} Table;

struct _KpFrameTables {
  KpUnwindIndex index;
  Table eh_frame;
  Table debug_frame;
  guint8 *debug_bytes;
  KpDwarfView *debug_view;
};

/* Goes through a table's entries for code, which DWARF calls FDEs. */
typedef struct {
  const KpElfFile *file;
  KpCursor bytes;
  gboolean is_eh_frame;
  Dwarf_Off next;
} Scan;

static gboolean
read_entry (const Scan *scan, Dwarf_Off offset, Dwarf_Off *next, Dwarf_CFI_Entry *entry)
{
  Elf_Data data = { .d_buf = (void *) scan->bytes.data, .d_size = scan->bytes.size };

  return dwarf_next_cfi (kp_elf_file_get_header (scan->file)->e_ident, &data, scan->is_eh_frame,
                         offset, next, entry) == 0;
}

/* @body: begins with the start and the size of the code. @common: where the entry's CIE is. */
static gboolean
scan_next (Scan *scan, KpCursor *body, Dwarf_Off *common)
{
  Dwarf_CFI_Entry entry;

  while (read_entry (scan, scan->next, &scan->next, &entry)) {
    if (!dwarf_cfi_cie_p (&entry)) {
      *body = kp_cursor (entry.fde.start, entry.fde.end - entry.fde.start);
      *common = entry.fde.CIE_pointer;
      return TRUE;
    }
  }
  return FALSE;
}

/* Compilers write 32-bit offsets from the entry itself, and say so last in the CIE. */
static gboolean
has_usual_encoding (const Scan *scan, Dwarf_Off common)
{
  Dwarf_CFI_Entry entry;
  Dwarf_Off next;

  return read_entry (scan, common, &next, &entry) && dwarf_cfi_cie_p (&entry) &&
         strchr (entry.cie.augmentation, 'R') != NULL && entry.cie.augmentation_data_size > 0 &&
         entry.cie.augmentation_data[entry.cie.augmentation_data_size - 1] ==
             (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/* gcc links a static program with no index. */
static void
list_eh_frame (KpFrameTables *self, const KpElfFile *file)
{
  Scan scan = { file, .is_eh_frame = TRUE };
  guint32 distance, size;
  GElf_Shdr header;
  Dwarf_Off common;
  KpCursor body;

  if (!kp_elf_file_find_section (file, ".eh_frame", &header))
    return;
  scan.bytes = kp_elf_file_read_section (file, &header);
  while (scan_next (&scan, &body, &common)) {
    const guint64 address = header.sh_addr + (body.data - scan.bytes.data);

    if (has_usual_encoding (&scan, common) && kp_cursor_read_u32 (&body, &distance, NULL) &&
        kp_cursor_read_u32 (&body, &size, NULL) && size > 0)
      g_array_append_vals (self->eh_frame.ranges, &(Range){ address + (gint32) distance, size }, 1);
  }
  g_array_sort_with_data (self->eh_frame.ranges, kp_compare_u64_keys, NULL);
}

static void
load_debug_frame (KpFrameTables *self, KpElfFile *file)
{
  Scan scan = { file, kp_dwarf_sections_read (file, ".debug_frame", 0) };
  Dwarf_Off common;
  KpCursor body;
  Range range;

  if (scan.bytes.size == 0 || kp_elf_file_get_header (file)->e_ident[EI_CLASS] != ELFCLASS64)
    return;
  scan.bytes.data = self->debug_bytes = g_memdup2 (scan.bytes.data, scan.bytes.size);
  while (scan_next (&scan, &body, &common) &&
         kp_cursor_read_copy (&body, &range, sizeof range, NULL)) {
    /* The linker moves the entry of discarded code to address 0, from where it may reach over real
     * code. With its size erased too, libdw passes it by. */
    if (range.start == 0)
      memset ((guint8 *) body.data, 0, sizeof range);
    else if (range.size > 0)
      g_array_append_val (self->debug_frame.ranges, range);
  }
  g_array_sort_with_data (self->debug_frame.ranges, kp_compare_u64_keys, NULL);
  self->debug_view = kp_dwarf_view_new (file, &(KpDwarfSection){ ".debug_frame", scan.bytes }, 1);
  if (self->debug_view != NULL)
    self->debug_frame.cfi = dwarf_getcfi (kp_dwarf_view_get_dwarf (self->debug_view));
}

KpFrameTables *
kp_frame_tables_new (KpElfFile *file, KpElfFile *debug)
{
  KpFrameTables *self = g_new (KpFrameTables, 1);

  *self = (KpFrameTables){
    .index = kp_unwind_index_read (file),
    .eh_frame = { dwarf_getcfi_elf (kp_elf_file_get_elf (file)),
                  g_array_new (FALSE, FALSE, sizeof (Range)) },
    .debug_frame.ranges = g_array_new (FALSE, FALSE, sizeof (Range)),
  };
  if (self->index.n_entries == 0)
    list_eh_frame (self, file);
  load_debug_frame (self, file);
  if (self->debug_bytes == NULL && debug != NULL)
    load_debug_frame (self, debug);
  return self;
}

void
kp_frame_tables_free (KpFrameTables *self)
{
  if (self == NULL)
    return;
  dwarf_cfi_end (self->eh_frame.cfi);
  kp_dwarf_view_free (self->debug_view);
  g_free (self->debug_bytes);
  g_array_unref (self->eh_frame.ranges);
  g_array_unref (self->debug_frame.ranges);
  g_free (self);
}

const KpUnwindIndex *
kp_frame_tables_get_index (const KpFrameTables *self)
{
  return &self->index;
}

static KpTableEntry
find_in (const Table *table, guint64 address)
{
  g_autofree Dwarf_Frame *frame = kp_cfi_find_frame (table->cfi, address);
  const guint count = kp_array_count_up_to (table->ranges, Range, start, address);
  const Range *range = count > 0 ? &g_array_index (table->ranges, Range, count - 1) : NULL;

  if (frame == NULL)
    return (KpTableEntry){ NULL, address };
  return (KpTableEntry){ table->cfi, range != NULL && address - range->start < range->size
                                         ? range->start
                                         : address };
}

KpTableEntry
kp_frame_tables_find (const KpFrameTables *self, guint64 address)
{
  KpTableEntry entry = find_in (&self->eh_frame, address);

  if (entry.table == NULL)
    return find_in (&self->debug_frame, address);
  entry.is_indexed = kp_unwind_index_find (&self->index, address, &entry.start, NULL);
  return entry;
}
