#include "host/sampler/role-probe.h"

#include "host/sampler/sampler.h"

#define PROBE_HZ 199
#define PROBE_MS 25
#define MAX_PROBES 20

gboolean
kp_role_probe_sleepers (KpHostStacks *host)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (kp_host_stacks_get_threads (host));
  gboolean any_ran = FALSE;

  for (guint i = 0; i < threads->len; i++) {
    g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
    KpThread *thread = g_ptr_array_index (threads, i);
    KpProcSyscall syscall;

    if (!kp_thread_knows_role (thread) &&
        !kp_host_stacks_unwind_sleeper (host, thread, &syscall, frames))
      any_ran = TRUE;
  }
  return any_ran;
}

static void
take_tick (gpointer host, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  KpThread *thread = kp_threads_find (kp_host_stacks_get_threads (host), (pid_t) record->tid);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  /* Even a tick in the guest carries QEMU's own stack. */
  if (thread != NULL && record->type == PERF_RECORD_SAMPLE && !kp_thread_knows_role (thread))
    kp_host_stacks_unwind_sample (host, thread, record, frames);
}

KpHostStacks *
kp_role_probe (pid_t pid, const KpArch *arch)
{
  KpHostStacks *host = kp_host_stacks_new (pid, arch, 0, NULL);
  g_autoptr (KpSampler) sampler = NULL;

  if (!kp_host_stacks_catch_up (host, NULL) || !kp_role_probe_sleepers (host))
    return host;
  sampler = kp_sampler_new (pid, arch, PROBE_HZ, NULL);
  if (sampler == NULL)
    return host;
  kp_sampler_add_clock (sampler, -1, take_tick, host);
  if (!kp_sampler_start (sampler, NULL))
    return host;

  for (guint i = 0; i < MAX_PROBES && kp_role_probe_sleepers (host); i++) {
    g_usleep (PROBE_MS * G_TIME_SPAN_MILLISECOND);
    kp_sampler_deliver (sampler, G_MAXUINT64);
  }
  kp_sampler_stop (sampler);
  kp_sampler_deliver (sampler, G_MAXUINT64);
  return host;
}
