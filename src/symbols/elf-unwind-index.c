#include "src/symbols/elf-unwind-index.h"

#include "src/base/search.h"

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
get_start (gconstpointer index, gsize entry)
{
  const KpUnwindIndex *self = index;
  KpCursor entries = self->entries;
  guint32 offset = 0;

  entries.offset = entry * ENTRY_SIZE;
  kp_cursor_read_u32 (&entries, &offset, NULL);
  return self->base + (gint32) offset;
}

gboolean
kp_unwind_index_find (const KpUnwindIndex *self, guint64 address, guint64 *start, guint64 *next)
{
  const gsize count = kp_count_up_to (self, self->n_entries, get_start, address);

  if (count == 0)
    return FALSE;
  *start = get_start (self, count - 1);
  if (next != NULL)
    *next = count < self->n_entries ? get_start (self, count) : G_MAXUINT64;
  return TRUE;
}
