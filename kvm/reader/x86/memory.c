#include "kvm/reader/x86/memory.h"

#include <string.h>

#define MAX_CACHED_PAGES 4096
#define HIGHEST_LEAF_LEVEL 3 /* 1 GiB pages. */

typedef struct {
  guint64 gpa;
  gboolean is_resident;
  guint8 bytes[KP_PAGE_SIZE];
} Page;

struct _KpMemory {
  KpMachine machine;
  KpPaging paging;
  KpMemory *tables; /* Where those are read: in itself, or in another. */
  guint64 allowance;
  GHashTable *pages; /* A set of Page, by address. */
  gboolean is_uncached;
  guint64 direct_map_gva; /* These addresses need no page tables. */
  guint64 direct_map_size;
};

KpMemory *
kp_memory_new (const KpMachine *machine)
{
  KpMemory *self = g_new0 (KpMemory, 1);

  self->machine = *machine;
  self->tables = self;
  self->allowance = G_MAXUINT64;
  self->pages = g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, NULL);
  return self;
}

KpMemory *
kp_memory_new_beside (KpMemory *other)
{
  KpMemory *self = kp_memory_new (&other->machine);

  self->paging = other->paging;
  self->tables = other;
  return self;
}

KpMemory *
kp_memory_new_uncached (const KpMachine *machine, const KpGuestLayout *layout)
{
  KpMemory *self = kp_memory_new (machine);

  self->paging = layout->paging;
  self->is_uncached = TRUE;
  self->direct_map_gva = layout->direct_map_gva;
  self->direct_map_size = layout->direct_map_gva != 0 ? layout->direct_map_size : 0;
  return self;
}

void
kp_memory_free (KpMemory *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->pages);
  g_free (self);
}

void
kp_memory_set_allowance (KpMemory *self, guint64 size)
{
  self->allowance = size;
}

gboolean
kp_memory_is_exhausted (const KpMemory *self)
{
  return self->allowance == 0;
}

void
kp_memory_forget (KpMemory *self)
{
  g_hash_table_remove_all (self->pages);
}

gboolean
kp_memory_find_range (KpMemory *self, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  return self->machine.find_range (self->machine.data, gpa, start_gpa, end_gpa);
}

gboolean
kp_memory_fetch (KpMemory *self, guint64 gpa, void *buffer, gsize size)
{
  if (size > self->allowance) {
    self->allowance = 0;
    memset (buffer, 0, size);
    return FALSE;
  }
  self->allowance -= size;
  return self->machine.read (self->machine.data, gpa, buffer, size);
}

static const Page *
get_page (KpMemory *self, guint64 gpa)
{
  Page *page = g_hash_table_lookup (self->pages, &gpa);

  if (page != NULL)
    return page;
  if (g_hash_table_size (self->pages) >= MAX_CACHED_PAGES)
    kp_memory_forget (self);
  page = g_new (Page, 1);
  page->gpa = gpa;
  page->is_resident = kp_memory_fetch (self, gpa, page->bytes, sizeof page->bytes);
  g_hash_table_add (self->pages, page);
  return page;
}

gboolean
kp_memory_read_physical (KpMemory *self, guint64 gpa, void *buffer, gsize size)
{
  if (size > KP_PAGE_SIZE || self->is_uncached)
    return kp_memory_fetch (self, gpa, buffer, size);

  for (gsize done = 0, part; done < size; done += part) {
    const gsize offset = (gpa + done) % KP_PAGE_SIZE;
    const Page *page = get_page (self, gpa + done - offset);

    if (!page->is_resident)
      return FALSE;
    part = MIN (size - done, KP_PAGE_SIZE - offset);
    memcpy ((guint8 *) buffer + done, page->bytes + offset, part);
  }
  return TRUE;
}

void
kp_memory_set_paging (KpMemory *self, KpPaging paging)
{
  self->paging = paging;
}

KpPaging
kp_memory_get_paging (const KpMemory *self)
{
  return self->paging;
}

/* Each step goes down a level, so tables that point at each other can't make it loop.
 * Returns: how many bytes from @gva are mapped by the same page, or 0. */
static guint64
walk_tables (KpMemory *self, guint64 gva, guint64 *gpa)
{
  guint64 entry = self->paging;

  if (gva - self->direct_map_gva < self->direct_map_size) {
    *gpa = gva - self->direct_map_gva;
    return KP_PAGE_SIZE - gva % KP_PAGE_SIZE;
  }
  for (guint level = MIN (self->paging & KP_PAGING_LEVELS_MASK, 5); level >= 1; level--) {
    const guint shift = KP_PAGE_SHIFT + KP_PTE_INDEX_BITS * (level - 1);
    const guint64 index = gva >> shift & ((1u << KP_PTE_INDEX_BITS) - 1);
    const guint64 within = (1ull << shift) - 1;

    if (!kp_memory_read_physical (self->tables,
                                  (entry & KP_PTE_ADDRESS_MASK) + index * sizeof entry, &entry,
                                  sizeof entry) ||
        !(entry & KP_PTE_PRESENT))
      return 0;
    if (level == 1 || (level <= HIGHEST_LEAF_LEVEL && (entry & KP_PTE_HUGE))) {
      *gpa = (entry & KP_PTE_ADDRESS_MASK & ~within) | (gva & within);
      return within - (gva & within) + 1;
    }
  }
  return 0;
}

gboolean
kp_memory_translate (KpMemory *self, guint64 gva, guint64 *gpa)
{
  return walk_tables (self, gva, gpa) > 0;
}

gboolean
kp_memory_read (KpMemory *self, guint64 gva, void *buffer, gsize size)
{
  for (gsize done = 0, run; done < size; done += run) {
    guint64 gpa = 0, next_gpa = 0, more;

    run = walk_tables (self, gva + done, &gpa);
    if (run == 0)
      return FALSE;

    /* Pages that follow each other physically too are fetched together. */
    while (run < size - done && (more = walk_tables (self, gva + done + run, &next_gpa)) > 0 &&
           next_gpa == gpa + run)
      run += more;
    run = MIN (run, size - done);
    if (!kp_memory_read_physical (self, gpa, (guint8 *) buffer + done, run))
      return FALSE;
  }
  return TRUE;
}

gboolean
kp_memory_read_through (KpMemory *self, guint64 table_gva, guint64 gva, void *buffer, gsize size)
{
  const KpPaging own_paging = self->paging;
  KpMemory *own_tables = self->tables;
  guint64 table_gpa;
  gboolean is_read;

  if (!kp_memory_translate (self, table_gva, &table_gpa))
    return FALSE;
  self->paging = (table_gpa & KP_PTE_ADDRESS_MASK) | (own_paging & KP_PAGING_LEVELS_MASK);
  self->tables = self;
  is_read = kp_memory_read (self, gva, buffer, size);
  self->paging = own_paging;
  self->tables = own_tables;
  return is_read;
}

guint64
kp_memory_read_number (KpMemory *self, guint64 gva, gsize size)
{
  guint64 number = 0;

  return size <= sizeof number && kp_memory_read (self, gva, &number, size) ? number : 0;
}

guint64
kp_memory_poll_word (KpMemory *self, guint64 gva)
{
  guint64 gpa, word = 0;

  if (kp_memory_translate (self, gva, &gpa))
    kp_memory_fetch (self, gpa, &word, sizeof word);
  return word;
}

GBytes *
kp_memory_read_bytes (KpMemory *self, guint64 gva, guint64 size, gsize max_size)
{
  g_autofree guint8 *bytes = NULL;

  if (size > max_size)
    return NULL;
  bytes = g_malloc (size);
  if (!kp_memory_read (self, gva, bytes, size))
    return NULL;
  return g_bytes_new_take (g_steal_pointer (&bytes), size);
}

char *
kp_memory_read_string (KpMemory *self, guint64 gva, gsize max_length)
{
  g_autofree char *text = g_malloc0 (max_length + 1);

  /* The page after the text's end need not be mapped. */
  for (gsize done = 0, part; done < max_length && strlen (text) == done; done += part) {
    part = MIN (max_length - done, KP_PAGE_SIZE - (gva + done) % KP_PAGE_SIZE);
    if (!kp_memory_read (self, gva + done, text + done, part))
      return NULL;
  }
  return g_steal_pointer (&text);
}
