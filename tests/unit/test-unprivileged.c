#include <fcntl.h>
#include <glib/gstdio.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/confine/sandbox.h"
#include "src/confine/unprivileged.h"

static GBytes *
take_text (char *text)
{
  return g_bytes_new_take (text, strlen (text) + 1);
}

static GBytes *
describe_self (gpointer data, GError **error)
{
  const int *fds = data;
  g_autofree char *status = NULL;
  struct stat ignored;

  return g_file_get_contents ("/proc/self/status", &status, NULL, error)
             ? take_text (g_strdup_printf ("Kept: %d %d\n%s", fstat (fds[0], &ignored) == 0,
                                           fstat (fds[1], &ignored) == 0, status))
             : NULL;
}

static void
test_identity (void)
{
  const uid_t uid = geteuid () == 0 ? KP_NOBODY : geteuid ();
  g_autofree char *user = g_strdup_printf ("\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
  kp_autofd int kept = open ("/", O_PATH | O_CLOEXEC);
  kp_autofd int other = open ("/", O_PATH | O_CLOEXEC);
  g_autoptr (GBytes) result =
      kp_unprivileged_run (describe_self, (int[]){ kept, other }, kept, KP_NO_DEADLINE, NULL);
  const char *text = g_bytes_get_data (result, NULL);

  g_assert_true (g_str_has_prefix (text, "Kept: 1 0\n"));
  g_assert_nonnull (strstr (text, user));
  /* Only the four that let it read may be left. */
  g_assert_true (g_regex_match_simple ("\nCapPrm:\t0{7}[04]0{3}[08]0{3}[0246]\n", text, 0, 0));
  g_assert_nonnull (strstr (text, "\nNoNewPrivs:\t1"));
}

/* The kernel gives a process's files in /proc to root if its user may not trace or dump it. */
static GBytes *
tell_owner (gpointer data, GError **error)
{
  struct stat memory = { .st_uid = getuid () };

  (void) stat ("/proc/self/mem", &memory);
  return take_text (g_strdup (memory.st_uid == getuid () ? "its user" : "another"));
}

static void
test_not_dumpable (void)
{
  g_autoptr (GBytes) confined = kp_unprivileged_run (tell_owner, NULL, -1, KP_NO_DEADLINE, NULL);
  g_autoptr (GBytes) unconfined = tell_owner (NULL, NULL);

  g_assert_cmpstr (g_bytes_get_data (unconfined, NULL), ==, "its user");
  g_assert_cmpstr (g_bytes_get_data (confined, NULL), ==, "another");
}

/* Returns: a digit for each thing tried, which is 1 if it worked. */
static GBytes *
try_everything (gpointer path, GError **error)
{
  g_autofree char *new_path = g_strconcat (path, ".new", NULL);
  const int results[] = {
    open (path, O_RDONLY | O_CLOEXEC),
    open (path, O_WRONLY | O_CLOEXEC),
    open (path, O_RDWR | O_CLOEXEC),
    open (path, O_RDONLY | O_TRUNC | O_CLOEXEC),
    open (new_path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600),
    unlink (new_path),
    socket (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
    kill (0, 0),
  };
  GString *digits = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (results); i++)
    g_string_append_c (digits, results[i] >= 0 ? '1' : '0');
  return take_text (g_string_free (digits, FALSE));
}

static void
test_only_reads (void)
{
  g_autofree char *path = NULL;
  kp_autofd int fd = g_file_open_tmp (NULL, &path, NULL);
  g_autoptr (GBytes) confined =
      kp_unprivileged_run (try_everything, path, -1, KP_NO_DEADLINE, NULL);
  g_autoptr (GBytes) unconfined = try_everything (path, NULL);

  g_assert_no_errno (fd);
  g_unlink (path);
  g_assert_cmpstr (g_bytes_get_data (unconfined, NULL), ==, "11111111");
  g_assert_cmpstr (g_bytes_get_data (confined, NULL), ==, "10000000");
}

static GBytes *
fail (gpointer data, GError **error)
{
  kp_fail (error, KP_ERROR_MALFORMED, "bad file");
  return NULL;
}

static GBytes *
crash (gpointer data, GError **error)
{
  __builtin_trap ();
}

static GBytes *
hang (gpointer data, GError **error)
{
  poll (NULL, 0, -1);
  return NULL;
}

static GBytes *
copy (gpointer bytes, GError **error)
{
  return take_text (g_strndup (g_bytes_get_data (bytes, NULL), 1));
}

static void
assert_fails (KpUnprivilegedFunc func, gpointer data, gint64 deadline_us, KpErrorCode code,
              const char *text)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (kp_unprivileged_run (func, data, -1, deadline_us, &error));
  g_assert_error (error, KP_ERROR, (int) code);
  g_assert_nonnull (strstr (error->message, text));
}

static void
test_failures (void)
{
  assert_fails (fail, NULL, KP_NO_DEADLINE, KP_ERROR_MALFORMED, "bad file");
  assert_fails (crash, NULL, KP_NO_DEADLINE, KP_ERROR_FAILED, "it crashed");
  assert_fails (hang, NULL, kp_deadline_after (50), KP_ERROR_TIMEOUT, "in time");
}

static void
test_shrunken_file (void)
{
  kp_autofd int fd = open (g_get_tmp_dir (), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  g_autoptr (GBytes) mapped = NULL;

  g_assert_no_errno (ftruncate (fd, 1));
  mapped = kp_file_map (fd, FALSE);
  g_assert_no_errno (ftruncate (fd, 0));
  assert_fails (copy, mapped, KP_NO_DEADLINE, KP_ERROR_FAILED, "cut short");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/unprivileged/identity", test_identity);
  g_test_add_func ("/unprivileged/not-dumpable", test_not_dumpable);
  g_test_add_func ("/unprivileged/only-reads", test_only_reads);
  g_test_add_func ("/unprivileged/failures", test_failures);
  g_test_add_func ("/unprivileged/shrunken-file", test_shrunken_file);
  return g_test_run ();
}
