#include "src/symbols/elf-unwind-index.h"

#define ENTRY_SIZE 8

KpUnwindIndex
kp_unwind_index_read (const KpElfFile *file)
{
  guint32 header, n_entries;
  KpCursor bytes, entries;
  guint64 base;

  if (!kp_elf_file_find_segment (file, PT_GNU_EH_FRAME, &base))
    return (KpUnwindIndex){ 0 };
  bytes = kp_elf_file_get_bytes (file, base);
  if (kp_cursor_read_u32 (&bytes, &header, NULL) && header == KP_UNWIND_INDEX_HEADER &&
      kp_cursor_skip (&bytes, sizeof (guint32), NULL) &&
      kp_cursor_read_u32 (&bytes, &n_entries, NULL) &&
      kp_cursor_read_slice (&bytes, (guint64) n_entries * ENTRY_SIZE, &entries, NULL))
    return (KpUnwindIndex){ base, base + bytes.offset - entries.size, n_entries, entries };
  return (KpUnwindIndex){ 0 };
}

static guint64
get_start (const KpUnwindIndex *self, guint32 entry)
{
  KpCursor entries = self->entries;
  guint32 offset = 0;

  entries.offset = (gsize) entry * ENTRY_SIZE;
  kp_cursor_read_u32 (&entries, &offset, NULL);
  return self->base + (gint32) offset;
}

gboolean
kp_unwind_index_find (const KpUnwindIndex *self, guint64 address, guint64 *start, guint64 *next)
{
  guint32 low = 0;

  for (guint32 high = self->n_entries; low < high;) {
    const guint32 middle = low + (high - low) / 2;

    if (get_start (self, middle) <= address)
      low = middle + 1;
    else
      high = middle;
  }
  if (low == 0)
    return FALSE;
  *start = get_start (self, low - 1);
  if (next != NULL)
    *next = low < self->n_entries ? get_start (self, low) : G_MAXUINT64;
  return TRUE;
}
