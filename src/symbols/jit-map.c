#include "src/symbols/jit-map.h"

#include <unistd.h>

#include "src/base/hash.h"

#define MAX_FILE_SIZE (256 << 20)
#define MAX_LINE_LENGTH 4096
#define MAX_FUNCTION_SIZE (4 << 20)
#define PAGE_SHIFT 12
#define MAX_PAGES (1 << 18)
#define MAX_ENTRIES (8 << 20)
/* A page with more has been filled many times over. */
#define MAX_ENTRIES_IN_PAGE 4096

typedef struct {
  guint64 start;
  guint64 size;
  const char *name;
} Entry;

typedef struct {
  guint64 number;
  GArray *entries; /* All that reach into it. */
} Page;

struct _KpJitMap {
  GHashTable *pages;
  GStringChunk *names;
  GString *line; /* As much of it as has come, up to the limit. */
  gsize size;
  guint n_entries;
};

static void
page_free (gpointer data)
{
  g_array_unref (((Page *) data)->entries);
  g_free (data);
}

KpJitMap *
kp_jit_map_new (void)
{
  KpJitMap *self = g_new (KpJitMap, 1);

  *self = (KpJitMap){ g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, page_free, NULL),
                      g_string_chunk_new (1 << 16), g_string_new (NULL) };
  return self;
}

void
kp_jit_map_free (KpJitMap *self)
{
  if (self == NULL)
    return;
  g_string_free (self->line, TRUE);
  g_string_chunk_free (self->names);
  g_hash_table_unref (self->pages);
  g_free (self);
}

gboolean
kp_jit_map_is_too_large (const KpJitMap *self)
{
  return self->size > MAX_FILE_SIZE || self->n_entries > MAX_ENTRIES ||
         g_hash_table_size (self->pages) > MAX_PAGES;
}

static void
add_to_page (KpJitMap *self, guint64 number, const Entry *entry)
{
  Page *page = g_hash_table_lookup (self->pages, &number);

  if (page == NULL) {
    page = g_new (Page, 1);
    *page = (Page){ number, g_array_new (FALSE, FALSE, sizeof (Entry)) };
    g_hash_table_add (self->pages, page);
  }
  if (page->entries->len <= MAX_ENTRIES_IN_PAGE)
    g_array_append_vals (page->entries, entry, 1);
  self->n_entries++;
}

/* Reads a number in hex, with or without 0x, and the blanks after it. */
static gboolean
read_field (const char **text, guint64 *value)
{
  char *end;

  if (!g_ascii_isxdigit (**text))
    return FALSE;
  *value = g_ascii_strtoull (*text, &end, 16);
  *text = end + strspn (end, " \t");
  return *text > end;
}

static void
add_line (KpJitMap *self, const char *text)
{
  Entry entry;
  guint64 last;

  if (!read_field (&text, &entry.start) || !read_field (&text, &entry.size) || *text == '\0' ||
      entry.size == 0 || entry.size > MAX_FUNCTION_SIZE ||
      !g_uint64_checked_add (&last, entry.start, entry.size - 1))
    return;
  entry.name = g_string_chunk_insert (self->names, text);
  for (guint64 page = entry.start >> PAGE_SHIFT;
       page <= last >> PAGE_SHIFT && !kp_jit_map_is_too_large (self); page++)
    add_to_page (self, page, &entry);
}

void
kp_jit_map_add (KpJitMap *self, KpCursor text)
{
  guint8 byte;

  self->size += kp_cursor_remaining (&text);
  if (kp_jit_map_is_too_large (self))
    return;
  while (kp_cursor_read_u8 (&text, &byte, NULL)) {
    if (byte == '\n') {
      add_line (self, g_strchomp (self->line->str));
      g_string_truncate (self->line, 0);
    } else if (self->line->len < MAX_LINE_LENGTH) {
      g_string_append_c (self->line, (char) byte);
    }
  }
}

gboolean
kp_jit_map_read (KpJitMap *self, int fd)
{
  const gsize old_size = self->size;
  guint8 buffer[1 << 16];
  gssize n_read;

  while (!kp_jit_map_is_too_large (self) && (n_read = read (fd, buffer, sizeof buffer)) > 0)
    kp_jit_map_add (self, kp_cursor (buffer, n_read));
  return self->size > old_size;
}

const char *
kp_jit_map_lookup (const KpJitMap *self, guint64 address, guint64 *start)
{
  const Page *page = g_hash_table_lookup (self->pages, &(guint64){ address >> PAGE_SHIFT });
  const Entry *found = NULL;

  if (page == NULL || page->entries->len > MAX_ENTRIES_IN_PAGE || kp_jit_map_is_too_large (self))
    return NULL;
  for (guint i = 0; i < page->entries->len; i++) {
    const Entry *entry = &g_array_index (page->entries, Entry, i);

    if (address - entry->start >= entry->size)
      continue;
    if (found != NULL && !g_str_equal (found->name, entry->name))
      return NULL;
    found = entry;
  }
  if (found == NULL)
    return NULL;
  *start = found->start;
  return found->name;
}
