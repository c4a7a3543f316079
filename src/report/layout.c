#include "src/report/layout.h"

#include <string.h>

#include "src/base/text.h"

KpFigure
kp_figure_count (guint64 count)
{
  KpFigure figure = { "" };
  char digits[24];
  const int n_digits = g_snprintf (digits, sizeof digits, "%" G_GUINT64_FORMAT, count);
  char *end = figure.text;

  for (int i = 0; i < n_digits; i++) {
    if (i > 0 && (n_digits - i) % 3 == 0)
      *end++ = ',';
    *end++ = digits[i];
  }
  return figure;
}

static KpFigure
figure_in_units (guint64 amount, double step, const char *const units[4])
{
  double value = (double) amount;
  KpFigure figure;
  guint unit = 0;

  for (; unit < 3 && value >= 999.5; unit++)
    value /= step;
  g_snprintf (figure.text, sizeof figure.text, "%.*f %s", unit == 0 || value >= 99.95 ? 0 : 1,
              value, units[unit]);
  return figure;
}

KpFigure
kp_figure_time (guint64 ns)
{
  return figure_in_units (ns, 1000, (const char *const[]){ "ns", "us", "ms", "s" });
}

KpFigure
kp_figure_bytes (guint64 bytes)
{
  return figure_in_units (bytes, 1024, (const char *const[]){ "B", "KiB", "MiB", "GiB" });
}

KpFigure
kp_figure_share (guint64 part, guint64 whole)
{
  KpFigure figure = { "0%" };
  double percent;

  if (whole == 0)
    return (KpFigure){ "-" };
  if (part == whole)
    return (KpFigure){ "100%" };

  percent = 100.0 * (double) part / (double) whole;
  if (part > 0 && percent < 0.05)
    return (KpFigure){ "<0.1%" };
  if (part > 0)
    g_snprintf (figure.text, sizeof figure.text, "%.1f%%",
                part < whole ? MIN (percent, 99.9) : percent);
  return figure;
}

void
kp_layout_cell (GString *out, const char *text, guint width)
{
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
