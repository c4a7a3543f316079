#include "src/naming/downloader.h"

#include <elfutils/debuginfod.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "src/base/encode.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/base/library.h"
#include "src/confine/child.h"
#include "src/symbols/build-id.h"

/* The library's own defaults would wait for a silent server for four and a half minutes. */
#define DEFAULT_TIMEOUT_S "15"
#define DEFAULT_RETRIES "0"

/* The host's own copy knows the host's certificates, and gets its security fixes. */
#define SONAME "libdebuginfod.so.1"
#define FUNCTIONS(X)                                                                               \
  X (debuginfod_begin)                                                                             \
  X (debuginfod_find_debuginfo)                                                                    \
  X (debuginfod_find_executable)                                                                   \
  X (debuginfod_get_url)                                                                           \
  X (debuginfod_get_user_data)                                                                     \
  X (debuginfod_set_progressfn)                                                                    \
  X (debuginfod_set_user_data)

/* Only the child fills it. */
static struct {
  FUNCTIONS (KP_LIBRARY_POINTER)
} library;

/* A question's type is a KpDownloadKind, and its body a build ID and a name. An answer's type is
 * an errno, or 0 with the file's descriptor. */
struct _KpDownloader {
  KpLink *link;
  pid_t pid;
  int failed_with; /* An errno. */
};

typedef struct {
  KpDownloadProgress progress;
  const char *name;
} Download;

static int
note_progress (debuginfod_client *client, long done, long total)
{
  const Download *download = library.debuginfod_get_user_data (client);

  /* With no address it is only cleaning its cache. */
  if (download->progress != NULL && total > 0 && library.debuginfod_get_url (client) != NULL)
    download->progress (download->name, done, total);
  return 0;
}

static void
serve (KpLink *link, Download download)
{
  debuginfod_client *client = library.debuginfod_begin ();
  const char *build_id;
  KpMessage question;

  if (client == NULL)
    return;
  library.debuginfod_set_user_data (client, &download);
  library.debuginfod_set_progressfn (client, note_progress);
  while (kp_link_receive (link, &question, KP_NO_DEADLINE, NULL) &&
         kp_cursor_read_string (&question.body, &build_id, NULL) &&
         kp_cursor_read_string (&question.body, &download.name, NULL) &&
         kp_build_id_is_valid (build_id)) {
    const int result = (question.type == KP_DOWNLOAD_PROGRAM ? library.debuginfod_find_executable
                                                             : library.debuginfod_find_debuginfo) (
        client, (const guint8 *) build_id, 0, NULL);
    kp_autofd int fd = MAX (result, -1);

    if (download.progress != NULL)
      download.progress (NULL, 0, 0);
    /* The descriptor of a fresh download could write to the cache. */
    kp_link_attach_fd (link, kp_file_reopen_regular (fd, NULL));
    kp_link_queue (link, MAX (-result, 0), NULL);
  }
}

static void
refuse_all (KpLink *link)
{
  KpMessage question;

  while (kp_link_receive (link, &question, KP_NO_DEADLINE, NULL))
    kp_link_queue (link, ELIBACC, NULL);
}

KpDownloader *
kp_downloader_new (const char *servers, KpDownloadProgress progress)
{
  static const char *const names[] = { FUNCTIONS (KP_LIBRARY_NAME) NULL };
  KpDownloader *self = g_new0 (KpDownloader, 1);
  int ends[2] = { -1, -1 };

  self->pid = socketpair (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork () : -1;
  if (self->pid == 0) {
    close (ends[0]);
    prctl (PR_SET_PDEATHSIG, SIGKILL);
    /* The Ctrl-C that ends a recording comes before the downloads for its summary. */
    (void) signal (SIGINT, SIG_IGN);
    g_setenv (DEBUGINFOD_URLS_ENV_VAR, servers, TRUE);
    g_setenv (DEBUGINFOD_TIMEOUT_ENV_VAR, DEFAULT_TIMEOUT_S, FALSE);
    g_setenv (DEBUGINFOD_RETRY_LIMIT_ENV_VAR, DEFAULT_RETRIES, FALSE);
    if (kp_library_load (SONAME, names, &library, NULL))
      serve (kp_link_new (ends[1]), (Download){ progress });
    else
      refuse_all (kp_link_new (ends[1]));
    _exit (0);
  }
  self->failed_with = self->pid < 0 ? errno : 0;
  kp_clear_fd (&ends[1]);
  self->link = kp_link_new (ends[0]);
  kp_link_accept_fds (self->link);
  return self;
}

void
kp_downloader_free (KpDownloader *self)
{
  if (self == NULL)
    return;
  if (self->pid > 0)
    g_free (kp_child_end (self->pid));
  kp_link_free (self->link);
  g_free (self);
}

int
kp_downloader_get_fd (const KpDownloader *self)
{
  return self != NULL ? kp_link_get_fd (self->link) : -1;
}

KpElfFile *
kp_downloader_fetch (KpDownloader *self, KpDownloadKind kind, const char *name,
                     const char *build_id)
{
  g_autoptr (GByteArray) question = g_byte_array_new ();
  g_autoptr (KpElfFile) file = NULL;
  kp_autofd int fd = -1;
  KpMessage answer;

  if (self == NULL || self->failed_with != 0 || !kp_build_id_is_valid (build_id))
    return NULL;
  kp_encode_string (question, build_id);
  kp_encode_string (question, name);
  kp_link_queue (self->link, kind, question);
  if (!kp_link_receive (self->link, &answer, KP_NO_DEADLINE, NULL))
    answer.type = EPIPE;
  if (answer.type != ENOENT)
    self->failed_with = (int) answer.type;

  fd = kp_link_take_fd (self->link);
  file = fd >= 0 ? kp_elf_file_new_for_fd (fd) : NULL;
  return file != NULL && kp_build_ids_match (kp_elf_file_get_build_id (file), build_id)
             ? g_steal_pointer (&file)
             : NULL;
}

gboolean
kp_downloader_check (const KpDownloader *self, GError **error)
{
  if (self != NULL && self->failed_with == ELIBACC)
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "debuginfod was not asked, as this machine has no " SONAME);
  return self == NULL || self->failed_with == 0 ||
         kp_fail (error, KP_ERROR_FAILED, "debuginfod gave no answer: %s",
                  self->failed_with == ETIME ? "it timed out" : g_strerror (self->failed_with));
}
