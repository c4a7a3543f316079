#include "src/unwind/flat-stack.h"

#include "src/profile/cut-reason.h"

static void
append (GArray *frames, KpFrame frame)
{
  g_array_append_val (frames, frame);
}

void
kp_flat_stack_append_in_kernel (GArray *frames, KpFrame leaf)
{
  append (frames, kp_frame_marker (KP_FRAME_GUEST, leaf.layer, NULL));
  append (frames,
          kp_frame_marker (KP_FRAME_CUT, leaf.layer, kp_stack_end_id (KP_STACK_NOT_UNWOUND)));
  append (frames, leaf);
}

void
kp_flat_stack_append (GArray *frames, guint64 ip_gva)
{
  const KpLayer layer = KP_LAYER_GUEST_KERNEL;

  if (kp_gva_is_kernel (ip_gva)) {
    kp_flat_stack_append_in_kernel (
        frames, (KpFrame){ .layer = layer, .offset = ip_gva, .function_offset = ip_gva });
  } else {
    append (frames, kp_frame_marker (KP_FRAME_GUEST, layer, NULL));
    append (frames, (KpFrame){ .layer = KP_LAYER_GUEST_USER });
  }
}
