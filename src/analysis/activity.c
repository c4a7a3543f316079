#include "src/analysis/activity.h"

static const struct {
  KpLayer layer;
  const char *name;
} idle_loops[] = {
  { KP_LAYER_HOST_KERNEL, "kvm_vcpu_halt" },     { KP_LAYER_HOST_KERNEL, "kvm_vcpu_block" },
  { KP_LAYER_GUEST_KERNEL, "default_idle" },     { KP_LAYER_GUEST_KERNEL, "default_idle_call" },
  { KP_LAYER_GUEST_KERNEL, "native_safe_halt" }, { KP_LAYER_GUEST_KERNEL, "pv_native_safe_halt" },
  { KP_LAYER_GUEST_KERNEL, "poll_idle" },        { KP_LAYER_GUEST_KERNEL, "cpu_idle_poll" },
  { KP_LAYER_GUEST_KERNEL, "mwait_idle" },
};

gboolean
kp_activity_is_polling (const KpFunction *const *path, guint depth)
{
  /* An interrupt or an exit on top of an idle loop is work, so the search ends at one. */
  for (guint i = depth; i-- > 0;) {
    if (path[i]->frame->kind != KP_FRAME_CODE || g_str_has_prefix (path[i]->name, "asm_"))
      break;
    for (gsize j = 0; j < G_N_ELEMENTS (idle_loops); j++)
      if (kp_function_is (path[i], idle_loops[j].layer, idle_loops[j].name))
        return TRUE;
  }
  return FALSE;
}
