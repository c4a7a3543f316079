#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/confine/sandbox.h"
#include "src/confine/unprivileged.h"

static gboolean
describe_self (gpointer data, GByteArray *out, GError **error)
{
  const int *fds = data;
  g_autofree char *held =
      g_strdup_printf ("Kept: %d %d, dumpable: %d\n", fcntl (fds[0], F_GETFD) >= 0,
                       fcntl (fds[1], F_GETFD) >= 0, prctl (PR_GET_DUMPABLE));
  g_autofree char *status = NULL;
  gsize size;

  if (!g_file_get_contents ("/proc/self/status", &status, &size, error))
    return FALSE;
  g_byte_array_append (out, (const guint8 *) held, strlen (held));
  g_byte_array_append (out, (const guint8 *) status, size + 1);
  return TRUE;
}

static void
assert_runs_as (const char *sudo_uid, uid_t uid_if_root)
{
  const uid_t uid = geteuid () == 0 ? uid_if_root : geteuid ();
  g_autofree char *user = g_strdup_printf ("\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
  kp_autofd int kept = open ("/", O_PATH | O_CLOEXEC);
  kp_autofd int other = open ("/", O_PATH | O_CLOEXEC);
  g_autoptr (GBytes) result = NULL;
  const char *text;

  g_setenv ("SUDO_UID", sudo_uid, TRUE);
  result = kp_unprivileged_run (describe_self, (int[]){ kept, other }, kept, KP_NO_DEADLINE, NULL);
  text = g_bytes_get_data (result, NULL);
  g_assert_true (g_str_has_prefix (text, "Kept: 1 0, dumpable: 0\n"));
  g_assert_nonnull (strstr (text, user));
  g_assert_nonnull (strstr (text, "\nCapPrm:\t0000000000000000"));
  g_assert_nonnull (strstr (text, "\nNoNewPrivs:\t1"));
}

static void
test_identity (void)
{
  assert_runs_as ("1234", 1234);
  assert_runs_as ("0", KP_NOBODY);
  assert_runs_as ("", KP_NOBODY);
}

static gboolean
fail (gpointer signal_number, GByteArray *out, GError **error)
{
  (void) raise (GPOINTER_TO_INT (signal_number));
  return kp_fail (error, KP_ERROR_MALFORMED, "bad \033file");
}

static void
assert_fails (int signal_number, gint64 deadline_us, KpErrorCode code, const char *ending)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (
      kp_unprivileged_run (fail, GINT_TO_POINTER (signal_number), -1, deadline_us, &error));
  g_assert_error (error, KP_ERROR, (int) code);
  g_assert_nonnull (strstr (error->message, ending));
}

static void
test_failures (void)
{
  assert_fails (0, KP_NO_DEADLINE, KP_ERROR_MALFORMED, "bad \\x1bfile");
  assert_fails (SIGUSR1, KP_NO_DEADLINE, KP_ERROR_FAILED, "it crashed");
  assert_fails (SIGSTOP, kp_deadline_after (50), KP_ERROR_TIMEOUT, "in time");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/unprivileged/identity", test_identity);
  g_test_add_func ("/unprivileged/failures", test_failures);
  return g_test_run ();
}
