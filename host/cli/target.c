#include "host/cli/target.h"

#include "host/cli/terminal.h"
#include "host/qemu/domain-search.h"
#include "host/qemu/lookup.h"
#include "src/arch/arch.h"
#include "src/base/error.h"

#define QUIET_WAIT_MS 3000

void
kp_target_clear (KpTarget *self)
{
  g_free (self->domain);
  g_free (self->uri);
  g_strfreev (self->command);
  kp_launch_free (self->launch);
}

GStrv
kp_target_take_command (KpTarget *self, char **argv)
{
  g_autoptr (GStrvBuilder) ours = g_strv_builder_new ();

  for (; *argv != NULL && !g_str_equal (*argv, "--"); argv++)
    g_strv_builder_add (ours, *argv);
  if (*argv != NULL)
    self->command = g_strdupv (argv + 1);
  return g_strv_builder_end (ours);
}

static int
count_choices (const KpTarget *self)
{
  return (self->domain != NULL) + (self->pid != 0) + (self->command != NULL);
}

gboolean
kp_target_is_given (const KpTarget *self)
{
  return count_choices (self) > 0;
}

gboolean
kp_target_check (const KpTarget *self, char **strays, gboolean is_required, GError **error)
{
  if (strays[0] != NULL)
    return kp_fail (error, KP_ERROR_USAGE,
                    "Unexpected '%s'; put --domain before a domain, or -- before a command",
                    strays[0]);
  if (count_choices (self) > 1 || (is_required && !kp_target_is_given (self)) ||
      (self->command != NULL && self->command[0] == NULL))
    return kp_fail (error, KP_ERROR_USAGE,
                    "Name one VM, with --domain NAME, --pid PID or -- and a QEMU command line; "
                    "'kvmprof list' shows those that run");
  if (self->uri != NULL && self->domain == NULL && self->pid == 0)
    return kp_fail (error, KP_ERROR_USAGE, "--connect is for --domain and --pid; leave it out");
  return TRUE;
}

KpVm *
kp_target_await_launch (const KpTarget *self, GError **error)
{
  g_autoptr (GError) delay = NULL;
  KpVm *vm = kp_launch_await_vm (self->launch, QUIET_WAIT_MS, &delay);

  if (vm != NULL)
    return vm;
  if (delay->code == KP_ERROR_TIMEOUT)
    kp_terminal_say ("Waiting for %s (pid %d) to bring up a QEMU; Ctrl-C leaves it running",
                     self->command[0], kp_launch_get_pid (self->launch));
  return kp_launch_await_vm (self->launch, -1, error);
}

static KpVm *
open_pid (const KpTarget *self, gboolean for_agent, GError **error)
{
  KpVm *vm = kp_vm_open_pid (self->pid, error);

  if (vm != NULL && !kp_domain_search_await (vm, self->uri, for_agent))
    kp_terminal_say ("libvirt doesn't answer, so this VM is taken to be a plain QEMU");
  return vm;
}

KpVm *
kp_target_open (KpTarget *self, gboolean for_agent, GError **error)
{
  if (self->command != NULL) {
    self->launch = kp_launch_new (self->command, error);
    return self->launch != NULL ? kp_target_await_launch (self, error) : NULL;
  }
  if (self->domain == NULL)
    return open_pid (self, for_agent, error);
  return kp_vm_look_up (self->uri, self->domain, for_agent, error);
}

void
kp_target_leave (const KpTarget *self, const GError *failure)
{
  g_autoptr (GPtrArray) vms = self->launch != NULL ? kp_launch_list_vms (self->launch) : NULL;

  if (vms == NULL || vms->len == 0)
    return;
  for (guint i = 0; i < vms->len; i++)
    kp_terminal_say ("%s is left running, as pid %d%s; shut its guest down when you are done",
                     kp_vm_get_name (vms->pdata[i]), kp_vm_get_pid (vms->pdata[i]),
                     kp_launch_is_relayed (self->launch) ? ", and its output is no longer passed on"
                                                         : "");
  if (!kp_launch_holds_terminal (self->launch))
    return;

  /* Otherwise the guest would get half of what is typed for the shell. */
  if (failure != NULL)
    kp_terminal_say ("%s", failure->message);
  kp_terminal_say ("This terminal is its console, so kvmprof waits until it ends");
  for (guint i = 0; i < vms->len; i++)
    kp_vm_await_exit (vms->pdata[i], -1);
}

gboolean
kp_target_check_host (GError **error)
{
  return kp_arch_native () != NULL ||
         kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "kvmprof looks into VMs only on x86-64 hosts; here, record with perf and give "
                  "the file to 'kvmprof report'");
}
