#include "src/report/report.h"

#include <sys/stat.h>

#include "host/cli/commands.h"
#include "host/cli/options.h"
#include "host/cli/output.h"
#include "host/cli/terminal.h"
#include "src/base/error.h"
#include "src/base/file.h"
#include "src/profile/reader.h"

static KpProfile *
load_profile (const char *path, GError **error)
{
  g_autoptr (GBytes) file = kp_file_load (g_str_equal (path, "-") ? "/dev/stdin" : path, error);
  KpProfile *profile;

  if (file == NULL)
    return NULL;
  profile = kp_profile_read (file, error);
  if (profile == NULL)
    g_prefix_error (error, "%s: ", path);
  return profile;
}

static gboolean
check_files (char **paths, const char *output_path, GError **error)
{
  struct stat input, output;

  if (g_strv_length (paths) != 1)
    return kp_fail (error, KP_ERROR_USAGE, "Name one profile: kvmprof report FILE");
  if (output_path != NULL && stat (paths[0], &input) == 0 && stat (output_path, &output) == 0 &&
      input.st_dev == output.st_dev && input.st_ino == output.st_ino)
    return kp_fail (error, KP_ERROR_USAGE, "-o would overwrite the profile; give another file");
  return TRUE;
}

/* Not every format has a place to say that part of the profile is missing. */
static void
warn_of_damage (const KpProfile *profile)
{
  const GArray *gaps = kp_profile_get_gaps (profile);

  for (guint i = 0; i < gaps->len; i++)
    if (g_str_has_prefix (g_array_index (gaps, KpGap, i).id, "file-"))
      kp_terminal_say ("%s", g_array_index (gaps, KpGap, i).summary);
}

gboolean
kp_command_report (char **argv, GError **error)
{
  g_autofree char *format = NULL;
  g_autofree char *output_path = NULL;
  g_autofree char *view_name = NULL;
  g_autofree char *thread = NULL;
  g_autofree char *roles = NULL;
  g_autofree char *range = NULL;
  const GOptionEntry entries[] = {
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "text, json or folded", "FORMAT" },
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &output_path, "Write here, not to stdout", "FILE" },
    { "view", 0, 0, KP_OPTION_ARG_TEXT, &view_name, "cpu, wait or io", "VIEW" },
    { "thread", 0, 0, KP_OPTION_ARG_TEXT, &thread, "Only threads with this name or TID", "GLOB" },
    { "role", 0, 0, KP_OPTION_ARG_TEXT, &roles, "Only vcpu, main, iothread, worker, vhost or other",
      "ROLE,..." },
    { "time", 0, 0, KP_OPTION_ARG_TEXT, &range, "Only these seconds from the start", "FROM,TO" },
    { NULL },
  };
  g_auto (GStrv) paths = kp_options_parse (argv, "FILE", "Shows a saved profile.", entries, error);
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) selection = NULL;
  g_autoptr (GString) text = g_string_new (NULL);
  KpEventKind view = KP_EVENT_CPU;
  KpReportFunc write_report;
  KpFilter filter;

  if (paths == NULL || !check_files (paths, output_path, error) ||
      !kp_options_parse_filter (thread, roles, range, &filter, error) ||
      (view_name != NULL && !kp_report_parse_view (view_name, &view, error)))
    return FALSE;
  write_report = kp_report_find_format (format != NULL ? format : "text", error);
  if (write_report != NULL)
    profile = load_profile (paths[0], error);
  if (profile != NULL)
    selection = kp_selection_new (profile, &filter, error);
  if (selection == NULL)
    return FALSE;

  if (write_report != kp_report_text)
    warn_of_damage (profile);
  write_report (selection, view, text);
  return kp_output_write (output_path, text, error);
}
