#include "src/base/text.h"

#include <string.h>

static gboolean
is_harmless (gunichar character, const char *reserved)
{
  if (!g_unichar_validate (character))
    return FALSE;
  if (character < 0x80 && reserved != NULL && strchr (reserved, (int) character) != NULL)
    return FALSE;

  switch (g_unichar_type (character)) {
  case G_UNICODE_CONTROL:
  case G_UNICODE_FORMAT:
  case G_UNICODE_LINE_SEPARATOR:
  case G_UNICODE_PARAGRAPH_SEPARATOR:
    return FALSE;
  default:
    return TRUE;
  }
}

char *
kp_text_escape (const char *text, const char *reserved)
{
  GString *out = g_string_sized_new (strlen (text));

  while (*text != '\0') {
    const gunichar character = g_utf8_get_char_validated (text, -1);

    if (is_harmless (character, reserved)) {
      g_string_append_unichar (out, character);
      text = g_utf8_next_char (text);
    } else {
      g_string_append_printf (out, "\\x%02x", (guint8) *text++);
    }
  }
  return g_string_free (out, FALSE);
}

char *
kp_text_hex (const guint8 *bytes, gsize size)
{
  GString *out = g_string_sized_new (2 * size);

  for (gsize i = 0; i < size; i++)
    g_string_append_printf (out, "%02x", bytes[i]);
  return g_string_free (out, FALSE);
}
