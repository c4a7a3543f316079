#include "src/confine/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/fd.h"
#include "src/base/time.h"

/* A child that lives, or with no pid all those of one name that have ended. */
typedef struct {
  const char *name; /* Interned. */
  GPid pid;
  guint64 cpu_ns;
} Account;

/* Children are reaped on any thread. */
G_LOCK_DEFINE_STATIC (accounts);
static GList *accounts;

static Account *
open_account (const char *name, GPid pid)
{
  for (GList *link = accounts; link != NULL; link = link->next)
    if (((Account *) link->data)->pid == pid &&
        (pid != 0 || ((Account *) link->data)->name == name))
      return link->data;
  accounts = g_list_prepend (accounts, g_memdup2 (&(Account){ name, pid }, sizeof (Account)));
  return accounts->data;
}

guint64
kp_child_get_cpu_ns (GPid pid)
{
  clockid_t clock;

  return clock_getcpuclockid (pid, &clock) == 0 ? kp_read_clock_ns (clock) : 0;
}

static void
update_account (Account *account)
{
  const guint64 cpu_ns = account->pid != 0 ? kp_child_get_cpu_ns (account->pid) : 0;

  account->cpu_ns = MAX (account->cpu_ns, cpu_ns);
}

static void
close_account (GPid pid)
{
  Account *account;

  G_LOCK (accounts);
  account = open_account (NULL, pid);
  update_account (account);
  open_account (account->name, 0)->cpu_ns += account->cpu_ns;
  accounts = g_list_remove (accounts, account);
  g_free (account);
  G_UNLOCK (accounts);
}

KpChildTimes
kp_children_get_cpu_times (const char *name)
{
  KpChildTimes times = { 0 };

  G_LOCK (accounts);
  for (GList *link = accounts; link != NULL; link = link->next) {
    Account *account = link->data;

    update_account (account);
    *(g_strcmp0 (account->name, name) == 0 ? &times.named_ns : &times.others_ns) += account->cpu_ns;
  }
  G_UNLOCK (accounts);
  return times;
}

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
  G_LOCK (accounts);
  open_account (g_intern_string (command->pdata[1]), pid);
  G_UNLOCK (accounts);
  *link = g_steal_pointer (&ours);
  return pid;
}

char *
kp_child_end (GPid pid)
{
  int status = 0;

  kill (pid, SIGKILL);
  close_account (pid);
  TEMP_FAILURE_RETRY (waitpid (pid, &status, 0));
  if (WIFSIGNALED (status) && WTERMSIG (status) != SIGKILL)
    return g_strdup_printf ("it crashed (%s)", g_strsignal (WTERMSIG (status)));
  if (WIFEXITED (status) && WEXITSTATUS (status) != 0)
    return g_strdup_printf ("it exited with status %d", WEXITSTATUS (status));
  return NULL;
}
