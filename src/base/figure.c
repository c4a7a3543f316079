#include "src/base/figure.h"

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

KpFigure
kp_figure_cpus (guint64 ns_per_s)
{
  KpFigure figure;

  g_ascii_formatd (figure.text, sizeof figure.text, "%.3g", (double) ns_per_s / 1e9);
  return figure;
}
