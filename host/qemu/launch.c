#include "host/qemu/launch.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "host/qemu/pipe-relay.h"
#include "host/qemu/proc.h"
#include "src/base/error.h"
#include "src/base/io.h"

#define POLL_US (10 * G_TIME_SPAN_MILLISECOND)
/* How long a QEMU gets to show that it is ready. It may have fallen back from KVM to TCG. */
#define KVM_PATIENCE_MS 10000
#define TCG_PATIENCE_MS 2000
#define OWN_WORK_TICKS 50
#define MAX_GENERATIONS 64

struct _KpLaunch {
  char *name;
  GPid pid;
  GHashTable *strangers; /* Processes that aren't its descendants. */
  KpPipeRelay *output;   /* (nullable), as is the next. */
  KpPipeRelay *errors;
  gboolean had_keyboard;
  pid_t qemu; /* The one that was last seen starting. */
  gint64 qemu_deadline_us;
  pid_t stand_in;
  char *failure;
};

static gboolean
terminal_has (tcflag_t mode)
{
  struct termios terminal;

  return tcgetattr (STDIN_FILENO, &terminal) == 0 && (terminal.c_lflag & mode);
}

static void
detach (gpointer data)
{
  const KpLaunch *self = data;

  setsid ();
  /* A script must outlive the relays too. */
  if (self->output != NULL || self->errors != NULL)
    (void) signal (SIGPIPE, SIG_IGN);
}

KpLaunch *
kp_launch_new (char **argv, GError **error)
{
  KpLaunch *self = g_new (KpLaunch, 1);
  g_autoptr (GError) spawn_error = NULL;
  g_autofree char *program = g_find_program_in_path (argv[0]);

  *self = (KpLaunch){ g_path_get_basename (argv[0]),     0,
                      g_hash_table_new (NULL, NULL),     kp_pipe_relay_new (STDOUT_FILENO),
                      kp_pipe_relay_new (STDERR_FILENO), terminal_has (ICANON) };
  /* A daemon then becomes our child, and not init's. */
  prctl (PR_SET_CHILD_SUBREAPER, 1);
  if (g_spawn_async_with_fds (NULL, argv, NULL,
                              G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                                  G_SPAWN_CHILD_INHERITS_STDIN | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
                              detach, self, &self->pid, -1, kp_pipe_relay_get_inlet (self->output),
                              kp_pipe_relay_get_inlet (self->errors), &spawn_error))
    return self;
  kp_fail (error, KP_ERROR_NOT_FOUND, "Can't run '%s': %s; check the command after --", argv[0],
           program == NULL ? "no such program" : spawn_error->message);
  kp_launch_free (self);
  return NULL;
}

void
kp_launch_free (KpLaunch *self)
{
  if (self == NULL)
    return;
  kp_pipe_relay_free (self->output);
  kp_pipe_relay_free (self->errors);
  g_hash_table_unref (self->strangers);
  g_free (self->failure);
  g_free (self->name);
  g_free (self);
}

pid_t
kp_launch_get_pid (const KpLaunch *self)
{
  return self->pid;
}

static pid_t
get_parent (pid_t pid)
{
  KpProcStat stat;

  return kp_proc_read_stat (pid, &stat) ? stat.parent : -1;
}

static gboolean
is_descendant (const KpLaunch *self, pid_t pid)
{
  pid_t ancestor = pid;

  if (g_hash_table_contains (self->strangers, GINT_TO_POINTER (pid)))
    return FALSE;
  for (guint i = 0; i < MAX_GENERATIONS && ancestor > 0; i++) {
    ancestor = get_parent (ancestor);
    if (ancestor == getpid ())
      return TRUE;
  }
  /* A chain that broke off may have lost a parent just now. */
  if (ancestor == 0)
    g_hash_table_add (self->strangers, GINT_TO_POINTER (pid));
  return FALSE;
}

/* Returns: (transfer full): a KpVm for each QEMU among its descendants. */
static GPtrArray *
list_qemus (const KpLaunch *self, guint *n_descendants)
{
  g_autoptr (GArray) pids = kp_proc_list_processes ();
  GPtrArray *vms = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_vm_free);

  for (guint i = 0; i < pids->len; i++) {
    const pid_t pid = g_array_index (pids, pid_t, i);
    KpVm *vm;

    if (!is_descendant (self, pid))
      continue;
    ++*n_descendants;
    vm = pid == self->stand_in ? kp_vm_open_pid (pid, NULL) : kp_vm_open_if_qemu (pid);
    if (vm != NULL)
      g_ptr_array_add (vms, vm);
  }
  return vms;
}

GPtrArray *
kp_launch_list_vms (const KpLaunch *self)
{
  return list_qemus (self, &(guint){ 0 });
}

/* A QEMU that daemonizes forks, starts a session, and forks again. */
static gboolean
will_stay (const KpLaunch *self, const KpVm *vm)
{
  const pid_t pid = kp_vm_get_pid (vm);

  return kp_qemu_args_list (kp_vm_get_args (vm), "daemonize")->len == 0 ||
         (getsid (pid) != pid && getsid (pid) != self->pid && get_parent (pid) == getpid ());
}

/* There is no guest to attach to until KVM has a vCPU. A script may also run QEMU only to ask for
 * its version, and that one never sets up a main loop. */
static gboolean
is_ready (KpLaunch *self, const KpVm *vm)
{
  const gboolean wants_kvm = kp_qemu_args_ask_for_kvm (kp_vm_get_args (vm));
  const pid_t pid = kp_vm_get_pid (vm);

  if (pid != self->qemu)
    self->qemu_deadline_us = kp_deadline_after (wants_kvm ? KVM_PATIENCE_MS : TCG_PATIENCE_MS);
  self->qemu = pid;
  return (pid == self->pid && !wants_kvm) ||
         kp_proc_has_open (pid, wants_kvm ? KP_VCPU_FD : "anon_inode:[signalfd]") ||
         g_get_monotonic_time () > self->qemu_deadline_us;
}

static KpVm *
find_vm (KpLaunch *self)
{
  guint n_descendants = 0;
  g_autoptr (GPtrArray) vms = list_qemus (self, &n_descendants);
  KpProcStat stat;

  for (guint i = 0; i < vms->len; i++)
    if (will_stay (self, vms->pdata[i]))
      return is_ready (self, vms->pdata[i]) ? g_ptr_array_steal_index (vms, i) : NULL;

  /* It may be a QEMU under another name. */
  if (vms->len > 0 || n_descendants != 1 || !kp_proc_read_process_stat (self->pid, &stat) ||
      (stat.user_ticks + stat.system_ticks < OWN_WORK_TICKS &&
       !kp_proc_has_open (self->pid, KP_VCPU_FD)))
    return NULL;
  self->stand_in = self->pid;
  return kp_vm_open_pid (self->pid, NULL);
}

static void
note_end (KpLaunch *self, int status)
{
  if (self->failure != NULL)
    return;
  if (WIFEXITED (status) && WEXITSTATUS (status) != 0)
    self->failure = g_strdup_printf ("exited with status %d", WEXITSTATUS (status));
  else if (WIFSIGNALED (status) && WTERMSIG (status) != SIGINT && WTERMSIG (status) != SIGTERM)
    self->failure = g_strdup_printf ("was ended by a signal (%s)", g_strsignal (WTERMSIG (status)));
}

gboolean
kp_launch_check (KpLaunch *self, GError **error)
{
  int status;

  if (waitpid (self->pid, &status, WNOHANG) > 0)
    note_end (self, status);
  if (self->qemu != 0 && waitpid (self->qemu, &status, WNOHANG) > 0)
    note_end (self, status);
  return self->failure == NULL ||
         kp_fail (error, KP_ERROR_FAILED, "%s %s; check that its command line works by itself",
                  self->name, self->failure);
}

/* kvmprof has no other children yet. Returns: whether any is left. */
static gboolean
reap (KpLaunch *self)
{
  pid_t pid;
  int status;

  while ((pid = waitpid (-1, &status, WNOHANG)) > 0)
    if (pid == self->pid || pid == self->qemu)
      note_end (self, status);
  return pid == 0;
}

KpVm *
kp_launch_await_vm (KpLaunch *self, int patience_ms, GError **error)
{
  const gint64 deadline_us = patience_ms >= 0 ? kp_deadline_after (patience_ms) : KP_NO_DEADLINE;

  for (; reap (self); g_usleep (POLL_US)) {
    KpVm *vm = find_vm (self);

    if (vm != NULL) {
      /* A script that failed on the way has still brought up its VM. */
      g_clear_pointer (&self->failure, g_free);
      return vm;
    }
    if (g_get_monotonic_time () > deadline_us) {
      kp_fail (error, KP_ERROR_TIMEOUT, "%s has started no QEMU yet", self->name);
      return NULL;
    }
  }
  if (kp_launch_check (self, error))
    kp_fail (
        error, KP_ERROR_NOT_FOUND,
        "%s ended, and left no QEMU running; check that it works by itself, or if libvirt starts "
        "the VM, give its --domain or --pid",
        self->name);
  return NULL;
}

gboolean
kp_launch_holds_terminal (const KpLaunch *self)
{
  return self->had_keyboard && !terminal_has (ICANON);
}

gboolean
kp_launch_takes_ctrl_c (const KpLaunch *self)
{
  return self->had_keyboard && !terminal_has (ISIG);
}

gboolean
kp_launch_is_relayed (const KpLaunch *self)
{
  return self->output != NULL || self->errors != NULL;
}
