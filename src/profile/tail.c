#include "src/profile/tail.h"

#include <string.h>

#include "src/profile/format.h"

/* A chunk needs the earlier ones of its run. */
#define KEPT_NS (KP_TAIL_NS + KP_FORMAT_RUN_NS)
#define HEADER_SIZE (strlen (KP_FORMAT_MAGIC) + sizeof (guint32))

typedef struct {
  GBytes *chunks;
  guint64 time_ns;
} Piece;

struct _KpTail {
  GBytes *header;
  GArray *pieces;
};

static void
piece_clear (gpointer piece)
{
  g_bytes_unref (((Piece *) piece)->chunks);
}

KpTail *
kp_tail_new (void)
{
  KpTail *self = g_new0 (KpTail, 1);

  self->pieces = g_array_new (FALSE, FALSE, sizeof (Piece));
  g_array_set_clear_func (self->pieces, piece_clear);
  return self;
}

void
kp_tail_free (KpTail *self)
{
  if (self == NULL)
    return;
  g_bytes_unref (self->header);
  g_array_unref (self->pieces);
  g_free (self);
}

void
kp_tail_append (KpTail *self, GBytes *piece, guint64 time_ns)
{
  const gsize start = self->header == NULL ? HEADER_SIZE : 0;
  const Piece kept = { g_bytes_new_from_bytes (piece, start, g_bytes_get_size (piece) - start),
                       time_ns };

  if (self->header == NULL)
    self->header = g_bytes_new_from_bytes (piece, 0, HEADER_SIZE);
  g_array_append_val (self->pieces, kept);
  while (g_array_index (self->pieces, Piece, 0).time_ns + KEPT_NS < time_ns)
    g_array_remove_index (self->pieces, 0);
}

static void
append_bytes (GByteArray *file, GBytes *bytes)
{
  g_byte_array_append (file, g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
}

GBytes *
kp_tail_join (const KpTail *self)
{
  GByteArray *file;

  if (self->header == NULL)
    return NULL;
  file = g_byte_array_new ();
  append_bytes (file, self->header);
  for (guint i = 0; i < self->pieces->len; i++)
    append_bytes (file, g_array_index (self->pieces, Piece, i).chunks);
  return g_byte_array_free_to_bytes (file);
}
