#include "src/report/diff.h"

#include "host/cli/commands.h"
#include "host/cli/options.h"
#include "host/cli/output.h"
#include "host/cli/reading.h"

static gboolean
check_units (const KpReading *reading, GError **error)
{
  if (kp_profile_weighs_time (reading->profiles[0]) ==
      kp_profile_weighs_time (reading->profiles[1]))
    return TRUE;
  return kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "One profile measures time and the other counts events; record both with "
                  "'perf record -e cpu-clock', or choose with --event");
}

gboolean
kp_command_diff (char **argv, GError **error)
{
  static const KpReadingSyntax syntax = { 2, "BEFORE AFTER",
                                          "Shows what changed between two profiles.",
                                          "text, json or html" };
  static const char *const formats[] = { "text", "json", "html", NULL };
  static void (*const writers[]) (const KpDiff *, GString *) = { kp_report_diff_text,
                                                                 kp_report_diff_json,
                                                                 kp_report_diff_html };
  g_auto (KpReading) reading = { 0 };
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (KpDiff) diff = NULL;
  gboolean is_page;
  guint format;

  if (!kp_reading_parse (&reading, argv, &syntax, error) ||
      !kp_options_parse_choice ("--format", reading.format, formats, &format, error))
    return FALSE;
  is_page = writers[format] == kp_report_diff_html;
  if ((is_page && !kp_reading_check_not_terminal (&reading, error)) ||
      !kp_reading_load (&reading, KP_DETAIL_SLICES, error) || !check_units (&reading, error))
    return FALSE;
  if (writers[format] != kp_report_diff_text)
    kp_reading_warn_of_gaps (&reading);
  diff = kp_diff_new (reading.selections[0], reading.selections[1], reading.view);
  writers[format](diff, text);
  return kp_output_write (reading.output_path, is_page ? &kp_page_kind : &kp_text_kind, text,
                          error);
}
