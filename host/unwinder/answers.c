#include "host/unwinder/answers.h"

#include "host/unwinder/wire.h"
#include "src/base/encode.h"
#include "src/base/hash.h"
#include "src/symbols/build-id.h"
#include "src/unwind/user-unwinder.h"

/* A numbering that has passed either of these may not be used for another stack. */
#define MAX_FRAMES 32768
#define MAX_SIZE (4 << 20)

struct _KpAnswerEncoder {
  GHashTable *numbers; /* By KpFrame. */
  gsize size;
};

struct _KpAnswerDecoder {
  GArray *frames;
  GStringChunk *strings;
  gsize size;
};

static gboolean
is_full (guint n_frames, gsize size)
{
  return n_frames > MAX_FRAMES || size > MAX_SIZE;
}

static guint
hash_frame (gconstpointer key)
{
  const KpFrame *frame = key;

  return kp_hash_u64 (frame->offset + GPOINTER_TO_SIZE (frame->mapping.path));
}

static gboolean
frames_equal (gconstpointer one, gconstpointer other)
{
  const KpFrame *a = one, *b = other;

  return a->offset == b->offset && a->function_offset == b->function_offset && a->kind == b->kind &&
         a->name == b->name && a->mapping.path == b->mapping.path &&
         a->mapping.build_id == b->mapping.build_id && a->mapping.section == b->mapping.section;
}

KpAnswerEncoder *
kp_answer_encoder_new (void)
{
  KpAnswerEncoder *self = g_new0 (KpAnswerEncoder, 1);

  self->numbers = g_hash_table_new_full (hash_frame, frames_equal, g_free, NULL);
  return self;
}

void
kp_answer_encoder_free (KpAnswerEncoder *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->numbers);
  g_free (self);
}

/* An odd file must not make an honest unwinder look hostile. */
static void
encode_new_frame (KpAnswerEncoder *self, KpFrame frame, GByteArray *out)
{
  g_autofree char *name = g_strndup (frame.name, KP_UNWINDER_MAX_TEXT);
  const guint start = out->len;

  frame.name = name;
  if (!kp_build_id_is_valid (frame.mapping.build_id))
    frame.mapping.build_id = NULL;
  kp_frame_encode (&frame, out);
  self->size += out->len - start;
}

void
kp_answer_encode (KpAnswerEncoder *self, const GArray *frames, guint64 top, GByteArray *out)
{
  if (is_full (g_hash_table_size (self->numbers), self->size)) {
    g_hash_table_remove_all (self->numbers);
    self->size = 0;
  }
  kp_encode_varint (out, self->size == 0);
  kp_encode_u64 (out, top);
  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);
    gpointer number;

    if (g_hash_table_lookup_extended (self->numbers, frame, NULL, &number)) {
      kp_encode_varint (out, GPOINTER_TO_UINT (number));
      continue;
    }
    number = GUINT_TO_POINTER (g_hash_table_size (self->numbers));
    g_hash_table_insert (self->numbers, g_memdup2 (frame, sizeof *frame), number);
    kp_encode_varint (out, GPOINTER_TO_UINT (number));
    encode_new_frame (self, *frame, out);
  }
}

KpAnswerDecoder *
kp_answer_decoder_new (void)
{
  KpAnswerDecoder *self = g_new (KpAnswerDecoder, 1);

  *self =
      (KpAnswerDecoder){ g_array_new (FALSE, FALSE, sizeof (KpFrame)), g_string_chunk_new (4096) };
  return self;
}

void
kp_answer_decoder_free (KpAnswerDecoder *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->frames);
  g_string_chunk_free (self->strings);
  g_free (self);
}

static gboolean
is_short (const char *text)
{
  return text == NULL || strlen (text) <= KP_UNWINDER_MAX_TEXT;
}

static gboolean
is_allowed (const KpFrame *frame)
{
  const KpMapping *mapping = &frame->mapping;

  if (frame->layer != KP_LAYER_HOST_USER || mapping->boot != 0 || !is_short (frame->name) ||
      !is_short (mapping->path) ||
      (mapping->build_id != NULL && !kp_build_id_is_valid (mapping->build_id)) ||
      (mapping->section != NULL && !g_str_equal (mapping->section, KP_SECTION_UNREAD_FILE)))
    return FALSE;
  if (frame->kind == KP_FRAME_CUT)
    return frame->name != NULL && kp_stack_end_explain (frame->name) != NULL;
  return frame->kind == KP_FRAME_CODE || frame->kind == KP_FRAME_COROUTINE;
}

static gboolean
decode_new_frame (KpAnswerDecoder *self, KpCursor *bytes, GError **error)
{
  const gsize start = bytes->offset;
  KpFrame frame;

  if (!kp_frame_decode (&frame, bytes, error))
    return FALSE;
  if (!is_allowed (&frame))
    return kp_cursor_fail (bytes, error, "a frame is not one of a host's program");
  kp_frame_keep_strings (&frame, self->strings);
  g_array_append_val (self->frames, frame);
  self->size += bytes->offset - start;
  return TRUE;
}

gboolean
kp_answer_decode (KpAnswerDecoder *self, KpCursor bytes, GArray *frames, guint64 *top,
                  GError **error)
{
  guint64 starts_again, number;

  if (!kp_cursor_read_varint (&bytes, &starts_again, error) ||
      !kp_cursor_read_u64 (&bytes, top, error))
    return FALSE;
  if (starts_again) {
    g_array_set_size (self->frames, 0);
    g_string_chunk_free (self->strings);
    self->strings = g_string_chunk_new (4096);
    self->size = 0;
  }
  if (is_full (self->frames->len, self->size))
    return kp_fail (error, KP_ERROR_LIMIT, "too many frames have numbers");

  g_array_set_size (frames, 0);
  while (kp_cursor_remaining (&bytes) > 0) {
    if (!kp_cursor_read_varint (&bytes, &number, error))
      return FALSE;
    /* The deepest stack has a cut marker too. */
    if (frames->len > KP_USER_MAX_FRAMES || number > self->frames->len)
      return kp_cursor_fail (&bytes, error, "a stack is too deep, or has an unknown frame");
    if (number == self->frames->len && !decode_new_frame (self, &bytes, error))
      return FALSE;
    g_array_append_val (frames, g_array_index (self->frames, KpFrame, number));
  }
  return TRUE;
}
