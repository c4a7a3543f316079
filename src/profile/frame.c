#include "src/profile/frame.h"

void
kp_frame_keep_strings (KpFrame *self, GStringChunk *strings)
{
  const char **texts[] = { &self->name, &self->mapping.path, &self->mapping.build_id,
                           &self->mapping.section };

  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    if (*texts[i] != NULL)
      *texts[i] = g_string_chunk_insert_const (strings, *texts[i]);
}
