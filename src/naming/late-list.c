#include "src/naming/late-list.h"

/* Code that was generated or loaded later is in no list, so a few frames may miss. */
#define POOR_FIT_DIVISOR 5

static gboolean
is_candidate (const KpFrame *frame)
{
  if (!kp_frame_is_nameless (frame))
    return FALSE;
  return frame->mapping.path == NULL ? frame->offset != 0 && frame->mapping.boot == 0
                                     : g_str_equal (frame->mapping.path, KP_KERNEL_PATH);
}

gboolean
kp_late_list_name (const KpKallsyms *list, KpFrame *frame)
{
  const gboolean is_placed = frame->mapping.path != NULL;
  KpFrame found;

  if (!is_candidate (frame))
    return FALSE;
  found = kp_kallsyms_locate (list, frame->layer,
                              frame->offset + (is_placed ? kp_kallsyms_get_origin (list) : 0));
  if (found.name == NULL || (is_placed && found.function_offset != frame->function_offset))
    return FALSE;
  if (is_placed)
    frame->name = found.name;
  else
    *frame = found;
  return TRUE;
}

const KpKallsyms *
kp_late_list_choose (KpProfile *profile, const KpSymbolOrigins *origins, KpLayer layer)
{
  const KpKernelFiles *files = kp_symbol_origins_get_kernel (origins, layer);
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  const char *gap_id = kp_kernel_mismatch_gap_id (layer);
  guint n_frames = 0, n_missed = 0;
  gboolean is_disproved = FALSE;

  if (files->list == NULL || kp_profile_has_gap (profile, gap_id))
    return NULL;
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    KpFrame frame = *kp_stack_table_get_frame (stacks, id);

    /* Where the recording had names, what it left nameless is no test of the list. */
    if (frame.kind != KP_FRAME_CODE || frame.layer != layer)
      continue;
    if (frame.name != NULL)
      return NULL;
    is_disproved |= is_candidate (&frame) && frame.mapping.path == NULL &&
                    kp_kallsyms_is_disproved_by (files->list, frame.offset);
    n_frames += is_candidate (&frame);
    n_missed += is_candidate (&frame) && !kp_late_list_name (files->list, &frame);
  }
  if (!is_disproved && n_missed <= n_frames / POOR_FIT_DIVISOR)
    return files->list;

  kp_profile_set_gap_printf (profile, gap_id, "Copy /proc/kallsyms before that system reboots",
                             "%s is not used: it misses %u of %u addresses, so it is of another "
                             "kernel or boot",
                             files->list_option, n_missed, n_frames);
  return NULL;
}
