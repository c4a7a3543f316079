/* CPU time: a stack at every tick of the clock. */
#include "host/sampler/source.h"
#include "src/base/figure.h"
#include "src/base/time.h"

typedef struct {
  KpSession *session;
  gboolean has_told;
} Clock;

typedef struct {
  KpSession *session;
  KpThread *thread;
  KpEvent event;
} Tick;

static void
write_tick (gpointer data, const KpFrame *frames, guint n_frames)
{
  g_autofree Tick *tick = data;

  tick->event.stack = kp_writer_add_stack (tick->session->writer, frames, n_frames);
  kp_writer_add_event (tick->session->writer, tick->thread, &tick->event);
  kp_thread_unref (tick->thread);
}

static void
take_tick (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  KpSession *session = data;
  KpThread *thread = kp_session_get_sampled_thread (session, record);
  Tick *tick;

  if (thread == NULL)
    return;
  tick = g_new (Tick, 1);
  *tick = (Tick){ session, kp_thread_ref (thread) };
  tick->event = (KpEvent){
    .kind = KP_EVENT_CPU,
    .time_ns = kp_session_elapsed_ns (session, record->time_ns),
    .weight_ns = KP_NS_PER_S / session->frequency_hz,
    .count = 1,
    .cpu = record->cpu,
  };
  kp_session_unwind (session, thread, record, snapshot, write_tick, tick);
}

static gboolean
connect_snapshots (gpointer probe, int cpu, int event_fd, GError **error)
{
  return kp_probe_set_output (probe, cpu, event_fd, error);
}

static gpointer
open_source (KpSession *session)
{
  int program_fd = session->probe != NULL ? kp_probe_get_tick_program (session->probe) : -1;
  g_autoptr (GError) error = NULL;

  if (program_fd >= 0 &&
      !kp_sampler_add_snapshots (session->sampler, connect_snapshots, session->probe, &error)) {
    kp_writer_set_gap (session->writer,
                       &(KpGap){ "guest-stacks", "Guest samples have no callers", error->message });
    program_fd = -1;
  }
  kp_sampler_add_clock (session->sampler, program_fd, take_tick, session);
  return g_memdup2 (&(Clock){ session }, sizeof (Clock));
}

/* Only a user who may not sample whole CPUs has a clock for each thread. */
static void
tell_of_brief_threads (gpointer data, guint64 now_ns)
{
  Clock *self = data;
  const KpSession *session = self->session;
  g_autofree char *summary = NULL;

  if (self->has_told || kp_sampler_get_scope (session->sampler) != KP_SCOPE_THREADS ||
      !kp_threads_have_any_ended (session->threads))
    return;
  summary = g_strdup_printf ("Threads came and went, and each one's first %s can't be sampled",
                             kp_figure_time (KP_NS_PER_S / session->frequency_hz).text);
  kp_writer_set_gap (session->writer,
                     &(KpGap){ "brief-threads", summary, "Run kvmprof with sudo, or raise -F." });
  self->has_told = TRUE;
}

const KpSource kp_cpu_source = { .open = open_source,
                                 .tick = tell_of_brief_threads,
                                 .close = g_free };
