#include "src/report/layout.h"

#include <string.h>

#include "src/base/compare.h"
#include "src/base/text.h"

#define PARAGRAPH_INDENT 2
#define LEAST_CELL_WIDTH 8

void
kp_layout_cell (GString *out, const char *raw, guint width)
{
  g_autofree char *text = kp_text_escape (raw, NULL);
  const guint length = g_utf8_strlen (text, -1);

  if (length <= width) {
    g_string_append_printf (out, "%s%*s", text, (int) (width - length), "");
  } else {
    /* The end holds a layer's suffix, an offset or a thread's role, so the middle goes. */
    const char *remark = strstr (text, " (");
    const guint n_last =
        CLAMP (remark != NULL ? (guint) g_utf8_strlen (remark, -1) : 0, width / 3, width * 2 / 3);

    g_string_append_len (out, text, g_utf8_offset_to_pointer (text, width - n_last - 2) - text);
    g_string_append (out, "..");
    g_string_append (out, g_utf8_offset_to_pointer (text, length - n_last));
  }
}

static guint
find_column (const GString *out)
{
  const char *newline = memrchr (out->str, '\n', out->len);

  return g_utf8_strlen (newline != NULL ? newline + 1 : out->str, -1);
}

void
kp_layout_end_line (GString *out)
{
  while (out->len > 0 && out->str[out->len - 1] == ' ')
    g_string_truncate (out, out->len - 1);
  g_string_append_c (out, '\n');
}

void
kp_layout_last_cell (GString *out, const char *raw)
{
  kp_layout_cell (out, raw,
                  MAX (kp_excess (KP_SCREEN_COLUMNS, find_column (out)), LEAST_CELL_WIDTH));
  kp_layout_end_line (out);
}

static void
wrap (GString *out, const char *raw, guint indent)
{
  g_autofree char *text = kp_text_escape (raw, NULL);
  g_auto (GStrv) words = g_strsplit (text, " ", -1);
  glong column = find_column (out);

  for (char **word = words; *word != NULL; word++) {
    const glong length = g_utf8_strlen (*word, -1);

    if (word != words && column + 1 + length > KP_SCREEN_COLUMNS) {
      g_string_append_printf (out, "\n%*s", (int) indent, "");
      column = indent;
    } else if (word != words) {
      g_string_append_c (out, ' ');
      column++;
    }
    g_string_append (out, *word);
    column += length;
  }
  g_string_append_c (out, '\n');
}

void
kp_layout_paragraph (GString *out, const char *format, ...)
{
  g_autofree char *raw = NULL;
  va_list args;

  va_start (args, format);
  raw = g_strdup_vprintf (format, args);
  va_end (args);
  wrap (out, raw, PARAGRAPH_INDENT);
}

void
kp_layout_hanging (GString *out, const char *raw)
{
  wrap (out, raw, find_column (out));
}

void
kp_layout_left_out (GString *out, guint n_rows, guint n_shown, const char *noun)
{
  if (n_rows > n_shown)
    kp_layout_paragraph (out, "  And %s more %s%s; see 'kvmprof report --format full'.",
                         kp_figure_count (n_rows - n_shown).text, noun,
                         n_rows - n_shown > 1 ? "s" : "");
}

guint
kp_layout_count_lines (const GString *text)
{
  guint n_lines = 0;

  for (const char *line = text->str, *end; (end = strchr (line, '\n')) != NULL; line = end + 1)
    n_lines += 1 + kp_excess (g_utf8_strlen (line, end - line), 1) / KP_SCREEN_COLUMNS;
  return n_lines;
}
