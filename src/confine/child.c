#include "src/confine/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/fd.h"

static void
leave_terminal (gpointer data)
{
  setsid ();
}

GPid
kp_child_start (const char *path, const char *const *argv, KpLink **link, GError **error)
{
  static const char *const environment[] = { NULL };
  const GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO |
                            G_SPAWN_STDOUT_TO_DEV_NULL |
                            (KP_SANITIZED ? 0 : G_SPAWN_STDERR_TO_DEV_NULL);
  g_autoptr (GPtrArray) command = g_ptr_array_new ();
  g_autoptr (KpLink) ours = NULL;
  kp_autofd int theirs = -1;
  int ends[2];
  GPid pid;

  if (socketpair (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
    kp_fail_errno (error, "cannot make its socket");
    return 0;
  }
  ours = kp_link_new (ends[0]);
  theirs = ends[1];

  g_ptr_array_add (command, (gpointer) path);
  do
    g_ptr_array_add (command, (gpointer) *argv);
  while (*argv++ != NULL);
  if (!g_spawn_async_with_pipes_and_fds (NULL, (const char *const *) command->pdata, environment,
                                         flags, leave_terminal, NULL, -1, -1, -1, &theirs,
                                         &(int){ KP_CHILD_FD }, 1, &pid, NULL, NULL, NULL, error))
    return 0;
  *link = g_steal_pointer (&ours);
  return pid;
}

char *
kp_child_end (GPid pid)
{
  int status = 0;

  kill (pid, SIGKILL);
  TEMP_FAILURE_RETRY (waitpid (pid, &status, 0));
  if (WIFSIGNALED (status) && WTERMSIG (status) != SIGKILL)
    return g_strdup_printf ("it crashed (%s)", g_strsignal (WTERMSIG (status)));
  if (WIFEXITED (status) && WEXITSTATUS (status) != 0)
    return g_strdup_printf ("it exited with status %d", WEXITSTATUS (status));
  return NULL;
}
