#include "src/report/diff.h"

#include "host/cli/commands.h"
#include "host/cli/options.h"
#include "host/cli/reading.h"

typedef void (*Writer) (const KpDiff *diff, GString *out);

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

static gboolean
compare (const KpReading *reading, gconstpointer data, GString *out, GError **error)
{
  const Writer writer = *(const Writer *) data;
  g_autoptr (KpDiff) diff = NULL;

  if (!check_units (reading, error))
    return FALSE;
  if (writer != kp_report_diff_text)
    kp_reading_warn_of_gaps (reading);
  diff = kp_diff_new (reading->selections[0], reading->selections[1], reading->view);
  writer (diff, out);
  return TRUE;
}

gboolean
kp_command_diff (char **argv, GError **error)
{
  static const KpReadingSyntax syntax = {
    2, "BEFORE AFTER", "Shows what changed between two profiles, or between two parts of one.",
    "text, json or html"
  };
  static const char *const formats[] = { "text", "json", "html", NULL };
  static const Writer writers[] = { kp_report_diff_text, kp_report_diff_json, kp_report_diff_html };
  g_auto (KpReading) reading = { 0 };
  gboolean is_page;
  guint format;

  if (!kp_reading_parse (&reading, argv, &syntax, error) ||
      !kp_options_parse_choice ("--format", reading.format, formats, &format, error))
    return FALSE;
  is_page = writers[format] == kp_report_diff_html;
  return (!is_page || kp_reading_check_not_terminal (&reading, error)) &&
         kp_reading_run (&reading, KP_DETAIL_SLICES, is_page ? &kp_page_kind : &kp_text_kind,
                         compare, &writers[format], error);
}
