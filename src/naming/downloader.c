#include "src/naming/downloader.h"

#include <elfutils/debuginfod.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/symbols/build-id.h"

/* The library's own defaults would wait for a silent server for four and a half minutes. */
#define DEFAULT_TIMEOUT_S "15"
#define DEFAULT_RETRIES "0"

struct _KpDownloader {
  debuginfod_client *client;
  KpDownloadProgress progress;
  const char *name;
  int failed_with; /* An errno. */
};

static int
note_progress (debuginfod_client *client, long done, long total)
{
  const KpDownloader *self = debuginfod_get_user_data (client);

  /* With no address it is only cleaning its cache. */
  if (self->progress != NULL && total > 0 && debuginfod_get_url (client) != NULL)
    self->progress (self->name, done, total);
  return 0;
}

KpDownloader *
kp_downloader_new (KpDownloadProgress progress)
{
  const char *servers = g_getenv (DEBUGINFOD_URLS_ENV_VAR);
  debuginfod_client *client = servers != NULL && servers[0] != '\0' ? debuginfod_begin () : NULL;
  KpDownloader *self;

  if (client == NULL)
    return NULL;
  g_setenv (DEBUGINFOD_TIMEOUT_ENV_VAR, DEFAULT_TIMEOUT_S, FALSE);
  g_setenv (DEBUGINFOD_RETRY_LIMIT_ENV_VAR, DEFAULT_RETRIES, FALSE);
  self = g_new (KpDownloader, 1);
  *self = (KpDownloader){ client, progress };
  debuginfod_set_user_data (client, self);
  debuginfod_set_progressfn (client, note_progress);
  return self;
}

void
kp_downloader_free (KpDownloader *self)
{
  if (self == NULL)
    return;
  debuginfod_end (self->client);
  g_free (self);
}

KpElfFile *
kp_downloader_fetch (KpDownloader *self, KpDownloadKind kind, const char *name,
                     const char *build_id)
{
  g_autoptr (KpElfFile) file = NULL;
  kp_autofd int fd = -1;

  if (self == NULL || self->failed_with != 0 || !kp_build_id_is_valid (build_id))
    return NULL;
  self->name = name;
  fd = (kind == KP_DOWNLOAD_PROGRAM ? debuginfod_find_executable : debuginfod_find_debuginfo) (
      self->client, (const guint8 *) build_id, 0, NULL);
  if (self->progress != NULL)
    self->progress (NULL, 0, 0);

  if (fd >= 0)
    file = kp_elf_file_new_for_fd (fd);
  else if (fd != -ENOENT)
    self->failed_with = -fd;
  return file != NULL && kp_build_ids_match (kp_elf_file_get_build_id (file), build_id)
             ? g_steal_pointer (&file)
             : NULL;
}

gboolean
kp_downloader_check (const KpDownloader *self, GError **error)
{
  return self == NULL || self->failed_with == 0 ||
         kp_fail (error, KP_ERROR_FAILED, "debuginfod gave no answer: %s",
                  self->failed_with == ETIME ? "it timed out" : g_strerror (self->failed_with));
}
