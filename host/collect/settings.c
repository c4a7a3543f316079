/* What is recorded and how, and the settings that remedies depend on. Each is picked by name, so no
 * secret can slip in. */
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/collect/subject.h"
#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"

typedef struct {
  KpVm *vm;
  char *reason; /* (nullable) */
} Pause;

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

static void
describe_vm (const KpCollection *vm)
{
  KpDomain *domain = kp_vm_get_domain (vm->vm);
  g_autofree char *uri = domain != NULL ? kp_domain_get_uri (domain) : NULL;

  kp_collection_set_fact (vm, KP_FACT_NAME, kp_vm_get_name (vm->vm));
  kp_collection_set_number (vm, KP_FACT_PID, vm->pid);
  kp_collection_set_fact (vm, KP_FACT_UUID, kp_vm_get_uuid (vm->vm));
  kp_collection_set_fact (vm, KP_FACT_KVMCLOCK,
                          kp_qemu_args_get (kp_vm_get_args (vm->vm), "cpu", "kvmclock"));
  describe_pinning (vm);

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
  const KpCollector *collector = vm->collector;
  struct utsname host;

  kp_collection_set_number (vm, KP_FACT_FREQUENCY, collector->options.frequency_hz);
  kp_collection_set_fact (vm, "recording.scope", scopes[kp_events_get_scope (collector->events)]);
  kp_collection_set_fact (vm, "recording.kvmprof", KP_VERSION);
  kp_collection_set_fact (vm, KP_FACT_HOST_ARCH, collector->arch->name);
  kp_collection_set_fact (vm, KP_FACT_HOST_KERNEL, uname (&host) == 0 ? host.release : NULL);
  kp_collection_set_fact (vm, KP_FACT_HOST_CPUS, cpus);
  kp_collection_set_fact (vm, KP_FACT_HALT_POLL, poll_ns);
  kp_kernel_symbols_report_gaps (collector->kernel, vm->feed);
}

static gpointer
add (KpCollection *vm)
{
  return vm;
}

static void
look_for_pause (gpointer data)
{
  Pause *pause = data;

  if (!kp_vm_has_exited (pause->vm))
    pause->reason = kp_vm_explain_pause (pause->vm);
}

/* Every domain begins paused, which is a fault only if it lasts to the recording's end. */
static void
take_pause (gpointer pause, gpointer data)
{
  const char *reason = ((Pause *) pause)->reason;
  const KpCollection *vm = data;

  if (vm->phase == KP_COLLECTION_ENDING || g_strcmp0 (reason, KP_PAUSED_TO_START) != 0)
    kp_collection_set_fact (vm, KP_FACT_PAUSED, reason);
}

static void
pause_free (gpointer data)
{
  Pause *pause = data;

  kp_vm_free (pause->vm);
  g_free (pause->reason);
  g_free (pause);
}

static void
ask (KpCollection *vm)
{
  static const KpErrand looking = { look_for_pause, take_pause, pause_free };

  if (vm->phase == KP_COLLECTION_STARTING) {
    describe_vm (vm);
    describe_host (vm);
  }
  kp_errands_add (vm->libvirt_errands, &looking,
                  g_memdup2 (&(Pause){ kp_vm_ref (vm->vm) }, sizeof (Pause)));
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
