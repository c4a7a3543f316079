#include "src/report/report.h"

#include "host/cli/commands.h"
#include "host/cli/reading.h"
#include "host/cli/terminal.h"
#include "src/analysis/unnamed.h"

/* The advice is that of the machine which made the archive, and may be to install something. */
static void
warn_of_unused_files (const KpReading *reading)
{
  g_autoptr (GArray) files = NULL;

  if (reading->archives[0] == NULL || reading->origins->is_requested)
    return;
  files = kp_unnamed_files (reading->selections[0], reading->view);
  if (files->len > 0)
    kp_terminal_say ("%s is an archive, so this machine's debug files are used only with --symfs /",
                     reading->paths[0]);
}

static gboolean
report (const KpReading *reading, gconstpointer data, GString *out, GError **error)
{
  const KpReportFormat *format = data;

  if (format->write != kp_report_text && format->write != kp_report_summary &&
      format->write != kp_report_full)
    kp_reading_warn_of_gaps (reading);
  else
    warn_of_unused_files (reading);
  format->write (reading->selections[0], reading->view, out);
  return TRUE;
}

gboolean
kp_command_report (char **argv, GError **error)
{
  g_autofree char *formats = kp_report_list_formats (" or ");
  const KpReadingSyntax syntax = { 1, "FILE", "Shows a saved profile, an archive or a perf.data.",
                                   formats };
  g_auto (KpReading) reading = { 0 };
  const KpReportFormat *format;

  if (!kp_reading_parse (&reading, argv, &syntax, error))
    return FALSE;
  format = kp_report_find_format (reading.format != NULL ? reading.format : "text", error);
  return format != NULL &&
         (format->is_readable || kp_reading_check_not_terminal (&reading, error)) &&
         kp_reading_run (&reading, format->detail, format->kind, report, format, error);
}
