#include <fcntl.h>
#include <string.h>

#include "host/collect/kernel-symbols.h"
#include "host/collect/perf-event.h"
#include "host/doctor/doctor.h"
#include "host/qemu/cpus.h"
#include "host/qemu/kernel-file.h"
#include "kvm/probe/probe.h"
#include "src/arch/arch.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/privileges.h"

#define TRACEFS "/sys/kernel/tracing"
#define AS_ROOT "sudo kvmprof doctor"
#define CLOSE_THE_GAP "Close the gap above."
#define CONFIDENTIALITY "lockdown=confidentiality"

static void
add_gap (KpChecks *checks, const char *id, const char *summary, const char *remedy,
         const char *command)
{
  kp_checks_add (checks, &(KpCheck){ id, KP_CHECK_GAP, summary, remedy, command });
}

static gboolean
exists (const char *path)
{
  return g_file_test (path, G_FILE_TEST_EXISTS);
}

static void
check_cpu (KpChecks *checks)
{
  g_autofree char *vendor = kp_cpus_read_field ("vendor_id");
  const char *module = kp_cpus_find_kvm_module ();

  if (module != NULL)
    kp_checks_pass (checks, "cpu", "%s; guest stacks start from %s", vendor,
                    g_str_equal (module, "kvm_amd") ? "the vCPU's registers"
                                                    : "a search, and a few in a hundred are cut");
  else
    add_gap (checks, "cpu",
             "The CPU offers neither VT-x nor AMD-V, so only QEMU's side can be seen",
             "Turn it on in the firmware or, if this host is a VM, turn on nested virtualization.",
             NULL);
}

static void
check_kvm (KpChecks *checks)
{
  g_autofree char *command = g_strconcat ("sudo modprobe ", kp_cpus_find_kvm_module (), NULL);

  if (kp_cpus_find_kvm_module () == NULL)
    return;
  if (exists ("/dev/kvm"))
    kp_checks_pass (checks, "kvm", "KVM is loaded");
  else
    add_gap (checks, "kvm", "There is no /dev/kvm", "Load KVM:", command);
}

static gboolean
may_sample (gboolean with_kernel)
{
  struct perf_event_attr attr = kp_perf_attr_new (PERF_COUNT_SW_CPU_CLOCK);
  kp_autofd int fd = -1;

  attr.exclude_kernel = !with_kernel;
  fd = kp_perf_event_open (&attr, 0, FALSE, -1);
  return fd >= 0;
}

static void
check_permissions (KpChecks *checks)
{
  g_autoptr (GError) error = NULL;

  if (may_sample (TRUE)) {
    kp_checks_pass (checks, "permissions", "The kernel and %s can be sampled",
                    geteuid () == 0 ? "every QEMU" : "your own QEMU");
  } else if (geteuid () != 0 && errno == EACCES) {
    add_gap (checks, "permissions",
             may_sample (FALSE) ? "Only your own QEMU's code can be sampled, not the kernel"
                                : "Nothing can be sampled",
             "Run kvmprof with sudo, or let every user sample the kernel in their own processes:",
             "sudo sysctl kernel.perf_event_paranoid=1");
  } else {
    kp_perf_event_fail (&error);
    add_gap (checks, "permissions", error->message, NULL, NULL);
  }
}

static void
check_host_symbols (KpChecks *checks)
{
  g_autoptr (KpKallsyms) symbols = kp_kernel_symbols_load (NULL, NULL);

  if (symbols != NULL)
    kp_checks_pass (checks, "host-symbols", "The host's kernel has names");
  else
    add_gap (checks, "host-symbols", "The host's kernel hides its addresses",
             geteuid () == 0 ? "Show them to root:" : "Run kvmprof with sudo, or show them to all:",
             geteuid () == 0 ? "sudo sysctl kernel.kptr_restrict=1"
                             : "sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1");
}

static gboolean
mentions (const char *folder, const char *name, const char *text)
{
  g_autofree char *contents = kp_kernel_file_read (folder, name);

  return contents != NULL && strstr (contents, text) != NULL;
}

/* Without securityfs, only the mode that the kernel was booted in can be told. */
static gboolean
has_lockdown (const char *mode)
{
  g_autofree char *chosen = g_strdup_printf ("[%s]", mode);
  g_autofree char *argument = g_strconcat ("lockdown=", mode, NULL);

  return mentions ("/sys/kernel/security", "lockdown", chosen) ||
         mentions ("/proc", "cmdline", argument);
}

static gboolean
is_locked_down (void)
{
  return has_lockdown ("confidentiality");
}

/* Returns: (nullable): NULL unless the argument comes from a place that this command changes. */
static const char *
find_unlocking_command (void)
{
  if (exists ("/usr/sbin/grubby"))
    return "sudo grubby --update-kernel=ALL --args=lockdown=integrity";
  if (exists ("/usr/sbin/update-grub") && mentions ("/etc/default", "grub", CONFIDENTIALITY))
    return "sudo sed -i s/" CONFIDENTIALITY "/lockdown=integrity/ /etc/default/grub && "
           "sudo update-grub";
  return NULL;
}

static void
check_lockdown (KpChecks *checks)
{
  const char *id = "lockdown";
  const char *summary = "The mode 'confidentiality' forbids looking into the kernel";

  if (mentions ("/proc", "cmdline", CONFIDENTIALITY))
    add_gap (checks, id, summary,
             "Change it to lockdown=integrity in the kernel's boot arguments, and reboot.",
             find_unlocking_command ());
  else if (is_locked_down ())
    add_gap (
        checks, id, summary,
        "No boot argument chose it, so the kernel's build did, or something wrote to "
        "/sys/kernel/security/lockdown. Change that and reboot, since the mode can't be lowered.",
        NULL);
  else if (has_lockdown ("integrity"))
    kp_checks_pass (checks, id, "The mode is 'integrity', which allows sampling and BPF");
  else
    kp_checks_pass (checks, id, "The kernel shows no lockdown");
}

/* No command is offered: a distribution's newest kernel may lack the same, and on a derived one,
 * such as Proxmox, the usual package is a different kernel. */
static void
check_btf (KpChecks *checks)
{
  const KpBpfLack *lack = kp_bpf_find_lack (TRUE);
  g_autofree char *summary = NULL;

  if (lack == NULL) {
    kp_checks_pass (checks, "btf", "The kernel describes its own types and KVM's");
    return;
  }
  summary = g_strdup_printf (
      "%s can't be measured, since %s. CPU samples can, without callers in the guest",
      kp_bpf_find_lack (FALSE) != NULL ? "Guest stacks, waits, exits and disk requests"
                                       : "Guest stacks and exits",
      lack->cause);
  add_gap (checks, "btf", summary, lack->remedy, NULL);
}

static void
check_bpf (KpChecks *checks)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProbe) probe = kp_probe_new (1, &error);
  const gboolean is_forbidden = g_error_matches (error, KP_ERROR, KP_ERROR_PERMISSION);
  g_autofree char *summary = NULL;

  if (probe != NULL && kp_probe_get_tick_program (probe) >= 0) {
    kp_checks_pass (checks, "bpf", "The program that takes guest stacks loads");
    return;
  }
  summary = g_strconcat (
      "Guest stacks can't be taken: ", error != NULL ? error->message : KP_BPF_REFUSED, NULL);
  if (is_locked_down () || kp_bpf_find_lack (TRUE) != NULL || !exists ("/sys/module/kvm"))
    add_gap (checks, "bpf", summary, CLOSE_THE_GAP, NULL);
  else if (geteuid () != 0)
    add_gap (checks, "bpf", summary, KP_UNLOCK_BPF, AS_ROOT);
  else if (is_forbidden)
    add_gap (checks, "bpf", summary, "Run kvmprof on the host itself, not in a container.", NULL);
  else
    add_gap (checks, "bpf", summary, KP_REPORT_BPF, NULL);
}

static void
check_tracepoints (KpChecks *checks)
{
  const char *id = "tracepoints";

  if (is_locked_down () || kp_bpf_find_lack (TRUE) != NULL || !exists ("/sys/module/kvm"))
    add_gap (checks, id, "KVM's exits can't be traced", CLOSE_THE_GAP, NULL);
  else if (kp_probe_find_isa () != KP_ISA_VMX)
    kp_checks_pass (checks, id, "On this CPU, tracing exits needs only BPF");
  else if (faccessat (AT_FDCWD, TRACEFS "/events/kvm/kvm_exit", F_OK, AT_EACCESS) == 0)
    kp_checks_pass (checks, id, "KVM's exits can be traced");
  else if (errno == EACCES)
    kp_checks_add (checks, &(KpCheck){ id, KP_CHECK_UNKNOWN, "Only root may look for KVM's",
                                       "Ask as root:", AS_ROOT });
  else if (!exists (TRACEFS "/events"))
    add_gap (checks, id, "tracefs is not mounted, so some exits will have no guest function",
             "Mount it:", "sudo mount -t tracefs none " TRACEFS);
  else
    add_gap (checks, id, "KVM has no tracepoints, so exits can't be measured",
             "Boot a kernel that is built with CONFIG_EVENT_TRACING.", NULL);
}

void
kp_doctor_check_host (KpChecks *checks)
{
  static void (*const all[]) (KpChecks *) = {
    check_cpu,      check_kvm, check_permissions, check_host_symbols,
    check_lockdown, check_btf, check_bpf,         check_tracepoints,
  };

  if (kp_arch_native () == NULL) {
    add_gap (checks, "cpu", "kvmprof records only on x86-64 hosts",
             "Record with perf, and read its file with 'kvmprof report':",
             "sudo perf record --call-graph dwarf --all-cpus sleep 10");
    return;
  }
  for (gsize i = 0; i < G_N_ELEMENTS (all); i++)
    all[i](checks);
}
