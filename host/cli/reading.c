#include "host/cli/reading.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "host/cli/output.h"
#include "host/cli/terminal.h"
#include "src/analysis/losses.h"
#include "src/base/decompress.h"
#include "src/base/file-kind.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/base/spool.h"
#include "src/base/time.h"
#include "src/confine/sandbox.h"
#include "src/confine/unprivileged.h"
#include "src/perfdata/import.h"
#include "src/profile/load.h"

typedef struct {
  KpReading *reading;
  KpReadingFilesFunc func;
  gconstpointer data;
} Job;

typedef struct {
  KpReadingFunc func;
  gconstpointer data;
} Task;

static gboolean
open_file (const char *path, KpPerfData *file, GError **error)
{
  g_autofree char *head = g_build_filename (path, KP_PERF_FOLDER_HEAD, NULL);
  const gboolean is_folder = g_file_test (head, G_FILE_TEST_IS_REGULAR);
  const char *real_path = g_str_equal (path, "-") ? "/dev/stdin" : is_folder ? head : path;
  g_autoptr (GBytes) stored = kp_spool_file (real_path, &file->is_mapped, error);
  struct statx status = { 0 };

  if (stored == NULL)
    return FALSE;
  statx (AT_FDCWD, real_path, 0, STATX_BASIC_STATS | STATX_BTIME, &status);
  file->owner = status.stx_uid;
  file->folder = is_folder ? path : NULL;
  if (S_ISREG (status.stx_mode)) {
    file->written_at = kp_statx_time_to_ns (status.stx_mtime);
    file->created_at = kp_statx_time_to_ns (status.stx_btime);
  }
  file->bytes = kp_decompress_large (stored, &file->is_mapped, error);
  if (file->bytes == NULL)
    g_prefix_error (error, "%s: ", path);
  return file->bytes != NULL;
}

static gboolean
open_files (KpReading *self, GError **error)
{
  if (!open_file (self->paths[0], &self->files[0], error))
    return FALSE;
  if (g_strcmp0 (self->paths[0], self->paths[1]) != 0)
    return self->paths[1] == NULL || open_file (self->paths[1], &self->files[1], error);
  /* A pipe can be read only once. */
  self->files[1] = self->files[0];
  g_bytes_ref (self->files[1].bytes);
  return TRUE;
}

static KpProfile *
parse_profile (KpReading *self, guint i, const char *event, GError **error)
{
  const KpPerfData stored = self->files[i];
  const KpLoadOptions options = {
    self->detail,           self->filters[i].from_ns,
    self->filters[i].to_ns, self->thread != NULL ? g_ascii_strtoull (self->thread, NULL, 10) : 0,
    stored.is_mapped,       self->process != NULL ? g_ascii_strtoull (self->process, NULL, 10) : 0
  };
  GBytes *file = stored.bytes;
  g_autofree char *kind = NULL;

  if (kp_perf_data_has_magic (file))
    return kp_perf_data_import (stored, event, self->origins, error);
  if (kp_archive_has_magic (file)) {
    self->archives[i] = kp_archive_open (file, event, error);
    return self->archives[i] != NULL ? kp_archive_load_profile (self->archives[i], &options, error)
                                     : NULL;
  }
  if (!kp_profile_has_magic (file)) {
    kind = g_bytes_get_size (file) > 0 ? kp_file_kind_describe (file) : g_strdup ("empty");
    kp_fail (error, KP_ERROR_MALFORMED,
             "not a kvmprof profile or a perf.data, but %s; give a file that 'kvmprof record' or "
             "'perf record' saved",
             kind);
    return NULL;
  }
  if (event != NULL && !g_str_equal (event, KP_PROFILE_EVENT)) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "its only event is cpu-clock; choose with --view instead");
    return NULL;
  }
  return kp_profile_load_part (file, &options, error);
}

/* An archive's names are all that it gets, unless the user asks for more. So its report is the same
 * whatever files this machine has. */
static KpNames *
find_names (const KpReading *self, guint i, GError **error)
{
  g_autoptr (KpNames) archived = NULL;

  if (self->archives[i] != NULL) {
    archived = kp_archive_load_names (self->archives[i], error);
    if (archived == NULL || !self->origins->is_requested)
      return g_steal_pointer (&archived);
  }
  return kp_names_seek (self->profiles[i], self->origins, self->depth, archived);
}

static void
unload (KpReading *self, guint i)
{
  g_clear_pointer (&self->selections[i], kp_selection_free);
  g_clear_pointer (&self->names[i], kp_names_free);
  g_clear_pointer (&self->profiles[i], kp_profile_free);
  g_clear_pointer (&self->archives[i], kp_archive_free);
}

gboolean
kp_reading_load (KpReading *self, guint i, const char *event, GError **error)
{
  unload (self, i);
  self->profiles[i] = parse_profile (self, i, event, error);
  if (self->profiles[i] != NULL)
    self->names[i] = find_names (self, i, error);
  return self->names[i] != NULL;
}

static gboolean
load_profile (KpReading *self, guint i, GError **error)
{
  if (kp_reading_load (self, i, self->event, error)) {
    g_clear_pointer (&self->files[i].bytes, g_bytes_unref);
    kp_profile_set_path (self->profiles[i], self->paths[i]);
    kp_names_apply (self->names[i], self->profiles[i], self->depth);
    g_clear_pointer (&self->names[i], kp_names_free);
    self->selections[i] = kp_selection_new (self->profiles[i], &self->filters[i], error);
  }
  if (self->selections[i] == NULL)
    g_prefix_error (error, "%s: ", self->paths[i]);
  return self->selections[i] != NULL;
}

static GBytes *
load_and_do_task (KpReading *self, gconstpointer data, GError **error)
{
  const Task *task = data;
  g_autoptr (GString) text = g_string_new (NULL);

  for (guint i = 0; self->paths[i] != NULL; i++)
    if (!load_profile (self, i, error))
      return NULL;
  return task->func (self, task->data, text, error)
             ? g_string_free_to_bytes (g_steal_pointer (&text))
             : NULL;
}

static GBytes *
do_job (gpointer data, GError **error)
{
  const Job *job = data;
  const char *symfs = job->reading->symbols.symfs;

  if (symfs != NULL && !g_file_test (symfs, G_FILE_TEST_IS_DIR)) {
    kp_fail (error, KP_ERROR_PERMISSION,
             "Only root may read --symfs '%s', and root parses no programs; copy it, or mount it "
             "with allow_other",
             symfs);
    return NULL;
  }
  return job->func (job->reading, job->data, error);
}

gboolean
kp_reading_run_on_files (KpReading *self, const KpResultKind *kind, KpReadingFilesFunc func,
                         gconstpointer data, GError **error)
{
  Job job = { self, func, data };
  g_autoptr (GBytes) result = NULL;
  GString text;

  self->origins = kp_symbol_origins_new (&self->symbols, kp_terminal_show_download, error);
  if (self->origins == NULL)
    return FALSE;
  if (!open_files (self, error))
    return FALSE;

  result =
      kp_sandbox_has_privileges ()
          ? kp_unprivileged_run (do_job, &job, kp_downloader_get_fd (self->origins->downloader),
                                 KP_NO_DEADLINE, error)
          : do_job (&job, error);
  if (result == NULL)
    return FALSE;
  text.str = (char *) g_bytes_get_data (result, &text.len);
  return kp_output_write (self->output_path, kind, &text, error);
}

gboolean
kp_reading_run (KpReading *self, KpDetail detail, const KpResultKind *kind, KpReadingFunc func,
                gconstpointer data, GError **error)
{
  self->detail = detail;
  return kp_reading_run_on_files (self, kind, load_and_do_task, &(Task){ func, data }, error);
}

void
kp_reading_warn_of_gaps (const KpReading *self)
{
  for (guint i = 0; self->paths[i] != NULL; i++) {
    g_auto (GStrv) losses = kp_losses_describe (self->selections[i]);

    for (char **loss = losses; *loss != NULL; loss++)
      kp_terminal_say ("%s: %s", self->paths[i], *loss);
  }
}

void
kp_reading_clear (KpReading *self)
{
  for (guint i = 0; i < KP_MAX_PROFILES; i++) {
    unload (self, i);
    g_bytes_unref (self->files[i].bytes);
  }
  g_strfreev (self->paths);
  g_free (self->format);
  g_free (self->output_path);
  g_free (self->thread);
  g_free (self->disk);
  g_free (self->process);
  g_free (self->event);
  g_free (self->function);
  kp_symbol_origins_free (self->origins);
  kp_symbol_paths_clear (&self->symbols);
}
