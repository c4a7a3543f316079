/* The bounds-checked reader for all bytes from a file, a guest or the kernel.
 * Integers are little-endian. A failed read moves nothing, and its error gives the offset. */
#pragma once

#include <string.h>

#include "src/base/error.h"

typedef struct {
  const guint8 *data; /* Borrowed. */
  gsize size;
  gsize offset;
} KpCursor;

static inline KpCursor
kp_cursor (const void *data, gsize size)
{
  return (KpCursor){ .data = data, .size = size };
}

static inline KpCursor
kp_cursor_for_bytes (GBytes *bytes)
{
  return kp_cursor (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
}

static inline gsize
kp_cursor_remaining (const KpCursor *self)
{
  return self->size - self->offset;
}

gboolean kp_cursor_starts_with (const KpCursor *self, const void *bytes, gsize size);

/* Sets KP_ERROR_MALFORMED, adding the offset. Returns: FALSE. */
gboolean kp_cursor_fail (const KpCursor *self, GError **error, const char *format, ...)
    G_GNUC_PRINTF (3, 4);

/* Like kp_cursor_fail(), for a read of @size bytes. */
void kp_cursor_fail_short (const KpCursor *self, guint64 size, GError **error);

/* These are inline because unwinders and parsers spend their time in them. */

static inline gboolean
kp_cursor_seek (KpCursor *self, guint64 offset, GError **error)
{
  if (G_UNLIKELY (offset > self->size)) {
    kp_cursor_fail (self, error, "offset %" G_GUINT64_FORMAT " lies past the end", offset);
    return FALSE;
  }
  self->offset = offset;
  return TRUE;
}

static inline gboolean
kp_cursor_skip (KpCursor *self, guint64 size, GError **error)
{
  if (G_UNLIKELY (size > kp_cursor_remaining (self))) {
    kp_cursor_fail_short (self, size, error);
    return FALSE;
  }
  self->offset += size;
  return TRUE;
}

/* Splits off the next @size bytes as a cursor of their own. */
static inline gboolean
kp_cursor_read_slice (KpCursor *self, guint64 size, KpCursor *slice, GError **error)
{
  const gsize start = self->offset;

  if (!kp_cursor_skip (self, size, error))
    return FALSE;
  *slice = kp_cursor (size > 0 ? self->data + start : self->data, size);
  return TRUE;
}

static inline gboolean
kp_cursor_read_copy (KpCursor *self, void *buffer, gsize size, GError **error)
{
  const gsize start = self->offset;

  if (!kp_cursor_skip (self, size, error))
    return FALSE;
  if (size > 0)
    memcpy (buffer, self->data + start, size);
  return TRUE;
}

G_STATIC_ASSERT (G_BYTE_ORDER == G_LITTLE_ENDIAN);

static inline gboolean
kp_cursor_read_u8 (KpCursor *self, guint8 *value, GError **error)
{
  return kp_cursor_read_copy (self, value, sizeof *value, error);
}

static inline gboolean
kp_cursor_read_u16 (KpCursor *self, guint16 *value, GError **error)
{
  return kp_cursor_read_copy (self, value, sizeof *value, error);
}

static inline gboolean
kp_cursor_read_u32 (KpCursor *self, guint32 *value, GError **error)
{
  return kp_cursor_read_copy (self, value, sizeof *value, error);
}

static inline gboolean
kp_cursor_read_u64 (KpCursor *self, guint64 *value, GError **error)
{
  return kp_cursor_read_copy (self, value, sizeof *value, error);
}

/* Unsigned LEB128. */
gboolean kp_cursor_read_varint (KpCursor *self, guint64 *value, GError **error);

/* @text: (transfer none): a NUL-terminated string inside the cursor's data. */
gboolean kp_cursor_read_string (KpCursor *self, const char **text, GError **error);
