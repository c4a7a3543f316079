#include "host/top/cpu-meter.h"

#include <unistd.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "kvm/probe/descriptors.h"
#include "src/base/time.h"
#include "src/profile/histogram.h"
#include "src/profile/roles.h"

#define KVM_DEBUGFS "/sys/kernel/debug/kvm"
#define READINGS_PER_SEARCH 10

typedef struct {
  pid_t tid;
  guint64 system_ticks;
  guint64 run_ns;
  guint64 queue_ns;
} Vcpu;

struct _KpCpuMeter {
  const KpVm *vm;
  GArray *vcpus;
  gboolean uses_kvm;
  char *kvm_folder; /* (nullable) */
  KpExitCounter *counter;
  GArray *vcpu_fds; /* (nullable): for the counter, if that folder can't be read. */
  guint readings_to_search;
  guint64 time_ns; /* 0 before the first reading. */
  guint64 all_ticks;
  guint64 guest_ticks;
  guint64 n_exits;
};

KpCpuMeter *
kp_cpu_meter_new (const KpVm *vm, KpExitCounter *counter)
{
  KpCpuMeter *self = g_new0 (KpCpuMeter, 1);

  self->vm = vm;
  self->counter = counter;
  self->vcpus = g_array_new (FALSE, FALSE, sizeof (Vcpu));
  return self;
}

void
kp_cpu_meter_free (KpCpuMeter *self)
{
  g_array_unref (self->vcpus);
  g_clear_pointer (&self->vcpu_fds, g_array_unref);
  g_free (self->kvm_folder);
  g_free (self);
}

/* Adds to @gains what @vcpu has done since its last reading. */
static gboolean
read_vcpu (Vcpu *vcpu, Vcpu *gains)
{
  g_autofree char *schedstat = kp_proc_read (vcpu->tid, "schedstat");
  char *rest;
  guint64 run_ns;
  KpProcStat stat;

  if (schedstat == NULL)
    return FALSE;
  run_ns = kp_take_gain (g_ascii_strtoull (schedstat, &rest, 10), &vcpu->run_ns);
  gains->run_ns += run_ns;
  gains->queue_ns += kp_take_gain (g_ascii_strtoull (rest, NULL, 10), &vcpu->queue_ns);
  if (run_ns > 0 && kp_proc_read_stat (vcpu->tid, &stat))
    gains->system_ticks += kp_take_gain (stat.system_ticks, &vcpu->system_ticks);
  return TRUE;
}

static gboolean
is_new_vcpu (const KpCpuMeter *self, pid_t tid)
{
  g_autofree char *name = NULL;
  KpProcStat stat;
  KpRole role;

  for (guint i = 0; i < self->vcpus->len; i++)
    if (g_array_index (self->vcpus, Vcpu, i).tid == tid)
      return FALSE;
  name = kp_proc_read (tid, "comm");
  if (name != NULL && kp_role_from_name (name, &role))
    return role == KP_ROLE_VCPU;
  return kp_proc_read_stat (tid, &stat) && stat.guest_ticks > 0;
}

static void
find_vcpus (KpCpuMeter *self)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (kp_vm_get_pid (self->vm));

  for (guint i = 0; i < tids->len; i++) {
    Vcpu vcpu = { g_array_index (tids, pid_t, i) };

    if (is_new_vcpu (self, vcpu.tid) && read_vcpu (&vcpu, &(Vcpu){ 0 }))
      g_array_append_val (self->vcpus, vcpu);
  }
}

static gboolean
read_exits (const KpCpuMeter *self, guint64 *n_exits)
{
  g_autofree char *text = NULL;

  if (self->vcpu_fds != NULL)
    return kp_exit_counter_read (self->counter, kp_vm_get_pid (self->vm), self->vcpu_fds, n_exits);
  text = self->kvm_folder != NULL ? kp_kernel_file_read (self->kvm_folder, "exits") : NULL;
  if (text != NULL)
    *n_exits = g_ascii_strtoull (text, NULL, 10);
  return text != NULL;
}

/* Returns: (transfer full) (nullable) */
static char *
find_kvm_folder (pid_t pid)
{
  g_autofree char *prefix = g_strdup_printf ("%d-", pid);
  g_autoptr (GDir) folder = g_dir_open (KVM_DEBUGFS, 0, NULL);
  const char *name;

  while (folder != NULL && (name = g_dir_read_name (folder)) != NULL)
    if (g_str_has_prefix (name, prefix))
      return g_build_filename (KVM_DEBUGFS, name, NULL);
  return NULL;
}

/* debugfs comes first, since it needs no BPF and takes one read for all the vCPUs. */
static void
find_exits (KpCpuMeter *self)
{
  if (self->kvm_folder == NULL)
    self->kvm_folder = find_kvm_folder (kp_vm_get_pid (self->vm));
  g_clear_pointer (&self->vcpu_fds, g_array_unref);
  if (read_exits (self, &self->n_exits))
    return;
  self->vcpu_fds = kp_descriptors_list (kp_vm_get_pid (self->vm), KP_VCPU_LINK);
  read_exits (self, &self->n_exits);
}

/* Returns: whether any vCPU is known. */
static gboolean
read_vcpus (KpCpuMeter *self, Vcpu *gains)
{
  for (guint i = self->vcpus->len; i-- > 0;)
    if (!read_vcpu (&g_array_index (self->vcpus, Vcpu, i), gains))
      g_array_remove_index_fast (self->vcpus, i);
  return self->vcpus->len > 0;
}

gboolean
kp_cpu_meter_read (KpCpuMeter *self, KpLoad *load)
{
  const guint64 now_ns = kp_now_ns ();
  const double seconds = (double) (now_ns - self->time_ns) / KP_NS_PER_S;
  const double tick_rate = (double) KP_NS_PER_S / (double) sysconf (_SC_CLK_TCK) / seconds;
  Vcpu vcpus = { 0 };
  const gboolean has_vcpus = read_vcpus (self, &vcpus);
  guint64 all_ticks, guest_ticks, n_exits;
  gboolean has_run;
  KpProcStat stat;

  if (!kp_proc_read_process_stat (kp_vm_get_pid (self->vm), &stat))
    return FALSE;
  all_ticks = kp_take_gain (stat.user_ticks + stat.system_ticks, &self->all_ticks);
  has_run = all_ticks > 0;
  guest_ticks = kp_take_gain (stat.guest_ticks, &self->guest_ticks);

  /* Emulated vCPUs run the guest as QEMU's own code. */
  if (self->time_ns > 0 && has_vcpus && self->uses_kvm) {
    load->values[KP_LOAD_GUEST_NS] = (double) guest_ticks * tick_rate;
    load->values[KP_LOAD_EXIT_NS] = (double) vcpus.system_ticks * tick_rate;
    all_ticks -= MIN (all_ticks, guest_ticks + vcpus.system_ticks);
  }
  if (self->time_ns > 0)
    load->values[KP_LOAD_QEMU_NS] = (double) all_ticks * tick_rate;
  if (has_vcpus)
    load->values[KP_LOAD_STEAL_NS] = (double) vcpus.queue_ns / seconds;
  if (read_exits (self, &n_exits))
    load->values[KP_LOAD_EXITS] = (double) kp_take_gain (n_exits, &self->n_exits) / seconds;

  /* vCPUs come when a VM starts or is given more, and neither happens without CPU time. */
  if (self->time_ns == 0 || (has_run && (!has_vcpus || self->readings_to_search-- == 0))) {
    find_vcpus (self);
    self->uses_kvm = self->uses_kvm || kp_vm_uses_kvm (self->vm);
    if (self->uses_kvm)
      find_exits (self);
    self->readings_to_search = READINGS_PER_SEARCH;
  }
  self->time_ns = now_ns;
  return !has_vcpus || vcpus.run_ns > 0;
}
