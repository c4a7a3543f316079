#include "src/report/report.h"

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/reading.h"

gboolean
kp_command_report (char **argv, GError **error)
{
  static const KpReadingSyntax syntax = { 1, "FILE", "Shows a saved profile, or a perf.data.",
                                          "text, json or folded" };
  g_auto (KpReading) reading = { 0 };
  g_autoptr (GString) text = g_string_new (NULL);
  KpReportFunc write_report;

  if (!kp_reading_parse (&reading, argv, &syntax, error))
    return FALSE;
  write_report = kp_report_find_format (reading.format != NULL ? reading.format : "text", error);
  if (write_report == NULL || !kp_reading_load (&reading, error))
    return FALSE;
  if (write_report != kp_report_text)
    kp_reading_warn_of_gaps (&reading);
  write_report (reading.selections[0], reading.view, text);
  return kp_output_write (reading.output_path, text, error);
}
