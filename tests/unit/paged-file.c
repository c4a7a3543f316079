#include "tests/unit/paged-file.h"

#include "kvm/wire/abi.h"

typedef struct {
  gboolean is_missing;
  guint n_fetches;
} PageState;

struct _PagedFile {
  KpElfFile *whole;
  guint8 *bytes; /* In whole pages. */
  gsize size;
  PageState *pages;
};

static void
erase_section (PagedFile *self, const char *name)
{
  GElf_Shdr header;

  if (kp_elf_file_find_section (self->whole, name, &header))
    memset (self->bytes + header.sh_offset, 0, header.sh_size);
}

PagedFile *
paged_file_new (const char *path, Withheld withheld)
{
  PagedFile *self = g_new0 (PagedFile, 1);
  const GElf_Ehdr *header;
  KpCursor contents;

  self->whole = kp_elf_file_new_for_path (path);
  g_assert_nonnull (self->whole);
  header = kp_elf_file_get_header (self->whole);
  contents = kp_cursor_for_bytes (kp_elf_file_get_binary (self->whole));
  self->size = contents.size;
  self->pages = g_new0 (PageState, paged_file_get_n_pages (self));
  self->bytes = g_malloc0_n (paged_file_get_n_pages (self), KP_PAGE_SIZE);
  memcpy (self->bytes, contents.data, contents.size);

  if (withheld & WITHHOLD_UNWIND_TABLES) {
    erase_section (self, ".eh_frame_hdr");
    erase_section (self, ".eh_frame");
  }
  if (withheld & WITHHOLD_SYMTAB)
    erase_section (self, ".symtab");
  if (withheld & WITHHOLD_SECTION_HEADERS)
    memset (self->bytes + header->e_shoff, 0, header->e_shnum * sizeof (GElf_Shdr));
  return self;
}

void
paged_file_free (PagedFile *self)
{
  if (self == NULL)
    return;
  kp_elf_file_unref (self->whole);
  g_free (self->bytes);
  g_free (self->pages);
  g_free (self);
}

KpElfFile *
paged_file_get_whole (const PagedFile *self)
{
  return self->whole;
}

guint8 *
paged_file_get_bytes (PagedFile *self)
{
  return self->bytes;
}

guint64
paged_file_get_n_pages (const PagedFile *self)
{
  return (self->size + KP_PAGE_SIZE - 1) / KP_PAGE_SIZE;
}

void
paged_file_set_resident (PagedFile *self, guint64 index, gboolean is_resident)
{
  g_assert_cmpuint (index, <, paged_file_get_n_pages (self));
  self->pages[index].is_missing = !is_resident;
}

guint
paged_file_count_fetched (const PagedFile *self)
{
  guint count = 0;

  for (guint64 i = 0; i < paged_file_get_n_pages (self); i++)
    count += self->pages[i].n_fetches > 0;
  return count;
}

guint
paged_file_count_fetches (const PagedFile *self, guint64 index)
{
  return self->pages[index].n_fetches;
}

static const guint8 *
get_page (gpointer data, guint64 index)
{
  PagedFile *self = data;

  g_assert_cmpuint (index, <, paged_file_get_n_pages (self));
  self->pages[index].n_fetches++;
  return self->pages[index].is_missing ? NULL : self->bytes + index * KP_PAGE_SIZE;
}

KpBinary *
paged_file_open (PagedFile *self)
{
  return kp_binary_new (get_page, self, self->size);
}
