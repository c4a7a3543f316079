#include "host/sampler/recorder.h"

#include <sys/utsname.h>

#include "host/sampler/host-kernel.h"
#include "host/sampler/host-list.h"
#include "host/sampler/role-probe.h"
#include "host/sampler/source.h"
#include "src/base/privileges.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

/* Sources count a thread's last moments a little after perf has told of its end. */
#define KEEP_ENDED_THREADS_NS (5 * KP_NS_PER_S)

#define MAX_DELIVERY_NS (200 * KP_NS_PER_MS)

static const KpSource *const sources[] = {
  &kp_cpu_source,   &kp_schedule_source, &kp_disk_source,
  &kp_limit_source, &kp_memory_source,   &kp_setting_source,
};

struct _KpRecorder {
  KpSession session;
  gpointer states[G_N_ELEMENTS (sources)];
  KpKallsyms *given_symbols;   /* (nullable): the user's list, once it has been fitted. */
  KpHostKernel *kernel_loader; /* Set while it works. */
  guint64 last_tick_ns;
};

static void
add_gap (KpRecorder *self, const char *id, const char *summary, const char *remedy)
{
  kp_writer_set_gap (self->session.writer, &(KpGap){ id, summary, remedy });
}

static void
await_phase (const KpSession *session, KpGuestPhase phase)
{
  while (kp_guest_get_phase (session->guest) < phase)
    g_main_context_iteration (session->context, TRUE);
}

static gboolean
attach_to_guest (KpRecorder *self, const KpRecordOptions *options, GError **error)
{
  KpSession *session = &self->session;
  g_auto (KpGuestLinks) links = kp_vm_get_guest_links (session->vm);
  KpDomain *domain = kp_vm_get_domain (session->vm);
  KpGuestConfig config = options->guest;
  g_autoptr (GError) failure = NULL;
  g_autoptr (KpProbe) probe = NULL;

  if (!kp_sampler_sees_kernel (session->sampler)) {
    add_gap (self, KP_GAP_PERMISSION,
             "Only QEMU's own code was sampled, not the kernel or the guest",
             KP_UNLOCK_HOST_KERNEL);
    return TRUE;
  }
  if (!kp_vm_is_qemu (session->vm) && !session->uses_kvm) {
    add_gap (self, "not-a-vm", "The process is not QEMU, and has no guest",
             "'kvmprof list' shows the running VMs.");
    return TRUE;
  }

  config.pid = kp_vm_get_pid (session->vm);
  config.vm_name = kp_vm_get_name (session->vm);
  config.is_libvirt_domain = domain != NULL;
  config.is_encrypted = links.is_encrypted;
  config.agent_socket_path = links.agent_socket_path;
  config.vsock_cid = links.vsock_cid;
  if (domain == NULL) {
    config.qemu_ga_socket_path = links.qemu_ga_socket_path;
  } else if (links.qemu_ga_socket_path != NULL) {
    config.qemu_ga_command = kp_domain_run_agent_command;
    config.qemu_ga_data = domain;
    config.ref_qemu_ga_data = (gpointer (*) (gpointer)) kp_domain_ref;
    config.unref_qemu_ga_data = (GDestroyNotify) kp_domain_free;
  }
  config.probe = probe = kp_probe_new (1, &failure);
  config.probe_failure = failure;
  g_main_context_push_thread_default (session->context);
  session->guest = kp_guest_new (&config, &kp_session_guest_callbacks, session, error);
  g_main_context_pop_thread_default (session->context);
  if (session->guest == NULL)
    return FALSE;
  if (config.stacks != KP_GUEST_STACKS_OFF)
    session->probe = g_steal_pointer (&probe);
  await_phase (session, KP_GUEST_ATTACHED);
  if (kp_guest_get_error (session->guest) == NULL)
    return TRUE;
  g_propagate_error (error, g_error_copy (kp_guest_get_error (session->guest)));
  return FALSE;
}

static gboolean
load_given_kallsyms (KpRecorder *self, const char *path, GError **error)
{
  g_autofree char *summary = NULL;

  if (path == NULL)
    return TRUE;
  self->given_symbols = kp_host_kernel_finish (kp_host_kernel_load (path), error);
  if (self->given_symbols == NULL)
    return FALSE;
  if (!kp_sampler_sees_kernel (self->session.sampler) ||
      kp_host_list_fit (self->given_symbols, path))
    return TRUE;
  g_clear_pointer (&self->given_symbols, kp_kallsyms_free);
  summary = g_strdup_printf ("'%s' was set aside: it is not of the kernel that the host is running",
                             path);
  add_gap (self, "host-symbols-mismatch", summary, "Give a copy of this kernel's /proc/kallsyms.");
  return TRUE;
}

static void
note_pause (KpRecorder *self)
{
  g_autofree char *reason = kp_vm_explain_pause (self->session.vm);

  if (reason != NULL)
    kp_writer_set_fact (self->session.writer, KP_FACT_PAUSED, "%s", reason);
}

static void
note_facts (KpRecorder *self)
{
  static const char *const scopes[] = {
    [KP_SCOPE_CGROUP] = "cgroup", [KP_SCOPE_CPUS] = "cpus", [KP_SCOPE_THREADS] = "threads"
  };
  const KpSession *session = &self->session;
  g_autoptr (GDateTime) now = g_date_time_new_now_local ();
  g_autofree char *started = g_date_time_format (now, KP_STARTED_FORMAT);
  KpWriter *writer = session->writer;
  struct utsname host;

  kp_writer_set_fact (writer, KP_FACT_NAME, "%s", kp_vm_get_name (session->vm));
  kp_writer_set_fact (writer, KP_FACT_PID, "%d", kp_vm_get_pid (session->vm));
  if (kp_vm_get_uuid (session->vm) != NULL)
    kp_writer_set_fact (writer, KP_FACT_UUID, "%s", kp_vm_get_uuid (session->vm));
  kp_writer_set_fact (writer, KP_FACT_FREQUENCY, "%u", session->frequency_hz);
  kp_writer_set_fact (writer, KP_FACT_STARTED, "%s", started);
  kp_writer_set_fact (writer, "recording.scope", "%s",
                      scopes[kp_sampler_get_scope (session->sampler)]);
  kp_writer_set_fact (writer, "recording.kvmprof", "%s", KP_VERSION);
  kp_writer_set_fact (writer, KP_FACT_HOST_ARCH, "%s", session->arch->name);
  if (uname (&host) == 0)
    kp_writer_set_fact (writer, KP_FACT_HOST_KERNEL, "%s", host.release);
}

KpRecorder *
kp_recorder_new (const KpVm *vm, const KpRecordOptions *options, KpSink sink, GError **error)
{
  g_autoptr (KpRecorder) self = g_new0 (KpRecorder, 1);
  KpSession *session = &self->session;
  const pid_t pid = kp_vm_get_pid (vm);

  *session = (KpSession){ vm,
                          kp_arch_native (),
                          options->frequency_hz,
                          kp_writer_new (sink),
                          kp_vm_uses_kvm (vm),
                          .max_exits_per_s = options->max_exits_per_s };
  session->context = g_main_context_new ();
  session->frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  session->sampler = kp_sampler_new (pid, session->arch, options->frequency_hz, error);
  if (session->sampler == NULL)
    return NULL;
  session->host =
      kp_host_stacks_new (pid, session->arch, kp_sampler_get_stack_size (session->sampler),
                          kp_sampler_get_stack_tops (session->sampler));
  session->threads = kp_host_stacks_get_threads (session->host);
  if (!kp_host_stacks_catch_up (session->host, error) ||
      !load_given_kallsyms (self, options->kallsyms_path, error) ||
      !attach_to_guest (self, options, error))
    return NULL;

  kp_role_probe_sleepers (session->host);
  kp_sampler_add_side_band (session->sampler, kp_host_stacks_note_record, session->host);
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    self->states[i] = sources[i]->open (session);
  note_pause (self);
  if (session->guest != NULL && options->awaits_symbols)
    await_phase (session, KP_GUEST_NAMED);
  return g_steal_pointer (&self);
}

void
kp_recorder_free (KpRecorder *self)
{
  if (self == NULL)
    return;
  if (self->kernel_loader != NULL)
    kp_kallsyms_free (kp_host_kernel_finish (self->kernel_loader, NULL));
  kp_kallsyms_free (self->given_symbols);
  kp_sampler_free (self->session.sampler);
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    if (self->states[i] != NULL && sources[i]->close != NULL)
      sources[i]->close (self->states[i]);
  kp_guest_free (self->session.guest);
  kp_probe_free (self->session.probe);
  g_main_context_unref (self->session.context);
  kp_host_stacks_free (self->session.host);
  kp_writer_free (self->session.writer);
  g_array_unref (self->session.frames);
  g_free (self);
}

/* The kernel's own list is the better one, unless it hides its addresses. */
static void
name_the_kernel (KpRecorder *self)
{
  g_autoptr (GError) error = NULL;
  KpKallsyms *symbols;

  if (self->kernel_loader == NULL)
    return;
  symbols = kp_host_kernel_finish (g_steal_pointer (&self->kernel_loader), &error);
  if (symbols == NULL)
    symbols = g_steal_pointer (&self->given_symbols);
  g_clear_pointer (&self->given_symbols, kp_kallsyms_free);

  if (symbols != NULL)
    kp_host_stacks_set_kernel_symbols (self->session.host, symbols);
  else if (g_error_matches (error, KP_ERROR, KP_ERROR_PERMISSION))
    add_gap (self, "host-symbols", "The host's kernel hides its addresses, so it has no names",
             geteuid () == 0 ? "Run 'sysctl kernel.kptr_restrict=1' on the host."
                             : KP_UNLOCK_HOST_KERNEL);
  else
    add_gap (self, "host-symbols", error->message, "Give the host's symbols with --kallsyms.");
}

gboolean
kp_recorder_start (KpRecorder *self, GError **error)
{
  KpSession *session = &self->session;
  g_autoptr (GPtrArray) threads = NULL;

  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    if (self->states[i] != NULL && sources[i]->prepare != NULL)
      sources[i]->prepare (self->states[i]);
  if (!kp_sampler_start (session->sampler, error))
    return FALSE;
  session->start_ns = self->last_tick_ns = kp_now_ns ();
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    if (self->states[i] != NULL && sources[i]->start != NULL)
      sources[i]->start (self->states[i]);

  /* Samples wait in the queue meanwhile, and the side band takes over from here. */
  note_facts (self);
  kp_host_stacks_catch_up (session->host, NULL);
  /* Only now does kallsyms list our BPF programs. */
  if (kp_sampler_sees_kernel (session->sampler))
    self->kernel_loader = kp_host_kernel_load (NULL);

  threads = kp_threads_list (session->threads);
  for (guint i = 0; i < threads->len; i++)
    kp_writer_set_thread (session->writer, g_ptr_array_index (threads, i));
  return TRUE;
}

static void
note_lost (gpointer data, const char *source, guint64 count)
{
  KpSession *session = data;

  kp_writer_add_lost (session->writer, source, count);
  if (count > 0 && g_str_equal (source, KP_SOURCE_SIDE_BAND))
    kp_host_stacks_catch_up (session->host, NULL);
}

static void
tick (KpRecorder *self, guint64 now_ns)
{
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    if (self->states[i] != NULL && sources[i]->tick != NULL)
      sources[i]->tick (self->states[i], now_ns);
  kp_sampler_report_lost (self->session.sampler, note_lost, &self->session);
  self->last_tick_ns = now_ns;
}

gboolean
kp_recorder_step (KpRecorder *self, GError **error)
{
  KpSession *session = &self->session;
  guint64 now_ns;

  if (!kp_sampler_follow_cpus (session->sampler))
    add_gap (self, "host-cpus", "A CPU was plugged into the host, and was not sampled",
             "Record again.");

  /* A backlog must not hold up the chunks, or the recording's end. */
  if (self->kernel_loader == NULL || kp_host_kernel_is_loaded (self->kernel_loader)) {
    name_the_kernel (self);
    session->delivered_ns = kp_sampler_deliver (session->sampler, kp_now_ns () + MAX_DELIVERY_NS);
  }
  for (int i = 0; i < 64 && g_main_context_iteration (session->context, FALSE); i++)
    continue;

  /* Chunks end on the recording's whole seconds, which is where people cut it with --time. */
  now_ns = kp_now_ns ();
  if (kp_session_elapsed_ns (session, now_ns) / KP_NS_PER_S ==
          kp_session_elapsed_ns (session, self->last_tick_ns) / KP_NS_PER_S &&
      !kp_writer_is_full (session->writer))
    return TRUE;

  tick (self, now_ns);
  kp_sampler_follow_helpers (session->sampler);
  kp_threads_forget_ended (session->threads, now_ns - MIN (now_ns, KEEP_ENDED_THREADS_NS));
  return kp_writer_flush (session->writer, kp_session_elapsed_ns (session, now_ns), error);
}

guint64
kp_recorder_get_elapsed_ns (const KpRecorder *self)
{
  return kp_session_elapsed_ns (&self->session, kp_now_ns ());
}

gboolean
kp_recorder_finish (KpRecorder *self, const char *ended_by, GError **error)
{
  KpSession *session = &self->session;
  guint64 end_ns;

  kp_sampler_stop (session->sampler);
  session->has_stopped = TRUE;
  tick (self, kp_now_ns ());
  end_ns = kp_session_elapsed_ns (session, self->last_tick_ns);
  name_the_kernel (self);
  session->delivered_ns = kp_sampler_deliver (session->sampler, G_MAXUINT64);
  if (session->guest != NULL)
    kp_guest_end (session->guest);
  while (session->guest != NULL && kp_guest_get_phase (session->guest) < KP_GUEST_ENDED) {
    g_main_context_iteration (session->context, TRUE);
    if (kp_writer_is_full (session->writer) && !kp_writer_flush (session->writer, end_ns, error))
      return FALSE;
  }
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++)
    if (self->states[i] != NULL && sources[i]->finish != NULL)
      sources[i]->finish (self->states[i]);

  if (!kp_vm_has_exited (session->vm))
    note_pause (self);
  kp_writer_set_fact (session->writer, KP_FACT_ENDED_BY, "%s", ended_by);
  return kp_writer_finish (session->writer, end_ns, error);
}
