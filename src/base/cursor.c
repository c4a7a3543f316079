#include "src/base/cursor.h"

#include <string.h>

gboolean
kp_cursor_fail (const KpCursor *self, GError **error, const char *format, ...)
{
  g_autofree char *what = NULL;
  va_list args;

  if (error == NULL)
    return FALSE;
  va_start (args, format);
  what = g_strdup_vprintf (format, args);
  va_end (args);
  return kp_fail (error, KP_ERROR_MALFORMED, "%s, at byte %zu", what, self->offset);
}

void
kp_cursor_fail_short (const KpCursor *self, guint64 size, GError **error)
{
  kp_cursor_fail (self, error, "%" G_GUINT64_FORMAT " bytes are needed but %zu remain", size,
                  kp_cursor_remaining (self));
}

gboolean
kp_cursor_read_varint (KpCursor *self, guint64 *value, GError **error)
{
  guint64 result = 0;
  gsize offset = self->offset;

  for (guint shift = 0; shift < 64 && offset < self->size; shift += 7) {
    const guint8 byte = self->data[offset++];

    result |= (guint64) (byte & 0x7f) << shift;
    if (byte < 0x80) {
      self->offset = offset;
      *value = result;
      return TRUE;
    }
  }
  kp_cursor_fail (self, error, "a number has no end");
  return FALSE;
}

gboolean
kp_cursor_read_string (KpCursor *self, const char **text, GError **error)
{
  const gsize remaining = kp_cursor_remaining (self);
  const char *start = remaining > 0 ? (const char *) self->data + self->offset : "";
  const gsize length = strnlen (start, remaining);

  if (length == remaining) {
    kp_cursor_fail (self, error, "a string has no end");
    return FALSE;
  }
  self->offset += length + 1;
  *text = start;
  return TRUE;
}

gboolean
kp_cursor_starts_with (const KpCursor *self, const void *bytes, gsize size)
{
  return kp_cursor_remaining (self) >= size && memcmp (self->data + self->offset, bytes, size) == 0;
}
