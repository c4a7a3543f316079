#include "src/report/report.h"

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/reading.h"

gboolean
kp_command_report (char **argv, GError **error)
{
  g_autofree char *formats = kp_report_list_formats (" or ");
  const KpReadingSyntax syntax = { 1, "FILE", "Shows a saved profile, or a perf.data.", formats };
  g_auto (KpReading) reading = { 0 };
  g_autoptr (GString) text = g_string_new (NULL);
  const KpReportFormat *format;

  if (!kp_reading_parse (&reading, argv, &syntax, error))
    return FALSE;
  format = kp_report_find_format (reading.format != NULL ? reading.format : "text", error);
  if (format == NULL ||
      (!format->is_readable && !kp_reading_check_not_terminal (&reading, error)) ||
      !kp_reading_load (&reading, format->detail, error))
    return FALSE;
  if (format->write != kp_report_text)
    kp_reading_warn_of_gaps (&reading);
  format->write (reading.selections[0], reading.view, text);
  return kp_output_write (reading.output_path, format->kind, text, error);
}
