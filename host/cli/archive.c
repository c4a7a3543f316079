#include <unistd.h>

#include "host/cli/commands.h"
#include "host/cli/options.h"
#include "host/cli/output.h"
#include "host/cli/reading.h"
#include "host/cli/terminal.h"
#include "src/archive/contents.h"
#include "src/profile/facts.h"

/* An archive may be the only copy of its recording, so it is kept like a profile. */
static const KpResultKind archive_kind = { "a kvmprof archive", kp_archive_has_magic,
                                           .is_kept = TRUE };

/* @event: NULL for the first part. */
static gboolean
write_part (KpReading *reading, const char *event, KpContainerWriter *writer,
            KpArchiveExtras extras, GError **error)
{
  const KpArchivePart part = { event, reading->profiles[0], reading->names[0], reading->origins,
                               reading->archives[0] };

  /* The archive will lack whatever these gaps kept from being found. */
  for (guint i = 0; i < part.names->gaps->len && event == NULL; i++)
    kp_terminal_say ("%s", g_array_index (part.names->gaps, KpGap, i).summary);
  return kp_archive_write_part (writer, &part, extras, error);
}

/* Returns: (transfer full): the names that --event can choose between, in the loaded file. */
static GPtrArray *
list_choices (const KpReading *reading)
{
  GPtrArray *choices = g_ptr_array_new_with_free_func (g_free);

  if (reading->event != NULL)
    return choices;
  if (reading->archives[0] != NULL) {
    const GPtrArray *events = kp_archive_get_events (reading->archives[0]);

    for (guint i = 1; i < events->len; i++)
      g_ptr_array_add (choices, g_strdup (events->pdata[i]));
    return choices;
  }
  while (kp_perf_data_has_magic (reading->files[0].bytes)) {
    g_autofree char *key = g_strdup_printf (KP_FACT_CHOICE_FORMAT, choices->len);
    const char *event = kp_profile_get_fact (reading->profiles[0], key);

    if (event == NULL)
      break;
    g_ptr_array_add (choices, g_strdup (event));
  }
  return choices;
}

/* Returns: (transfer none) (nullable) */
static GBytes *
find_profile_file (const KpReading *reading)
{
  if (reading->archives[0] != NULL)
    return kp_archive_get_profile_file (reading->archives[0]);
  return kp_profile_has_magic (reading->files[0].bytes) ? reading->files[0].bytes : NULL;
}

static GBytes *
pack_events (KpReading *reading, KpArchiveExtras extras, GError **error)
{
  g_auto (KpContainerWriter) writer = { NULL };
  g_autoptr (GPtrArray) choices = NULL;

  if (!kp_reading_load (reading, 0, reading->event, error))
    return NULL;
  choices = list_choices (reading);
  if (choices->len >= KP_ARCHIVE_MAX_PARTS) {
    kp_fail (error, KP_ERROR_LIMIT, "it passes the limit of %d events; choose one with --event",
             KP_ARCHIVE_MAX_PARTS - 1);
    return NULL;
  }
  if (!kp_container_begin (&writer, find_profile_file (reading), error) ||
      !write_part (reading, NULL, &writer, extras, error))
    return NULL;
  for (guint i = 0; i < choices->len; i++)
    if (!kp_reading_load (reading, 0, choices->pdata[i], error) ||
        !write_part (reading, choices->pdata[i], &writer, extras, error))
      return NULL;
  return kp_container_finish (&writer);
}

static GBytes *
pack (KpReading *reading, gconstpointer extras, GError **error)
{
  GBytes *archive = pack_events (reading, *(const KpArchiveExtras *) extras, error);

  if (archive == NULL)
    g_prefix_error (error, "%s: ", reading->paths[0]);
  return archive;
}

static GBytes *
describe (KpReading *reading, gconstpointer with_files, GError **error)
{
  g_autoptr (GString) text = g_string_new (NULL);
  GBytes *file = reading->files[0].bytes;

  if (!kp_archive_has_magic (file))
    kp_fail (error, KP_ERROR_MALFORMED, "not a kvmprof archive; to make one of it, give -o FILE");
  else if (kp_archive_describe (file, *(const gboolean *) with_files, text, error))
    return g_string_free_to_bytes (g_steal_pointer (&text));
  g_prefix_error (error, "%s: ", reading->paths[0]);
  return NULL;
}

static gboolean
print_contents (const char *path, gboolean with_files, GError **error)
{
  g_auto (KpReading) reading = { .paths = g_strdupv ((char *[]){ (char *) path, NULL }),
                                 .symbols.is_offline = TRUE };

  return kp_reading_run_on_files (&reading, &kp_text_kind, describe, &with_files, error);
}

static gboolean
save (KpReading *reading, KpArchiveExtras extras, GError **error)
{
  const gboolean is_to_stdout = kp_output_is_stdout (reading->output_path);

  if (is_to_stdout && isatty (STDOUT_FILENO))
    return kp_fail (error, KP_ERROR_USAGE, "An archive is not for a terminal; name a file with -o");
  if (!kp_reading_run_on_files (reading, &archive_kind, pack, &extras, error))
    return FALSE;
  if (is_to_stdout)
    return TRUE;
  kp_terminal_say ("Saved %s, which holds:", reading->output_path);
  return print_contents (reading->output_path, FALSE, error);
}

gboolean
kp_command_archive (char **argv, GError **error)
{
  static const KpReadingSyntax syntax = {
    1, "PROFILE -o FILE",
    "Saves a profile or a perf.data with its names, so that its reports are the same anywhere."
  };
  g_auto (KpReading) reading = { .depth = KP_RESOLVE_INLINES, .detail = KP_DETAIL_TOTALS };
  KpArchiveExtras extras = { FALSE };
  gboolean lists = FALSE;
  const GOptionEntry entries[] = {
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &reading.output_path, "Where to save the archive",
      "FILE" },
    { "list", 0, 0, G_OPTION_ARG_NONE, &lists, "Only show what an archive holds" },
    { "source", 0, 0, G_OPTION_ARG_NONE, &extras.has_source,
      "Also save the text of source lines, for annotate" },
    { "guest-code", 0, 0, G_OPTION_ARG_NONE, &extras.has_guest_code,
      "Also save the guest's machine code, for annotate" },
    KP_READING_OPTIONS (&reading),
    { NULL },
  };

  reading.paths =
      kp_options_parse (argv, syntax.parameters, syntax.summary, entries, &reading.symbols, error);
  if (reading.paths == NULL || !kp_reading_check_files (&reading, &syntax, error))
    return FALSE;
  if (lists == (reading.output_path != NULL))
    return kp_fail (error, KP_ERROR_USAGE,
                    "Give either -o FILE, to make an archive, or --list, to see what one holds");
  return lists ? print_contents (reading.paths[0], TRUE, error) : save (&reading, extras, error);
}
