/* Settings that remedies depend on. Each is picked by name, so no secret can slip in. */
#include <sched.h>
#include <unistd.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "host/sampler/source.h"
#include "src/profile/facts.h"

static void
note (KpSession *session, const char *key, const char *value)
{
  if (value != NULL)
    kp_writer_set_fact (session->writer, key, "%s", value);
}

/* Such as "1201=1;1202=2-3": the TIDs that may not use every CPU, and the CPUs that they may. */
static void
note_pinning (KpSession *session)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (session->threads);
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
  note (session, KP_FACT_PINNING, pins->len > 0 ? pins->str + 1 : NULL);
}

/* Without the user, the host and the parameters, which may be private. */
static void
note_libvirt (KpSession *session)
{
  KpDomain *domain = kp_vm_get_domain (session->vm);
  g_autofree char *uri = domain != NULL ? kp_domain_get_uri (domain) : NULL;

  if (uri != NULL)
    note (session, KP_FACT_LIBVIRT,
          strstr (uri, "/session") != NULL ? "qemu:///session" : "qemu:///system");
}

static gpointer
open_source (KpSession *session)
{
  g_autofree char *host_cpus = kp_kernel_file_read ("/sys/devices/system/cpu", "online");
  g_autofree char *poll_ns = kp_kernel_file_read ("/sys/module/kvm/parameters", "halt_poll_ns");

  note (session, KP_FACT_HOST_CPUS, host_cpus);
  note (session, KP_FACT_HALT_POLL, poll_ns);
  note (session, KP_FACT_KVMCLOCK,
        kp_qemu_args_get (kp_vm_get_args (session->vm), "cpu", "kvmclock"));
  note_pinning (session);
  note_libvirt (session);
  return NULL;
}

const KpSource kp_setting_source = { open_source };
