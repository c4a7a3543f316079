#include "tests/vm/grader/rewalk.h"

#include "tests/unit/paged-file.h"

typedef struct {
  PagedFile *file; /* Both are NULL if the root lacks it. */
  KpSites *sites;
} OpenFile;

struct _Rewalker {
  char *root;
  GHashTable *files; /* From a guest's path to its OpenFile. */
  Dump *dump;        /* The one being walked. */
  KpProgramStack stack;
};

static void
open_file_free (gpointer data)
{
  OpenFile *open = data;

  g_clear_pointer (&open->sites, kp_sites_free);
  g_clear_pointer (&open->file, paged_file_free);
  g_free (open);
}

Rewalker *
rewalker_new (const char *root)
{
  Rewalker *self = g_new0 (Rewalker, 1);

  self->root = g_strdup (root);
  self->files = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, open_file_free);
  return self;
}

void
rewalker_free (Rewalker *self)
{
  g_hash_table_unref (self->files);
  g_free (self->root);
  g_free (self);
}

/* Returns: (transfer none) (nullable) */
static KpSites *
get_sites (Rewalker *self, const char *guest_path)
{
  OpenFile *open = g_hash_table_lookup (self->files, guest_path);
  g_autofree char *path = NULL;

  if (open != NULL)
    return open->sites;
  open = g_new0 (OpenFile, 1);
  g_hash_table_insert (self->files, g_strdup (guest_path), open);
  path = g_build_filename (self->root, guest_path, NULL);
  if (g_file_test (path, G_FILE_TEST_IS_REGULAR)) {
    open->file = paged_file_new (path, WITHHOLD_UNWIND_TABLES);
    open->sites = kp_sites_new (paged_file_open (open->file), guest_path);
  }
  return open->sites;
}

static KpMapped
find_mapped (gpointer data, guint64 gva)
{
  Rewalker *self = data;

  for (guint i = 0; i < self->dump->pages->len; i++) {
    const DumpedPage *page = &g_array_index (self->dump->pages, DumpedPage, i);
    KpSites *sites;

    if (gva - page->gva >= DUMP_PAGE_SIZE)
      continue;
    if (page->kind != KP_MAPPED_FILE)
      return (KpMapped){ page->kind };
    sites = get_sites (self, page->path);
    return (KpMapped){ sites != NULL ? KP_MAPPED_FILE : KP_MAPPED_UNREADABLE, sites,
                       page->file_offset + gva - page->gva };
  }
  return (KpMapped){ KP_MAPPED_NO_CODE };
}

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  return dump_read_word (((Rewalker *) data)->dump, gva, word);
}

void
rewalker_walk (Rewalker *self, Dump *dump)
{
  self->dump = dump;
  kp_program_walk (&(KpProgramWalker){ find_mapped, read_word, self }, &dump->regs, &self->stack);
  dump->end = self->stack.end;
  g_array_set_size (dump->frames, 0);
  for (guint i = 0; i < self->stack.n_frames; i++)
    g_array_append_val (dump->frames, self->stack.frames[i].frame);
}
