#include "src/report/layout.h"

#include "src/base/text.h"

void
kp_layout_cell (GString *out, const char *raw, guint width)
{
  g_autofree char *text = kp_text_escape (raw, NULL);
  const guint length = g_utf8_strlen (text, -1);

  if (length <= width) {
    g_string_append_printf (out, "%s%*s", text, (int) (width - length), "");
  } else {
    /* The end holds the layer's suffix and the offset, so the middle goes. */
    const guint n_last = width / 3;

    g_string_append_len (out, text, g_utf8_offset_to_pointer (text, width - n_last - 2) - text);
    g_string_append (out, "..");
    g_string_append (out, g_utf8_offset_to_pointer (text, length - n_last));
  }
}

void
kp_layout_paragraph (GString *out, const char *format, ...)
{
  g_autofree char *raw = NULL;
  g_autofree char *text = NULL;
  g_auto (GStrv) words = NULL;
  glong column = 0;
  va_list args;

  va_start (args, format);
  raw = g_strdup_vprintf (format, args);
  va_end (args);
  text = kp_text_escape (raw, NULL);
  words = g_strsplit (text, " ", -1);

  for (char **word = words; *word != NULL; word++) {
    const glong length = g_utf8_strlen (*word, -1);

    if (word != words && column + 1 + length > KP_SCREEN_COLUMNS) {
      g_string_append (out, "\n  ");
      column = 2;
    } else if (word != words) {
      g_string_append_c (out, ' ');
      column++;
    }
    g_string_append (out, *word);
    column += length;
  }
  g_string_append_c (out, '\n');
}

guint
kp_layout_count_lines (const GString *text)
{
  guint n_lines = 0;

  for (gsize i = 0; i < text->len; i++)
    n_lines += text->str[i] == '\n';
  return n_lines;
}
