#include "host/cli/reading.h"

#include "src/report/report.h"

#include <sys/stat.h>

#include "host/cli/options.h"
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
check_files (const KpReading *self, const KpReadingSyntax *syntax, GError **error)
{
  struct stat input, output;

  if (g_strv_length (self->paths) != syntax->n_profiles)
    return kp_fail (error, KP_ERROR_USAGE, "Name %s: %s %s",
                    syntax->n_profiles == 1 ? "one profile" : "two profiles", g_get_prgname (),
                    syntax->parameters);
  for (char **path = self->paths; *path != NULL; path++)
    if (self->output_path != NULL && stat (*path, &input) == 0 &&
        stat (self->output_path, &output) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino)
      return kp_fail (error, KP_ERROR_USAGE, "-o would overwrite the profile; give another file");
  return TRUE;
}

gboolean
kp_reading_parse (KpReading *self, char **argv, const KpReadingSyntax *syntax, GError **error)
{
  g_autofree char *view_name = NULL;
  g_autofree char *roles = NULL;
  g_autofree char *range = NULL;
  const GOptionEntry entries[] = {
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &self->format, syntax->formats, "FORMAT" },
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &self->output_path, "Write here, not to stdout",
      "FILE" },
    { "view", 0, 0, KP_OPTION_ARG_TEXT, &view_name, "cpu, wait or io", "VIEW" },
    { "thread", 0, 0, KP_OPTION_ARG_TEXT, &self->thread, "Only threads with this name or TID",
      "GLOB" },
    { "role", 0, 0, KP_OPTION_ARG_TEXT, &roles, "Only vcpu, main, iothread, worker, vhost or other",
      "ROLE,..." },
    { "time", 0, 0, KP_OPTION_ARG_TEXT, &range, "Only these seconds from the start", "FROM,TO" },
    { NULL },
  };

  self->paths = kp_options_parse (argv, syntax->parameters, syntax->summary, entries, error);
  return self->paths != NULL && check_files (self, syntax, error) &&
         kp_options_parse_filter (self->thread, roles, range, &self->filter, error) &&
         (view_name == NULL || kp_report_parse_view (view_name, &self->view, error));
}

gboolean
kp_reading_load (KpReading *self, GError **error)
{
  for (guint i = 0; self->paths[i] != NULL; i++) {
    self->profiles[i] = load_profile (self->paths[i], error);
    if (self->profiles[i] == NULL)
      return FALSE;
    self->selections[i] = kp_selection_new (self->profiles[i], &self->filter, error);
    if (self->selections[i] == NULL) {
      g_prefix_error (error, "%s: ", self->paths[i]);
      return FALSE;
    }
  }
  return TRUE;
}

void
kp_reading_warn_of_damage (const KpReading *self)
{
  for (guint i = 0; self->paths[i] != NULL; i++) {
    const GArray *gaps = kp_profile_get_gaps (self->profiles[i]);

    for (guint j = 0; j < gaps->len; j++)
      if (g_str_has_prefix (g_array_index (gaps, KpGap, j).id, "file-"))
        kp_terminal_say ("%s: %s", self->paths[i], g_array_index (gaps, KpGap, j).summary);
  }
}

void
kp_reading_clear (KpReading *self)
{
  for (guint i = 0; i < KP_MAX_PROFILES; i++) {
    kp_selection_free (self->selections[i]);
    kp_profile_free (self->profiles[i]);
  }
  g_strfreev (self->paths);
  g_free (self->format);
  g_free (self->output_path);
  g_free (self->thread);
}
