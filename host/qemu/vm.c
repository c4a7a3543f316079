#include "host/qemu/vm.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include "host/qemu/platform.h"
#include "host/qemu/proc.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/pidfd.h"
#include "src/profile/facts.h"

struct _KpVm {
  pid_t pid;
  int pidfd; /* Unlike the pid, it can't come to mean another process. */
  gboolean is_qemu;
  char *name;
  KpQemuArgs *args;
  KpDomain *domain;
  KpPlatformEntry entry;
  const char *label;
  GStringChunk *strings; /* Owns those of the two above. */
};

/* A domain tells what only root could read without it. */
static void
identify (KpVm *self)
{
  g_autofree char *label = NULL;

  if (self->is_qemu)
    self->entry = kp_platform_identify (
        self->args, self->domain != NULL ? kp_domain_get_xml (self->domain) : NULL, self->strings);
  label = kp_tenancy_label (&self->entry.tenancy, kp_vm_get_name (self));
  self->label = g_string_chunk_insert (self->strings, label);
}

static KpVm *
vm_new (pid_t pid, char **argv, GError **error)
{
  g_autoptr (KpVm) self = g_atomic_rc_box_new0 (KpVm);
  g_autofree char *program = kp_proc_read_link (pid, "exe");

  self->pid = pid;
  self->strings = g_string_chunk_new (64);
  self->pidfd = kp_pidfd_open (pid);
  if (self->pidfd < 0) {
    kp_fail_errno (error, "Can't watch process %d", pid);
    return NULL;
  }
  self->is_qemu = kp_qemu_is_program (argv[0]) || (program != NULL && kp_qemu_is_program (program));
  self->args = kp_qemu_args_parse ((const char *const *) argv);
  self->name = g_strdup (kp_qemu_args_get (self->args, "name", "guest"));
  if (self->name == NULL)
    self->name = g_path_get_basename (argv[0]);
  identify (self);
  return g_steal_pointer (&self);
}

KpVm *
kp_vm_open_pid (pid_t pid, GError **error)
{
  /* top -H and perf show thread ids, which people then pass on. */
  const pid_t process = kp_proc_get_process (pid);
  g_auto (GStrv) argv = kp_proc_read_argv (process);

  if (process == 0) {
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "There is no process %d; 'kvmprof list' shows the running VMs", pid);
    return NULL;
  }
  if (argv[0] == NULL) {
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "Process %d is a kernel thread or has ended; 'kvmprof list' shows the running VMs",
             pid);
    return NULL;
  }
  return vm_new (process, argv, error);
}

KpVm *
kp_vm_open_if_qemu (pid_t pid)
{
  g_autofree char *program = kp_proc_read_link (pid, "exe");
  g_autoptr (KpVm) self = NULL;

  /* Reading a command line takes the process's memory lock, so others are spared it. */
  if (program == NULL || kp_qemu_is_program (program))
    self = kp_vm_open_pid (pid, NULL);
  return self != NULL && self->is_qemu ? g_steal_pointer (&self) : NULL;
}

GPtrArray *
kp_vm_find_all (void)
{
  g_autoptr (GArray) pids = kp_proc_list_processes ();
  GPtrArray *vms = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_vm_free);

  for (guint i = 0; i < pids->len; i++) {
    KpVm *vm = kp_vm_open_if_qemu (g_array_index (pids, pid_t, i));

    if (vm != NULL)
      g_ptr_array_add (vms, vm);
  }
  return vms;
}

static gboolean
runs_domain (const KpVm *self, const KpDomain *domain)
{
  return g_strcmp0 (kp_vm_get_uuid (self), kp_domain_get_uuid (domain)) == 0;
}

static KpVm *
open_by_pid_file (const KpDomain *domain)
{
  g_autofree char *path = kp_domain_get_pid_file (domain);
  g_autofree char *text = NULL;
  g_autoptr (KpVm) self = NULL;

  if (g_file_get_contents (path, &text, NULL, NULL))
    self = kp_vm_open_pid ((pid_t) g_ascii_strtoll (text, NULL, 10), NULL);
  return self != NULL && runs_domain (self, domain) ? g_steal_pointer (&self) : NULL;
}

gboolean
kp_vm_may_run_domain (const KpVm *self, const KpDomain *domain)
{
  g_autoptr (KpVm) named = open_by_pid_file (domain);

  return named == NULL || named->pid == self->pid;
}

/* A libvirt in a container keeps its files elsewhere, and counts pids differently. */
static KpVm *
open_by_search (const KpDomain *domain, GError **error)
{
  g_autoptr (GPtrArray) vms = kp_vm_find_all ();

  for (guint i = vms->len; i-- > 0;)
    if (!runs_domain (g_ptr_array_index (vms, i), domain))
      g_ptr_array_remove_index (vms, i);
  if (vms->len == 1)
    return g_ptr_array_steal_index (vms, 0);
  kp_fail (
      error, KP_ERROR_NOT_FOUND,
      "%s QEMU process here claims to be domain '%s'; find it with 'sudo kvmprof list' and give "
      "its --pid",
      vms->len == 0 ? "No" : "More than one", kp_domain_get_name (domain));
  return NULL;
}

KpVm *
kp_vm_open_domain (KpDomain *domain, GError **error)
{
  KpVm *self = open_by_pid_file (domain);

  if (self == NULL)
    self = open_by_search (domain, error);
  if (self == NULL) {
    kp_domain_free (domain);
    return NULL;
  }
  self->is_qemu = TRUE;
  kp_vm_set_domain (self, domain);
  return self;
}

static void
clear (gpointer data)
{
  KpVm *self = data;

  kp_clear_fd (&self->pidfd);
  kp_domain_free (self->domain);
  kp_qemu_args_free (self->args);
  g_string_chunk_free (self->strings);
  g_free (self->name);
}

KpVm *
kp_vm_ref (KpVm *self)
{
  return g_atomic_rc_box_acquire (self);
}

void
kp_vm_free (KpVm *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

void
kp_vm_set_domain (KpVm *self, KpDomain *domain)
{
  kp_domain_free (self->domain);
  self->domain = domain;
  if (domain != NULL)
    identify (self);
}

pid_t
kp_vm_get_pid (const KpVm *self)
{
  return self->pid;
}

const char *
kp_vm_get_name (const KpVm *self)
{
  if (self->entry.name != NULL)
    return self->entry.name;
  return self->domain != NULL ? kp_domain_get_name (self->domain) : self->name;
}

const char *
kp_vm_get_label (const KpVm *self)
{
  return self->label;
}

const KpTenancy *
kp_vm_get_tenancy (const KpVm *self)
{
  return &self->entry.tenancy;
}

const char *
kp_vm_get_affinity (const KpVm *self)
{
  return self->entry.affinity;
}

const KpQemuArgs *
kp_vm_get_args (const KpVm *self)
{
  return self->args;
}

const char *
kp_vm_get_uuid (const KpVm *self)
{
  return kp_qemu_args_get (self->args, "uuid", "uuid");
}

KpDomain *
kp_vm_get_domain (const KpVm *self)
{
  return self->domain;
}

gboolean
kp_vm_is_qemu (const KpVm *self)
{
  return self->is_qemu;
}

gboolean
kp_vm_uses_kvm (const KpVm *self)
{
  /* Another user's descriptors are hidden, and then the command line has to do. */
  if (!kp_proc_has_open (self->pid, ""))
    return kp_qemu_args_ask_for_kvm (self->args);
  return kp_proc_has_open (self->pid, KP_VCPU_FD);
}

gboolean
kp_vm_await_exit (const KpVm *self, int timeout_ms)
{
  struct pollfd exit = { self->pidfd, POLLIN };

  return TEMP_FAILURE_RETRY (poll (&exit, 1, timeout_ms)) > 0;
}

gboolean
kp_vm_has_exited (const KpVm *self)
{
  return kp_vm_await_exit (self, 0);
}

/* A halted KVM vCPU sleeps in the kernel; a paused one, on a condition variable in QEMU. */
static gboolean
has_left_kvm (const KpVm *self)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (self->pid);
  gboolean saw_vcpu = FALSE;

  for (guint i = 0; i < tids->len; i++) {
    const pid_t tid = g_array_index (tids, pid_t, i);
    g_autofree char *name = kp_proc_read (tid, "comm");
    KpProcSyscall syscall;
    KpProcStat stat;

    if (name == NULL || !kp_proc_read_stat (tid, &stat) ||
        (stat.guest_ticks == 0 && !g_str_has_suffix (name, "/KVM")))
      continue;
    if (!kp_proc_read_syscall (tid, &syscall) || syscall.number != SYS_futex ||
        (syscall.args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
      return FALSE;
    saw_vcpu = TRUE;
  }
  return saw_vcpu;
}

char *
kp_vm_explain_pause (const KpVm *self)
{
  const char *irqchip = kp_qemu_args_get (self->args, "machine", "kernel-irqchip");
  KpProcStat stat;

  if (kp_proc_read_stat (self->pid, &stat) && g_ascii_toupper (stat.state) == 'T')
    return g_strdup (KP_PAUSED_BY_SIGNAL " ('kill -CONT' continues it)");
  if (self->domain != NULL)
    return kp_domain_explain_pause (self->domain);
  /* Without KVM's interrupt controller, a halted vCPU waits in QEMU too. */
  if (g_strcmp0 (irqchip, "off") != 0 && has_left_kvm (self))
    return g_strdup ("QEMU had stopped its vCPUs ('info status' in its monitor says why)");
  return NULL;
}

KpGuestLinks
kp_vm_get_guest_links (const KpVm *self)
{
  if (self->domain != NULL)
    return kp_guest_links_from_xml (kp_domain_get_xml (self->domain));
  return kp_guest_links_from_args (self->pid, self->args);
}
