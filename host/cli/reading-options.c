/* The command line of a command that reads saved profiles. */
#include <sys/stat.h>
#include <unistd.h>

#include "host/cli/reading.h"

/* @path: (nullable) */
static gboolean
is_output (const KpReading *self, const char *path)
{
  struct stat input, output;

  return path != NULL && self->output_path != NULL && stat (path, &input) == 0 &&
         stat (self->output_path, &output) == 0 && input.st_dev == output.st_dev &&
         input.st_ino == output.st_ino;
}

gboolean
kp_reading_check_files (KpReading *self, const KpReadingSyntax *syntax, GError **error)
{
  const KpSymbolPaths *lists = &self->symbols;

  if (g_strv_length (self->paths) != syntax->n_profiles + syntax->takes_function)
    return kp_fail (error, KP_ERROR_USAGE, "Name %s: %s %s",
                    syntax->takes_function    ? "a profile and a function"
                    : syntax->n_profiles == 1 ? "one profile"
                                              : "two profiles",
                    g_get_prgname (), syntax->parameters);
  if (syntax->takes_function)
    self->function = g_steal_pointer (&self->paths[syntax->n_profiles]);
  for (char **path = self->paths; *path != NULL; path++)
    if (is_output (self, *path))
      return kp_fail (error, KP_ERROR_USAGE, "-o would overwrite the profile; give another file");
  if (is_output (self, lists->host.kallsyms) || is_output (self, lists->guest.kallsyms) ||
      is_output (self, lists->guest.modules))
    return kp_fail (error, KP_ERROR_USAGE, "-o would overwrite a symbol list; give another file");
  return TRUE;
}

/* With a range for each side, one profile can be both. */
static gboolean
parse_sides (KpReading *self, char *const ranges[KP_MAX_PROFILES], GError **error)
{
  static const char *const options[KP_MAX_PROFILES] = { "--before", "--after" };

  self->filters[1] = self->filters[0];
  for (guint i = 0; i < KP_MAX_PROFILES; i++)
    if (ranges[i] != NULL &&
        !kp_options_parse_range (options[i], ranges[i], &self->filters[i], error))
      return FALSE;
  if (g_strv_length (self->paths) != 1 || (ranges[0] == NULL && ranges[1] == NULL))
    return TRUE;
  if (ranges[0] == NULL || ranges[1] == NULL)
    return kp_fail (error, KP_ERROR_USAGE,
                    "To compare two parts of one profile, give both --before and --after");
  self->paths = g_renew (char *, self->paths, KP_MAX_PROFILES + 1);
  self->paths[1] = g_strdup (self->paths[0]);
  self->paths[2] = NULL;
  return TRUE;
}

gboolean
kp_reading_parse (KpReading *self, char **argv, const KpReadingSyntax *syntax, GError **error)
{
  g_autofree char *view_name = NULL;
  g_auto (GStrv) roles = NULL;
  g_autofree char *range = NULL, *before = NULL, *after = NULL;
  gboolean skips_inlines = FALSE;
  const GOptionEntry entries[] = {
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &self->format, syntax->formats, "FORMAT" },
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &self->output_path, "Write here, not to stdout",
      "FILE" },
    { "view", 0, 0, KP_OPTION_ARG_TEXT, &view_name, "cpu, wait, queue, io, net or guest-wait",
      "VIEW" },
    { "thread", 0, 0, KP_OPTION_ARG_TEXT, &self->thread, "Only threads with this name or TID",
      "GLOB" },
    { "role", 0, 0, KP_OPTION_ARG_TEXTS, &roles,
      "Only vcpu, main, iothread, worker, vhost or other", "ROLE,..." },
    { "disk", 0, 0, KP_OPTION_ARG_TEXT, &self->disk, "Only this disk's I/O; implies --view io",
      "NAME" },
    { "process", 0, 0, KP_OPTION_ARG_TEXT, &self->process,
      "Only the guest's processes with this name or PID", "GLOB" },
    { "time", 0, 0, KP_OPTION_ARG_TEXT, &range, "Only these seconds from the start", "FROM,TO" },
    { "no-inline", 0, 0, G_OPTION_ARG_NONE, &skips_inlines,
      "Be quicker, with no inlined calls or source lines" },
    KP_READING_OPTIONS (self),
    /* For the other commands, the table ends here. */
    { syntax->n_profiles > 1 ? "before" : NULL, 0, 0, KP_OPTION_ARG_TEXT, &before,
      "Only these seconds of the first profile", "FROM,TO" },
    { "after", 0, 0, KP_OPTION_ARG_TEXT, &after, "Only these of the second, or of the same one",
      "FROM,TO" },
    { NULL },
  };

  self->paths =
      kp_options_parse (argv, syntax->parameters, syntax->summary, entries, &self->symbols, error);
  self->depth = skips_inlines ? KP_RESOLVE_NAMES : KP_RESOLVE_INLINES;
  if (self->paths == NULL ||
      !kp_options_parse_filter (self->thread, roles, range, &self->filters[0], error))
    return FALSE;
  self->filters[0].disk = self->disk;
  self->filters[0].process = self->process;
  if (!parse_sides (self, (char *[]){ before, after }, error) ||
      !kp_reading_check_files (self, syntax, error))
    return FALSE;
  self->view = self->disk != NULL ? KP_EVENT_IO : KP_EVENT_CPU;
  return view_name == NULL || kp_report_parse_view (view_name, &self->view, error);
}

gboolean
kp_reading_check_not_terminal (const KpReading *self, GError **error)
{
  return self->output_path != NULL || !isatty (STDOUT_FILENO) ||
         kp_fail (error, KP_ERROR_USAGE, "--format %s is not for a terminal; name a file with -o",
                  self->format);
}
