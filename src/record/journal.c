#include "src/record/journal.h"

#include <zstd.h>

#include "src/base/cursor.h"
#include "src/base/decompress.h"
#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/profile/stack-table.h"

/* One zstd frame follows, so that each second can refer to the stacks of those before. */
#define MAGIC "KVMJRNL\n"
#define COMPRESSION_LEVEL 6
#define WINDOW_LOG 24

#define MAX_ROW_LENGTH 1024

enum {
  KIND,
  SUBJECT,
  FORM,
  TIME,
  TID,
  ID,
  AWAITS,
  ROW_LENGTH,
  N_FRAMES,
  N_FIELDS
};

struct _KpJournal {
  KpSink sink;
  ZSTD_CCtx *packer;
  GByteArray *inputs;
  GByteArray *packed;
};

KpJournal *
kp_journal_new (KpSink sink)
{
  KpJournal *self = g_new (KpJournal, 1);

  *self = (KpJournal){ sink, ZSTD_createCCtx (), g_byte_array_new (), g_byte_array_new () };
  ZSTD_CCtx_setParameter (self->packer, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
  ZSTD_CCtx_setParameter (self->packer, ZSTD_c_windowLog, WINDOW_LOG);
  g_byte_array_append (self->packed, (const guint8 *) MAGIC, strlen (MAGIC));
  return self;
}

void
kp_journal_free (KpJournal *self)
{
  if (self == NULL)
    return;

  g_byte_array_unref (self->packed);
  g_byte_array_unref (self->inputs);
  ZSTD_freeCCtx (self->packer);
  g_free (self);
}

static gboolean
flush (KpJournal *self, const KpInput *last, GError **error)
{
  ZSTD_inBuffer inputs = { self->inputs->data, self->inputs->len };
  g_autoptr (GBytes) piece = NULL;
  guint8 buffer[16384];
  gsize n_left;

  do {
    ZSTD_outBuffer packed = { buffer, sizeof buffer };

    n_left = ZSTD_compressStream2 (self->packer, &packed, &inputs,
                                   last->kind == KP_INPUT_END ? ZSTD_e_end : ZSTD_e_flush);
    g_assert (!ZSTD_isError (n_left));
    g_byte_array_append (self->packed, buffer, packed.pos);
  } while (n_left > 0);

  piece = g_bytes_new (self->packed->data, self->packed->len);
  g_byte_array_set_size (self->inputs, 0);
  g_byte_array_set_size (self->packed, 0);
  return self->sink.put (self->sink.data, piece, last->time_ns, error);
}

gboolean
kp_journal_add (KpJournal *self, const KpInput *input, GError **error)
{
  const guint64 fields[N_FIELDS] = {
    input->kind,     input->subject, input->form,   input->time_ns,
    input->tid,      input->id,      input->awaits, input->row_size / sizeof (guint64),
    input->n_frames,
  };

  kp_encode_varints (self->inputs, fields, N_FIELDS);
  for (guint i = 0; i < fields[ROW_LENGTH]; i++)
    kp_encode_varint (self->inputs, ((const guint64 *) input->row)[i]);
  for (guint i = 0; i < KP_INPUT_N_TEXTS; i++)
    kp_encode_string (self->inputs, input->texts[i]);
  for (guint i = 0; i < input->n_frames; i++)
    kp_frame_encode (&input->frames[i], self->inputs);
  return (input->kind != KP_INPUT_MARK && input->kind != KP_INPUT_END) ||
         flush (self, input, error);
}

gboolean
kp_journal_has_magic (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  return kp_cursor_starts_with (&bytes, MAGIC, strlen (MAGIC));
}

static gboolean
read_numbers (KpCursor *bytes, guint64 *numbers, guint64 n_numbers, GError **error)
{
  for (guint64 i = 0; i < n_numbers; i++)
    if (!kp_cursor_read_varint (bytes, &numbers[i], error))
      return FALSE;
  return TRUE;
}

static gboolean
replay_input (KpCursor *bytes, KpFrame *frames, KpFeed feed, GError **error)
{
  guint64 fields[N_FIELDS], row[MAX_ROW_LENGTH];
  KpInput input;

  if (!read_numbers (bytes, fields, N_FIELDS, error))
    return FALSE;
  if (fields[KIND] >= KP_N_INPUT_KINDS || fields[SUBJECT] >= KP_N_SUBJECTS ||
      fields[ROW_LENGTH] > MAX_ROW_LENGTH || fields[N_FRAMES] > KP_STACK_MAX_DEPTH)
    return kp_cursor_fail (bytes, error, "an input makes no sense");
  input = (KpInput){ (KpInputKind) fields[KIND],
                     (KpSubjectId) fields[SUBJECT],
                     fields[FORM],
                     fields[TIME],
                     fields[TID],
                     fields[ID],
                     fields[AWAITS],
                     .row = row,
                     fields[ROW_LENGTH] * sizeof *row,
                     frames,
                     fields[N_FRAMES] };

  if (!read_numbers (bytes, row, fields[ROW_LENGTH], error))
    return FALSE;
  for (guint i = 0; i < KP_INPUT_N_TEXTS; i++)
    if (!kp_cursor_read_string (bytes, &input.texts[i], error))
      return FALSE;
  for (guint i = 0; i < input.n_frames; i++)
    if (!kp_frame_decode (&frames[i], bytes, error))
      return FALSE;
  feed.take (feed.data, &input);
  return TRUE;
}

/* A recorder that was killed never ended its frame. */
static GBytes *
end_frame (GBytes *file)
{
  static const guint8 empty_last_block[] = { 1, 0, 0 };
  GByteArray *packed = g_bytes_unref_to_array (
      g_bytes_new_from_bytes (file, strlen (MAGIC), g_bytes_get_size (file) - strlen (MAGIC)));

  if (ZSTD_isError (ZSTD_findFrameCompressedSize (packed->data, packed->len)))
    g_byte_array_append (packed, empty_last_block, sizeof empty_last_block);
  return g_byte_array_free_to_bytes (packed);
}

gboolean
kp_journal_replay (GBytes *file, KpFeed feed, GError **error)
{
  g_autofree KpFrame *frames = g_new (KpFrame, KP_STACK_MAX_DEPTH);
  g_autoptr (GBytes) packed = NULL;
  g_autoptr (GBytes) inputs = NULL;
  KpCursor bytes;

  if (!kp_journal_has_magic (file))
    return kp_fail (error, KP_ERROR_MALFORMED, "it is not what 'kvmprof record --journal' writes");
  packed = end_frame (file);
  inputs = kp_decompress (packed, KP_FILE_MAX_SIZE, error);
  if (inputs == NULL)
    return FALSE;

  bytes = kp_cursor_for_bytes (inputs);
  while (kp_cursor_remaining (&bytes) > 0)
    if (!replay_input (&bytes, frames, feed, error))
      return FALSE;
  return TRUE;
}
