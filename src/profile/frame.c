#include "src/profile/frame.h"

guint
kp_frame_hash_file (gconstpointer frame)
{
  const char *path = ((const KpFrame *) frame)->mapping.path;

  return path != NULL ? g_str_hash (path) : 0;
}

gboolean
kp_frames_share_file (gconstpointer frame, gconstpointer other)
{
  const KpFrame *a = frame, *b = other;

  return a->layer == b->layer && g_strcmp0 (a->mapping.path, b->mapping.path) == 0 &&
         g_strcmp0 (a->mapping.build_id, b->mapping.build_id) == 0;
}

void
kp_frame_keep_strings (KpFrame *self, GStringChunk *strings)
{
  const char **texts[] = { &self->name, &self->mapping.path, &self->mapping.build_id,
                           &self->mapping.section, &self->source.path };

  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    if (*texts[i] != NULL)
      *texts[i] = g_string_chunk_insert_const (strings, *texts[i]);
}

GArray *
kp_frames_copy (const KpFrame *frames, guint n_frames, GStringChunk *strings)
{
  GArray *copy =
      g_array_append_vals (g_array_new (FALSE, FALSE, sizeof (KpFrame)), frames, n_frames);

  for (guint i = 0; i < n_frames; i++)
    kp_frame_keep_strings (&g_array_index (copy, KpFrame, i), strings);
  return copy;
}
