#include "src/unwind/stack-end.h"

void
kp_stack_end_segment (GArray *frames, guint first, KpLayer layer, KpStackEnd end)
{
  const KpFrame cut = kp_frame_marker (KP_FRAME_CUT, layer, kp_stack_end_id (end));

  if (end != KP_STACK_WHOLE)
    g_array_append_val (frames, cut);
  for (guint low = first, high = frames->len; low + 1 < high; low++, high--) {
    const KpFrame frame = g_array_index (frames, KpFrame, low);

    g_array_index (frames, KpFrame, low) = g_array_index (frames, KpFrame, high - 1);
    g_array_index (frames, KpFrame, high - 1) = frame;
  }
}
