#include "src/profile/frame.h"

#include <string.h>

#include "src/base/encode.h"
#include "src/base/hash.h"
#include "src/base/text.h"

guint
kp_frame_hash (gconstpointer key)
{
  const KpFrame *frame = key;
  const char *const texts[] = { frame->name, frame->mapping.path, frame->mapping.build_id,
                                frame->mapping.section };
  guint hash =
      kp_hash_u64 (frame->offset) + 31 * kp_hash_u64 (frame->function_offset) + frame->mapping.boot;

  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    hash = 31 * hash + (texts[i] != NULL ? g_str_hash (texts[i]) : 0);
  return hash;
}

/* Most frames lack some of their texts, and this is called for every frame of every sample. */
static inline gboolean
is_same_text (const char *one, const char *other)
{
  return one == other || (one != NULL && other != NULL && strcmp (one, other) == 0);
}

gboolean
kp_frames_equal (gconstpointer left, gconstpointer right)
{
  const KpFrame *a = left;
  const KpFrame *b = right;

  return a->offset == b->offset && a->function_offset == b->function_offset && a->kind == b->kind &&
         a->layer == b->layer && a->mapping.boot == b->mapping.boot &&
         a->source.inline_depth == b->source.inline_depth && is_same_text (a->name, b->name) &&
         is_same_text (a->mapping.path, b->mapping.path) &&
         is_same_text (a->mapping.build_id, b->mapping.build_id) &&
         is_same_text (a->mapping.section, b->mapping.section);
}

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
         g_strcmp0 (a->mapping.build_id, b->mapping.build_id) == 0 &&
         kp_frame_is_jit (a) == kp_frame_is_jit (b);
}

guint
kp_frame_hash_function (gconstpointer frame)
{
  const KpFrame *self = frame;

  return kp_frame_hash (
      &(KpFrame){ .name = self->name,
                  .mapping = { self->mapping.path, self->mapping.build_id, self->mapping.section },
                  .function_offset = self->function_offset });
}

gboolean
kp_frames_share_function (gconstpointer frame, gconstpointer other)
{
  const KpFrame *a = frame, *b = other;

  return a->function_offset == b->function_offset && kp_frames_share_file (a, b) &&
         g_strcmp0 (a->name, b->name) == 0 &&
         g_strcmp0 (a->mapping.section, b->mapping.section) == 0;
}

void
kp_frame_keep_strings (KpFrame *self, GStringChunk *strings)
{
  const char **texts[] = { &self->name, &self->mapping.path, &self->mapping.build_id,
                           &self->mapping.section, &self->source.path };

  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    *texts[i] = kp_text_keep (strings, *texts[i]);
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

void
kp_frame_encode (const KpFrame *self, GByteArray *out)
{
  const guint64 numbers[] = { self->kind, self->layer, self->mapping.boot, self->offset,
                              self->function_offset };

  kp_encode_varints (out, numbers, G_N_ELEMENTS (numbers));
  kp_encode_string (out, self->mapping.path);
  kp_encode_string (out, self->mapping.build_id);
  kp_encode_string (out, self->mapping.section);
  kp_encode_string (out, self->name);
}

gboolean
kp_frame_decode (KpFrame *self, KpCursor *bytes, GError **error)
{
  KpFrame frame = { 0 };
  guint64 kind, layer, boot;
  guint64 *const numbers[] = { &kind, &layer, &boot, &frame.offset, &frame.function_offset };
  const char **const texts[] = { &frame.mapping.path, &frame.mapping.build_id,
                                 &frame.mapping.section, &frame.name };

  for (gsize i = 0; i < G_N_ELEMENTS (numbers); i++)
    if (!kp_cursor_read_varint (bytes, numbers[i], error))
      return FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++) {
    if (!kp_cursor_read_string (bytes, texts[i], error))
      return FALSE;
    if (**texts[i] == '\0')
      *texts[i] = NULL;
  }
  if (kind >= KP_N_FRAME_KINDS || layer >= KP_N_LAYERS || boot >= G_MAXUINT32) {
    kp_cursor_fail (bytes, error, "a frame is of no known kind");
    return FALSE;
  }
  frame.kind = (KpFrameKind) kind;
  frame.layer = (KpLayer) layer;
  frame.mapping.boot = boot;
  *self = frame;
  return TRUE;
}
