/* CPU time: each tick of the clock is an event. */
#include "src/record/subject.h"

static gpointer
open_subject (KpRecordContext *context)
{
  return context;
}

static void
feed (gpointer data, const KpInput *input)
{
  KpRecordContext *context = data;
  g_autoptr (KpStack) stack = kp_stacks_take (context->stacks, input);
  KpLiveThread *thread = kp_record_get_thread (context, input->tid);
  const guint64 elapsed_ns = kp_record_elapsed_ns (context, input->time_ns);
  KpTickRow tick;
  KpEvent event;

  kp_input_read_row (input, &tick, sizeof tick);
  /* The last digits of a time are noise, and would be a sixth of the file. */
  event = (KpEvent){ .kind = KP_EVENT_CPU,
                     .time_ns = elapsed_ns - elapsed_ns % KP_NS_PER_US,
                     .weight_ns = tick.period_ns,
                     .count = 1 + MIN (tick.n_skipped, G_MAXUINT16),
                     .cpu = tick.cpu };
  kp_stack_add_event (stack, thread, &event);
  event.kind = KP_EVENT_NET;
  if (context->has_network && thread->thread.role != KP_ROLE_WORKER)
    kp_stack_add_event (stack, thread, &event);
}

const KpSubject kp_cpu_subject = { open_subject, feed };
