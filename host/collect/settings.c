/* What is recorded and how, and the settings that remedies depend on. Each is picked by name, so no
 * secret can slip in. */
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/collect/subject.h"
#include "host/qemu/cpus.h"
#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"

/* Such as "1201=1;1202=2-3": the TIDs that may not use every CPU, and the CPUs that they may. */
static void
describe_pinning (const KpCollection *vm)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (vm->threads);
  g_autoptr (GString) pins = g_string_new (NULL);

  for (guint i = 0; i < threads->len; i++) {
    const pid_t tid = (pid_t) ((const KpThread *) g_ptr_array_index (threads, i))->tid;
    g_autofree char *status = kp_proc_read (tid, "status");
    g_autofree char *list = kp_kernel_file_get_field (status, "Cpus_allowed_list");
    cpu_set_t allowed;

    if (list != NULL && sched_getaffinity (tid, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT (&allowed) < sysconf (_SC_NPROCESSORS_ONLN))
      g_string_append_printf (pins, ";%d=%s", tid, list);
  }
  kp_collection_set_fact (vm, KP_FACT_PINNING, pins->len > 0 ? pins->str + 1 : NULL);
}

/* Returns: (nullable): NULL for a process that is no VM. */
static const char *
name_accelerator (const KpCollection *vm)
{
  const KpQemuArgs *args = kp_vm_get_args (vm->vm);
  const char *target = strstr (kp_qemu_args_get_words (args)[0], "qemu-system-");

  if (vm->uses_kvm || !kp_vm_is_qemu (vm->vm))
    return vm->uses_kvm ? KP_ACCELERATOR_KVM : NULL;
  if (kp_qemu_args_ask_for_kvm (args))
    return KP_ACCELERATOR_FALLBACK;
  return target == NULL || strstr (target, vm->collector->arch->name) != NULL ||
                 strstr (target, "i386") != NULL
             ? KP_ACCELERATOR_TCG
             : KP_ACCELERATOR_FOREIGN;
}

/* Tools give Hyper-V's features, and a clock in local time, only to a VM for Windows. */
static void
describe_hyperv (const KpCollection *vm)
{
  static const char *const features[] = {
    "relaxed", "vapic",  "spinlocks", "vpindex", "time",
    "synic",   "stimer", "tlbflush",  "ipi",     "passthrough"
  };
  const KpQemuArgs *args = kp_vm_get_args (vm->vm);
  g_autoptr (GString) list = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (features) * 2; i++) {
    g_autofree char *key = g_strconcat (i % 2 == 0 ? "hv-" : "hv_", features[i / 2], NULL);
    const char *value = kp_qemu_args_get (args, "cpu", key);

    if (value != NULL && !g_str_equal (value, "off"))
      g_string_append_printf (list, ",%s", features[i / 2]);
  }
  if (list->len > 0 || g_strcmp0 (kp_qemu_args_get (args, "rtc", "base"), "localtime") == 0)
    kp_collection_set_fact (vm, KP_FACT_HYPERV, list->len > 0 ? list->str + 1 : "none");
}

static void
describe_cpus (const KpCollection *vm)
{
  const KpQemuArgs *args = kp_vm_get_args (vm->vm);

  kp_collection_set_fact (vm, KP_FACT_ACCELERATOR, name_accelerator (vm));
  kp_collection_set_fact (vm, KP_FACT_KVMCLOCK, kp_qemu_args_get (args, "cpu", "kvmclock"));
  kp_collection_set_fact (vm, KP_FACT_CPU_PM, kp_qemu_args_get (args, "overcommit", "cpu-pm"));
  kp_collection_set_fact (vm, KP_FACT_IRQCHIP, kp_qemu_args_get (args, "accel", "kernel-irqchip"));
  kp_collection_set_fact (vm, KP_FACT_IRQCHIP,
                          kp_qemu_args_get (args, "machine", "kernel-irqchip"));
  kp_collection_set_fact (vm, KP_FACT_IRQCHIP,
                          kp_qemu_args_get (args, "machine", "kernel_irqchip"));
  describe_hyperv (vm);
  describe_pinning (vm);
}

static void
describe_vm (const KpCollection *vm)
{
  const KpTenancy *tenancy = kp_vm_get_tenancy (vm->vm);
  KpDomain *domain = kp_vm_get_domain (vm->vm);
  g_autofree char *uri = domain != NULL ? kp_domain_get_uri (domain) : NULL;

  kp_collection_set_fact (vm, KP_FACT_NAME, kp_vm_get_name (vm->vm));
  kp_collection_set_number (vm, KP_FACT_PID, vm->pid);
  kp_collection_set_fact (vm, KP_FACT_UUID, kp_vm_get_uuid (vm->vm));
  kp_collection_set_fact (vm, KP_FACT_PLATFORM, tenancy->platform);
  kp_collection_set_fact (vm, KP_FACT_PLATFORM_ID, tenancy->id);
  kp_collection_set_fact (vm, KP_FACT_OWNER, tenancy->owner);
  kp_collection_set_fact (vm, KP_FACT_FLAVOR, tenancy->flavor);
  kp_collection_set_fact (vm, KP_FACT_AFFINITY, kp_vm_get_affinity (vm->vm));
  describe_cpus (vm);

  /* Without the user, the host and the parameters, which may be private. */
  if (uri != NULL)
    kp_collection_set_fact (vm, KP_FACT_LIBVIRT,
                            strstr (uri, "/session") != NULL ? "qemu:///session"
                                                             : "qemu:///system");
}

static void
describe_host (KpCollection *vm)
{
  static const char *const scopes[] = {
    [KP_SCOPE_CGROUP] = "cgroup", [KP_SCOPE_CPUS] = "cpus", [KP_SCOPE_THREADS] = "threads"
  };
  g_autofree char *cpus = kp_kernel_file_read ("/sys/devices/system/cpu", "online");
  g_autofree char *poll_ns = kp_kernel_file_read ("/sys/module/kvm/parameters", "halt_poll_ns");
  g_autofree char *apicv = kp_kernel_file_read ("/sys/module/kvm_intel/parameters", "enable_apicv");
  g_autofree char *avic = kp_kernel_file_read ("/sys/module/kvm_amd/parameters", "avic");
  g_autoptr (KpCpus) shared = kp_cpus_list_shared ();
  g_autofree char *shared_list = kp_cpus_format (shared);
  const KpCollector *collector = vm->collector;
  struct utsname host;

  kp_collection_set_number (vm, KP_FACT_FREQUENCY, collector->options.frequency_hz);
  kp_collection_set_fact (vm, "recording.scope", scopes[kp_events_get_scope (collector->events)]);
  kp_collection_set_fact (vm, "recording.kvmprof", KP_VERSION);
  kp_collection_set_fact (vm, KP_FACT_HOST_ARCH, collector->arch->name);
  kp_collection_set_fact (vm, KP_FACT_HOST_KERNEL, uname (&host) == 0 ? host.release : NULL);
  kp_collection_set_fact (vm, KP_FACT_HOST_CPUS, cpus);
  /* A container's PID 1 says nothing of the host's. */
  kp_collection_set_fact (vm, KP_FACT_SHARED_CPUS, kp_proc_has_host_pids () ? shared_list : NULL);
  kp_collection_set_fact (vm, KP_FACT_HALT_POLL, poll_ns);
  kp_collection_set_fact (vm, KP_FACT_APIC_ASSIST, apicv != NULL ? apicv : avic);
  kp_kernel_symbols_report_gaps (collector->kernel, vm->feed);
}

static gpointer
add (KpCollection *vm)
{
  return vm;
}

static void
ask (KpCollection *vm)
{
  if (vm->phase == KP_COLLECTION_STARTING) {
    describe_vm (vm);
    describe_host (vm);
  }
}

static void
note_start (KpCollection *vm)
{
  g_autoptr (GDateTime) now = NULL;
  g_autofree char *started = NULL;

  if (vm->phase != KP_COLLECTION_STARTING)
    return;
  now = g_date_time_new_now_local ();
  started = g_date_time_format (now, KP_STARTED_FORMAT);
  kp_collection_set_fact (vm, KP_FACT_STARTED, started);
}

const KpCollectSubject kp_collect_settings = { .add = add, .ask = ask, .read = note_start };
