/* CPU time: a stack at every tick of the clock. */
#include "host/sampler/source.h"
#include "host/target/kernel-file.h"
#include "src/base/time.h"

typedef struct {
  KpSession *session;
  char *online_cpus; /* NULL once they have changed. */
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
connect_snapshots (gpointer guest, int cpu, int event_fd, GError **error)
{
  return kp_guest_set_snapshot_output (guest, cpu, event_fd, error);
}

static char *
list_online_cpus (void)
{
  return kp_kernel_file_read ("/sys/devices/system/cpu", "online");
}

static gpointer
open_source (KpSession *session)
{
  int program_fd = session->guest != NULL ? kp_guest_get_sampler_program (session->guest) : -1;
  g_autoptr (GError) error = NULL;

  if (program_fd >= 0 &&
      !kp_sampler_add_snapshots (session->sampler, connect_snapshots, session->guest, &error)) {
    kp_writer_set_gap (session->writer,
                       &(KpGap){ "guest-stacks", "Guest samples have no callers", error->message });
    program_fd = -1;
  }
  kp_sampler_add_clock (session->sampler, program_fd, take_tick, session);
  return g_memdup2 (&(Clock){ session, list_online_cpus () }, sizeof (Clock));
}

/* The kernel drops a CPU's events when it goes offline, and doesn't bring them back with it. */
static void
watch_cpus (gpointer data, guint64 now_ns)
{
  Clock *self = data;
  g_autofree char *online_cpus = list_online_cpus ();

  if (self->online_cpus == NULL || g_strcmp0 (online_cpus, self->online_cpus) == 0)
    return;
  g_clear_pointer (&self->online_cpus, g_free);
  kp_writer_set_gap (
      self->session->writer,
      &(KpGap){ "host-cpus",
                "A host CPU went offline or came online; one that came online was not sampled",
                "Record again." });
}

static void
close_source (gpointer data)
{
  g_free (((Clock *) data)->online_cpus);
  g_free (data);
}

const KpSource kp_cpu_source = { .open = open_source, .tick = watch_cpus, .close = close_source };
