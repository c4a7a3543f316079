#include "src/naming/binaries.h"

#include "src/naming/names.h"

/* A guest can make up files without end, and each may cost a search or a download. */
#define MAX_BINARIES 1024

struct _KpBinaries {
  KpSymbolOrigins *origins;
  const KpProfile *profile;
  gboolean is_archived;
  GHashTable *opened; /* A copy of a mapping's first frame to its KpBinaryFiles, or to NULL. */
};

static gboolean
mappings_equal (gconstpointer left, gconstpointer right)
{
  return kp_frames_share_file (left, right) &&
         g_strcmp0 (((const KpFrame *) left)->mapping.section,
                    ((const KpFrame *) right)->mapping.section) == 0;
}

KpBinaries *
kp_binaries_new (KpSymbolOrigins *origins, const KpProfile *profile, gboolean is_archived)
{
  KpBinaries *self = g_new (KpBinaries, 1);

  *self = (KpBinaries){ origins, profile, is_archived,
                        g_hash_table_new_full (kp_frame_hash_file, mappings_equal, g_free,
                                               (GDestroyNotify) kp_binary_files_free) };
  return self;
}

void
kp_binaries_free (KpBinaries *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->opened);
  g_free (self);
}

/* An archive's files are sought only on request, and a program with no build ID only in --symfs. */
static gboolean
may_seek (const KpBinaries *self, const KpFrame *frame)
{
  return !self->is_archived ||
         (self->origins->is_requested &&
          (frame->mapping.build_id != NULL || kp_layer_is_kernel (frame->layer) ||
           *kp_finder_get_root (self->origins->host_finder) != '\0'));
}

KpBinaryFiles *
kp_binaries_get (KpBinaries *self, const KpFrame *frame)
{
  gpointer binary = NULL;

  if (frame->mapping.path != NULL && may_seek (self, frame) &&
      !g_hash_table_lookup_extended (self->opened, frame, NULL, &binary) &&
      g_hash_table_size (self->opened) < MAX_BINARIES) {
    binary = kp_binary_files_open (self->origins, self->profile, frame);
    g_hash_table_insert (self->opened, g_memdup2 (frame, sizeof *frame), binary);
  }
  return binary;
}

void
kp_binaries_note_flaws (const KpBinaries *self, KpProfile *profile)
{
  const KpSourceFlaw *first = NULL;
  const char *first_path = NULL;
  g_autofree char *others = NULL;
  gpointer frame, binary;
  GHashTableIter iter;
  guint n_flawed = 0;

  g_hash_table_iter_init (&iter, self->opened);
  while (g_hash_table_iter_next (&iter, &frame, &binary)) {
    const KpSourceFlaw *flaw = binary != NULL ? kp_binary_files_get_flaw (binary) : NULL;
    const char *path = ((const KpFrame *) frame)->mapping.path;

    n_flawed += flaw != NULL;
    if (flaw != NULL && (first == NULL || strcmp (path, first_path) < 0)) {
      first = flaw;
      first_path = path;
    }
  }
  if (first == NULL)
    return;
  others = n_flawed > 1 ? g_strdup_printf (" (%u files lack some)", n_flawed) : g_strdup ("");
  kp_profile_set_gap_printf (profile, KP_GAP_DEBUG_INFO, first->remedy,
                             "Source lines or inlined calls are missing for %s: %s%s", first_path,
                             first->cause, others);
}
