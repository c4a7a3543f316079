#include "host/cli/terminal.h"

#include <stdio.h>
#include <unistd.h>

#include "src/base/figure.h"
#include "src/base/text.h"

#define BAR_WIDTH 40

void
kp_terminal_say (const char *format, ...)
{
  g_autofree char *raw = NULL;
  g_autofree char *line = NULL;
  va_list args;

  va_start (args, format);
  raw = g_strdup_vprintf (format, args);
  va_end (args);
  line = kp_text_escape (raw, NULL);
  fprintf (stderr, "kvmprof: %s\n", line);
}

void
kp_terminal_show_progress (guint64 elapsed_ns, guint64 duration_ns)
{
  g_autofree char *bar = NULL;

  if (!isatty (STDERR_FILENO))
    return;
  if (duration_ns == 0) {
    fprintf (stderr, "\r%.1f s", (double) elapsed_ns / 1e9);
    return;
  }
  bar = g_strnfill (MIN (elapsed_ns, duration_ns) * BAR_WIDTH / duration_ns, '#');
  fprintf (stderr, "\r[%-*s] %.1f s", BAR_WIDTH, bar, (double) elapsed_ns / 1e9);
}

void
kp_terminal_clear_progress (void)
{
  if (isatty (STDERR_FILENO))
    fputs ("\r\033[K", stderr);
}

void
kp_terminal_show_download (const char *name, guint64 done, guint64 total)
{
  g_autofree char *text = name != NULL ? kp_text_escape (name, NULL) : NULL;

  kp_terminal_clear_progress ();
  if (text != NULL && isatty (STDERR_FILENO))
    fprintf (stderr, "Downloading for %.40s: %s of %s", text, kp_figure_bytes (done).text,
             kp_figure_bytes (total).text);
}
