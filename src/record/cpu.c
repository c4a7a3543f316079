/* CPU time: each tick of the clock is an event. */
#include "src/record/subject.h"

static gpointer
open_subject (KpRecordContext *context)
{
  return context;
}

static void
feed (gpointer context, const KpInput *input)
{
  g_autoptr (KpStack) stack = kp_stacks_take (((KpRecordContext *) context)->stacks, input);
  KpTickRow tick;

  kp_input_read_row (input, &tick, sizeof tick);
  kp_stack_add_event (stack, kp_record_get_thread (context, input->tid),
                      &(KpEvent){ .kind = KP_EVENT_CPU,
                                  .time_ns = kp_record_elapsed_ns (context, input->time_ns),
                                  .weight_ns = tick.period_ns,
                                  .count = 1,
                                  .cpu = tick.cpu });
}

const KpSubject kp_cpu_subject = { open_subject, feed };
