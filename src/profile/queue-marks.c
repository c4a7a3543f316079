#include "src/profile/queue-marks.h"

#include "src/profile/cut-reason.h"

KpStackId
kp_queue_marks_add (KpProfile *profile, const KpEvent *event)
{
  KpStackTable *table = kp_profile_get_stacks (profile);
  const KpFrame marker =
      kp_frame_marker (event->flags & KP_EVENT_THROTTLED ? KP_FRAME_THROTTLED : KP_FRAME_QUEUED,
                       KP_LAYER_HOST_KERNEL, NULL);
  /* A stack that is as deep as any may be gives up its last frame. */
  const KpStackId stack = kp_stack_table_get_depth (table, event->stack) < KP_STACK_MAX_DEPTH
                              ? event->stack
                              : kp_stack_table_get_caller (table, event->stack);

  return kp_stack_table_push (table, stack, kp_stack_table_add_frame (table, &marker));
}

gboolean
kp_queue_marks_make_event (KpProfile *profile, const KpTally *tally, KpEvent *event)
{
  const gboolean is_throttled = g_str_equal (tally->key.label, KP_BUDGET_THROTTLED);
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_NOT_TAKEN));

  if (!g_str_equal (tally->key.name, KP_TALLY_BUDGET) || tally->key.thread_id == 0 ||
      tally->sum == 0 || !(is_throttled || g_str_equal (tally->key.label, KP_BUDGET_RUN_QUEUE)))
    return FALSE;
  *event = (KpEvent){ .time_ns = tally->from_ns,
                      .span_ns = tally->to_ns - tally->from_ns,
                      .weight_ns = tally->sum,
                      .stack = kp_stack_table_add (kp_profile_get_stacks (profile), &cut, 1),
                      .thread_id = tally->key.thread_id,
                      .kind = KP_EVENT_QUEUE,
                      .flags = is_throttled ? KP_EVENT_THROTTLED : 0 };
  return TRUE;
}
