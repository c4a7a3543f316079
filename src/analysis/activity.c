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

#define MAX_SIGNS 8

/* The first that fits wins, so a cause stands ahead of the call in which it struck. */
static const struct {
  KpWaitCause cause;
  KpLayer layer;
  const char *signs[MAX_SIGNS];
} wait_causes[] = {
  { { "stopped", "a stop signal or a debugger" },
    KP_LAYER_HOST_KERNEL,
    { "do_signal_stop", "ptrace_stop", "do_freezer_trap", "__refrigerator" } },
  { { "page-fault", "a page fault" },
    KP_LAYER_HOST_KERNEL,
    { "handle_mm_fault", "kvm_vcpu_halt", "kvm_vcpu_block" } },
  { { "dirty-limit", "the limit on dirty pages" },
    KP_LAYER_HOST_KERNEL,
    { "balance_dirty_pages" } },
  { { "flush", "a flush (fdatasync)" },
    KP_LAYER_HOST_KERNEL,
    { "__x64_sys_fdatasync", "__x64_sys_fsync", "vfs_fsync_range", "io_fsync" } },
  { { "write", "a write" },
    KP_LAYER_HOST_KERNEL,
    { "vfs_write", "vfs_writev", "aio_write", "io_write" } },
  { { "read", "a read" },
    KP_LAYER_HOST_KERNEL,
    { "vfs_read", "vfs_readv", "aio_read", "io_read" } },
  { { "global-lock", "QEMU's global lock" },
    KP_LAYER_HOST_USER,
    { "qemu_mutex_lock_iothread_impl", "bql_lock_impl" } },
  { { "lock", "another lock in QEMU" },
    KP_LAYER_HOST_USER,
    { "pthread_mutex_lock", "__lll_lock_wait", "qemu_mutex_lock_impl",
      "qemu_rec_mutex_lock_impl" } },
};

const KpWaitCause *
kp_activity_explain_wait (const KpFunction *const *path, guint depth)
{
  static const KpWaitCause other = { "other", "something else" };

  for (gsize i = 0; i < G_N_ELEMENTS (wait_causes); i++)
    for (const char *const *sign = wait_causes[i].signs; *sign != NULL; sign++)
      for (guint j = 0; j < depth; j++)
        if (kp_function_is (path[j], wait_causes[i].layer, *sign))
          return &wait_causes[i].cause;
  return &other;
}
