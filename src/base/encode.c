#include "src/base/encode.h"

#include <string.h>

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
kp_encode_varint (GByteArray *out, guint64 value)
{
  guint8 bytes[10];
  guint n_bytes = 0;

  for (; value >= 0x80; value >>= 7)
    bytes[n_bytes++] = value | 0x80;
  bytes[n_bytes++] = value;
  g_byte_array_append (out, bytes, n_bytes);
}

void
kp_encode_string (GByteArray *out, const char *text)
{
  if (text == NULL)
    text = "";
  g_byte_array_append (out, (const guint8 *) text, strlen (text) + 1);
}
