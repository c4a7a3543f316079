#include "host/cli/commands.h"
#include "host/cli/options.h"
#include "host/cli/reading.h"
#include "src/report/annotation.h"

static gboolean
annotate (const KpReading *reading, gconstpointer data, GString *out, GError **error)
{
  const gboolean *as_json = data;
  g_autoptr (KpLister) lister =
      kp_archive_make_lister (reading->archives[0], reading->profiles[0], reading->origins, error);
  g_autoptr (GPtrArray) annotations = NULL;

  if (lister == NULL) {
    g_prefix_error (error, "%s: ", reading->paths[0]);
    return FALSE;
  }
  kp_reading_warn_of_gaps (reading);
  annotations =
      kp_annotate (reading->selections[0], reading->view, reading->function, lister, error);
  if (annotations == NULL)
    return FALSE;
  (*as_json ? kp_report_annotations_json
            : kp_report_annotations_text) (reading->selections[0], reading->view, annotations, out);
  return TRUE;
}

gboolean
kp_command_annotate (char **argv, GError **error)
{
  static const KpReadingSyntax syntax = {
    1, "FILE FUNCTION", "Shows a function's source lines and instructions, with their shares.",
    "text or json", .takes_function = TRUE
  };
  g_auto (KpReading) reading = { 0 };
  gboolean as_json;

  if (!kp_reading_parse (&reading, argv, &syntax, error) ||
      !kp_options_parse_plain_format (reading.format, &as_json, error))
    return FALSE;
  reading.depth = KP_RESOLVE_NAMES;
  return kp_reading_run (&reading, KP_DETAIL_TOTALS, &kp_text_kind, annotate, &as_json, error);
}
