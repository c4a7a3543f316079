#include "host/cli/target.h"

#include "src/arch/arch.h"
#include "src/base/error.h"

void
kp_target_clear (KpTarget *self)
{
  g_free (self->domain);
  g_free (self->uri);
  g_strfreev (self->command);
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
  if (self->uri != NULL && self->domain == NULL)
    return kp_fail (error, KP_ERROR_USAGE, "--connect is for --domain; leave it out");
  return TRUE;
}

KpVm *
kp_target_open (const KpTarget *self, gboolean for_agent, GError **error)
{
  KpDomain *domain;

  if (self->command != NULL)
    return kp_vm_launch (self->command, error);
  if (self->domain == NULL)
    return kp_vm_open_pid (self->pid, error);
  domain = kp_domain_open (self->uri, self->domain, for_agent, error);
  return domain != NULL ? kp_vm_open_domain (domain, error) : NULL;
}

gboolean
kp_target_check_host (GError **error)
{
  return kp_arch_native () != NULL ||
         kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "kvmprof looks into VMs only on x86-64 hosts; here, record with perf and give "
                  "the file to 'kvmprof report'");
}
