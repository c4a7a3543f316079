#include "src/confine/unprivileged.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/confine/child.h"
#include "src/confine/sandbox.h"

#define MAX_MESSAGE_SIZE 4096

/* It is followed by the bytes, or by the error's message. */
typedef struct {
  guint32 has_failed;
  guint32 code;
  guint64 size;
} Header;

/* In the child, for a signal's handler too. */
static int result_fd;

/* close_range() is newer than some kernels on which kvmprof runs. */
static gboolean
close_others (int kept_fd, GError **error)
{
  g_autoptr (GArray) fds = g_array_new (FALSE, FALSE, sizeof (int));
  /* A chroot may have no /proc, but then nothing of a VM's can be open either. */
  GDir *folder = g_dir_open ("/proc/self/fd", 0, NULL);
  const char *name;
  int null;

  if (folder == NULL)
    return TRUE;
  while ((name = g_dir_read_name (folder)) != NULL)
    g_array_append_vals (fds, &(int){ (int) g_ascii_strtoll (name, NULL, 10) }, 1);
  g_dir_close (folder);
  for (guint i = 0; i < fds->len; i++) {
    const int fd = g_array_index (fds, int, i);

    if (fd != STDERR_FILENO && fd != result_fd && fd != kept_fd)
      close (fd);
  }

  /* The lowest free numbers are those of standard input and output. */
  null = open ("/dev/null", O_RDWR | O_CLOEXEC);
  return (null >= 0 && dup (null) >= 0) || kp_fail_errno (error, "cannot open /dev/null");
}

/* The exit handlers and the buffered output are the parent's. */
G_GNUC_NORETURN static void
exit_with (Header header, const void *body)
{
  /* NOLINTNEXTLINE(bugprone-signal-handler): it only calls write(). */
  const gboolean has_header = kp_file_write (result_fd, &header, sizeof header);

  /* NOLINTNEXTLINE(bugprone-signal-handler) */
  _exit (has_header && kp_file_write (result_fd, body, header.size) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void
fail_on_shrunken_file (int number)
{
  exit_with ((Header){ TRUE, KP_ERROR_FAILED, sizeof KP_FILE_SHRANK - 1 }, KP_FILE_SHRANK);
}

G_GNUC_NORETURN static void
run_child (KpUnprivilegedFunc func, gpointer data, int kept_fd)
{
  GError *error = NULL;
  GBytes *result = NULL;

  /* With no controlling terminal, it can't type into root's shell. */
  setsid ();
  (void) signal (SIGBUS, fail_on_shrunken_file);
  if (close_others (kept_fd, &error) && kp_sandbox_enter_read_only (&error))
    result = func (data, &error);
  else
    g_prefix_error (&error, "The process without privileges ");
  if (result != NULL)
    exit_with ((Header){ .size = g_bytes_get_size (result) }, g_bytes_get_data (result, NULL));
  exit_with ((Header){ TRUE, error->domain == KP_ERROR ? error->code : KP_ERROR_FAILED,
                       strlen (error->message) },
             error->message);
}

static gboolean
read_all (int fd, void *buffer, gsize size, gint64 deadline_us, GError **error)
{
  for (gsize done = 0, n_read; done < size; done += n_read) {
    n_read = kp_io_read_some (fd, (guint8 *) buffer + done, size - done, deadline_us, error);
    if (n_read == 0)
      return FALSE;
  }
  return TRUE;
}

/* Returns: (transfer full) (nullable): what follows @header, with a NUL after it. */
static char *
read_result (int fd, Header *header, gint64 deadline_us, GError **error)
{
  g_autofree char *body = NULL;

  if (!read_all (fd, header, sizeof *header, deadline_us, error))
    return NULL;
  if (header->size > KP_FILE_MAX_SIZE) {
    kp_fail (error, KP_ERROR_LIMIT, "its result is too large");
    return NULL;
  }
  body = g_malloc0 (header->size + 1);
  return read_all (fd, body, header->size, deadline_us, error) ? g_steal_pointer (&body) : NULL;
}

GBytes *
kp_unprivileged_run (KpUnprivilegedFunc func, gpointer data, int kept_fd, gint64 deadline_us,
                     GError **error)
{
  int ends[2] = { -1, -1 };
  const pid_t pid = pipe2 (ends, O_CLOEXEC) == 0 ? fork () : -1;
  kp_autofd int ours = ends[0];
  g_autoptr (GError) trouble = NULL;
  g_autofree char *body = NULL;
  g_autofree char *ending = NULL;
  Header header;

  if (pid == 0) {
    result_fd = ends[1];
    run_child (func, data, kept_fd);
  }
  kp_clear_fd (&ends[1]);
  if (pid < 0) {
    kp_fail_errno (error, "Can't start a process without privileges");
    return NULL;
  }

  body = read_result (ours, &header, deadline_us, &trouble);
  ending = kp_child_end (pid);
  if (body == NULL)
    kp_fail (error, trouble->code == KP_ERROR_TIMEOUT ? KP_ERROR_TIMEOUT : KP_ERROR_FAILED,
             "The process without privileges failed: %s",
             ending != NULL ? ending : trouble->message);
  else if (header.has_failed)
    kp_fail (error, header.code <= KP_ERROR_TIMEOUT ? header.code : KP_ERROR_FAILED, "%.*s",
             MAX_MESSAGE_SIZE, body);
  else
    return g_bytes_new_take (g_steal_pointer (&body), header.size);
  return NULL;
}
