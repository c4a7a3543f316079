#include "src/base/encode.h"

#include <string.h>

#define MAX_VARINT_SIZE 10

void
kp_encode_u32 (GByteArray *out, guint32 value)
{
  value = GUINT32_TO_LE (value);
  g_byte_array_append (out, (const guint8 *) &value, sizeof value);
}

void
kp_encode_u64 (GByteArray *out, guint64 value)
{
  value = GUINT64_TO_LE (value);
  g_byte_array_append (out, (const guint8 *) &value, sizeof value);
}

void
kp_encode_varints (GByteArray *out, const guint64 *values, gsize n_values)
{
  const guint start = out->len;
  guint8 *next = g_byte_array_set_size (out, start + n_values * MAX_VARINT_SIZE)->data + start;

  for (gsize i = 0; i < n_values; i++) {
    guint64 value = values[i];

    for (; value >= 0x80; value >>= 7)
      *next++ = (guint8) (value | 0x80);
    *next++ = (guint8) value;
  }
  g_byte_array_set_size (out, next - out->data);
}

void
kp_encode_varint (GByteArray *out, guint64 value)
{
  kp_encode_varints (out, &value, 1);
}

void
kp_encode_string (GByteArray *out, const char *text)
{
  if (text == NULL)
    text = "";
  g_byte_array_append (out, (const guint8 *) text, strlen (text) + 1);
}
