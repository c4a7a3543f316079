/* A local ELF file as the reader sees a guest's: a page at a time, and with some pages missing. */
#pragma once

#include "kvm/reader/program/binary.h"

typedef struct _PagedFile PagedFile;

/* These parts read as zeros, so that their neighbours on the same pages stay. */
typedef enum {
  WITHHOLD_NOTHING = 0,
  WITHHOLD_UNWIND_TABLES = 1 << 0, /* .eh_frame_hdr and .eh_frame */
  WITHHOLD_SYMTAB = 1 << 1,
  WITHHOLD_SECTION_HEADERS = 1 << 2,
} Withheld;

PagedFile *paged_file_new (const char *path, Withheld withheld);
void paged_file_free (PagedFile *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (PagedFile, paged_file_free)

/* Returns: (transfer none): the file with nothing withheld. */
KpElfFile *paged_file_get_whole (const PagedFile *self);

/* Returns: (transfer none): the bytes that its pages are served from, for a test to damage. */
guint8 *paged_file_get_bytes (PagedFile *self);

guint64 paged_file_get_n_pages (const PagedFile *self);

/* Every page is resident at first. */
void paged_file_set_resident (PagedFile *self, guint64 index, gboolean is_resident);

/* Returns: how many different pages have been asked for. */
guint paged_file_count_fetched (const PagedFile *self);

/* Returns: how often that page has been asked for. */
guint paged_file_count_fetches (const PagedFile *self, guint64 index);

/* Returns: (transfer full): a binary that @self must outlive. */
KpBinary *paged_file_open (PagedFile *self);
