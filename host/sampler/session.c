#include "host/sampler/session.h"

typedef struct {
  GArray *frames;
  KpStackReady ready;
  gpointer data;
} Question;

static void
take_guest_stack (gpointer session, guint64 id, const KpFrame *frames, guint n_frames)
{
  g_autofree Question *question = GSIZE_TO_POINTER (id);
  g_autoptr (GArray) stack = question->frames;

  g_array_prepend_vals (stack, frames, n_frames);
  question->ready (question->data, (const KpFrame *) stack->data, stack->len);
}

static void
take_guest_gap (gpointer session, const KpGap *gap)
{
  kp_writer_set_gap (((KpSession *) session)->writer, gap);
}

static void
take_guest_fact (gpointer session, const char *key, const char *value)
{
  kp_writer_set_fact (((KpSession *) session)->writer, key, "%s", value);
}

static void
take_guest_loss (gpointer session, const char *label, guint64 count)
{
  kp_writer_add_lost (((KpSession *) session)->writer, label, count);
}

const KpGuestCallbacks kp_session_guest_callbacks = {
  .stack = take_guest_stack,
  .gap = take_guest_gap,
  .fact = take_guest_fact,
  .lost = take_guest_loss,
};

KpThread *
kp_session_get_sampled_thread (const KpSession *self, const KpPerfRecord *record)
{
  if (record->type != PERF_RECORD_SAMPLE)
    return NULL;
  return kp_threads_identify (self->threads, (pid_t) record->pid, (pid_t) record->tid);
}

void
kp_session_ask_guest (KpSession *self, const KpGuestSample *sample, GArray *host_frames,
                      KpStackReady ready, gpointer data)
{
  Question *question = g_new (Question, 1);
  const KpFrame guest = kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL);

  *question = (Question){ host_frames, ready, data };
  if (host_frames == NULL)
    question->frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  if (self->guest != NULL && (sample->in_guest || sample->snapshot != NULL))
    kp_guest_submit (self->guest, GPOINTER_TO_SIZE (question), sample);
  else
    take_guest_stack (self, GPOINTER_TO_SIZE (question), &guest, sample->in_guest ? 1 : 0);
}

void
kp_session_unwind (KpSession *self, KpThread *thread, const KpPerfRecord *sample,
                   const KpPerfRecord *snapshot, KpStackReady ready, gpointer data)
{
  KpGuestSample guest = { kp_perf_sample_is_in_guest (sample), sample->sample.ip };
  GArray *frames = g_array_set_size (self->frames, 0);

  if (snapshot != NULL) {
    guest.snapshot = snapshot->sample.raw.data;
    guest.snapshot_size = snapshot->sample.raw.size;
  }
  if (guest.in_guest)
    kp_thread_set_role (thread, KP_ROLE_VCPU);
  else
    kp_host_stacks_unwind_sample (self->host, thread, sample, frames);
  if (guest.in_guest || guest.snapshot != NULL)
    kp_session_ask_guest (self, &guest, g_array_copy (frames), ready, data);
  else
    ready (data, (const KpFrame *) frames->data, frames->len);
}
