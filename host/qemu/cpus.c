#include "host/qemu/cpus.h"

#include <sys/sysinfo.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"

/* @name: a file with a list. A container may hide it. */
static KpCpus *
list (const char *name)
{
  g_autofree char *text = kp_kernel_file_read ("/sys/devices/system/cpu", name);

  if (text == NULL)
    text = g_strdup_printf ("0-%d", get_nprocs () - 1);
  return kp_cpus_parse (text);
}

KpCpus *
kp_cpus_list_present (void)
{
  return list ("present");
}

KpCpus *
kp_cpus_list_online (void)
{
  return list ("online");
}

KpCpus *
kp_cpus_list_shared (void)
{
  g_autofree char *status = kp_proc_read (1, "status");
  g_autofree char *inits_text = kp_kernel_file_get_field (status, "Cpus_allowed_list");
  g_autofree char *isolated_text = kp_kernel_file_read ("/sys/devices/system/cpu", "isolated");
  g_autoptr (KpCpus) inits = kp_cpus_parse (inits_text);
  g_autoptr (KpCpus) isolated = kp_cpus_parse (isolated_text);
  g_autoptr (KpCpus) online = kp_cpus_list_online ();
  g_autoptr (KpCpus) usable = kp_cpus_intersect (inits, online);

  return kp_cpus_subtract (usable, isolated);
}

char *
kp_cpus_read_field (const char *key)
{
  g_autofree char *text = kp_kernel_file_read ("/proc", "cpuinfo");
  g_autofree char *start = g_strconcat ("\n", key, "\t", NULL);
  const char *line = text != NULL ? strstr (text, start) : NULL;
  const char *colon = line != NULL ? strchr (line, ':') : NULL;

  return colon != NULL ? g_strstrip (g_strndup (colon + 1, strcspn (colon + 1, "\n")))
                       : g_strdup ("");
}

const char *
kp_cpus_find_kvm_module (void)
{
  g_autofree char *flags = kp_cpus_read_field ("flags");

  if (strstr (flags, " svm ") != NULL)
    return "kvm_amd";
  return strstr (flags, " vmx ") != NULL ? "kvm_intel" : NULL;
}
