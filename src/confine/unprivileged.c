#include "src/confine/unprivileged.h"

#include <fcntl.h>
#include <stdlib.h>

#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/base/text.h"
#include "src/confine/child.h"
#include "src/confine/sandbox.h"

#define MAX_RESULT_SIZE (256 << 20)
#define MAX_MESSAGE_SIZE 4096

/* It is followed by the bytes, or by the error's message. */
typedef struct {
  guint32 has_failed;
  guint32 code;
  guint32 size;
} Header;

static guint
get_caller_id (const char *variable)
{
  const char *text = g_getenv (variable);
  guint64 id;

  return text != NULL && g_ascii_string_to_unsigned (text, 10, 1, G_MAXUINT - 1, &id, NULL)
             ? id
             : KP_NOBODY;
}

/* close_range() is newer than some kernels on which kvmprof runs. */
static gboolean
close_others (int pipe_fd, int kept_fd, GError **error)
{
  g_autoptr (GArray) fds = g_array_new (FALSE, FALSE, sizeof (int));
  GDir *folder = g_dir_open ("/proc/self/fd", 0, error);
  const char *name;
  int null;

  if (folder == NULL)
    return FALSE;
  while ((name = g_dir_read_name (folder)) != NULL)
    g_array_append_vals (fds, &(int){ (int) g_ascii_strtoll (name, NULL, 10) }, 1);
  g_dir_close (folder);
  for (guint i = 0; i < fds->len; i++) {
    const int fd = g_array_index (fds, int, i);

    if (fd != STDERR_FILENO && fd != pipe_fd && fd != kept_fd)
      close (fd);
  }

  /* The lowest free numbers are those of standard input and output. */
  null = open ("/dev/null", O_RDWR | O_CLOEXEC);
  return (null >= 0 && dup (null) >= 0) || kp_fail_errno (error, "cannot open /dev/null");
}

G_GNUC_NORETURN static void
run_child (KpUnprivilegedFunc func, gpointer data, int pipe_fd, int kept_fd)
{
  GByteArray *out = g_byte_array_new ();
  GError *error = NULL;
  Header header = { 0 };

  /* With no controlling terminal, it can't type into root's shell. */
  setsid ();
  if (!close_others (pipe_fd, kept_fd, &error) ||
      !kp_sandbox_drop_privileges (get_caller_id ("SUDO_UID"), get_caller_id ("SUDO_GID"),
                                   &error) ||
      !func (data, out, &error)) {
    header = (Header){ TRUE, error->domain == KP_ERROR ? error->code : KP_ERROR_FAILED };
    kp_encode_string (g_byte_array_set_size (out, 0), error->message);
  }
  header.size = out->len;
  /* The exit handlers and the buffered output are the parent's. */
  _exit (kp_file_write (pipe_fd, &header, sizeof header) &&
                 kp_file_write (pipe_fd, out->data, out->len)
             ? EXIT_SUCCESS
             : EXIT_FAILURE);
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
  if (header->size > MAX_RESULT_SIZE) {
    kp_fail (error, KP_ERROR_LIMIT, "its result is too large");
    return NULL;
  }
  body = g_malloc0 (header->size + 1);
  return read_all (fd, body, header->size, deadline_us, error) ? g_steal_pointer (&body) : NULL;
}

static void
take_failure (const Header *header, const char *body, GError **error)
{
  g_autofree char *message = g_strndup (body, MAX_MESSAGE_SIZE);
  g_autofree char *harmless = kp_text_escape (message, NULL);

  kp_fail (error, header->code <= KP_ERROR_TIMEOUT ? header->code : KP_ERROR_FAILED, "%s",
           harmless);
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

  if (pid == 0)
    run_child (func, data, ends[1], kept_fd);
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
    take_failure (&header, body, error);
  else
    return g_bytes_new_take (g_steal_pointer (&body), header.size);
  return NULL;
}
