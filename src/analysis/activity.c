#include "src/analysis/activity.h"

#include "src/arch/arch.h"

static const char *const halts[] = { "kvm_vcpu_halt", "kvm_vcpu_block" };

static const char *const idle_loops[] = {
  /* Those of every architecture, */
  "default_idle_call",
  "arch_cpu_idle",
  "poll_idle",
  "cpu_idle_poll",
  "cpuidle_enter_state",
  /* of x86, */
  "default_idle",
  "native_safe_halt",
  "pv_native_safe_halt",
  "mwait_idle",
  "mwait_idle_with_hints",
  "intel_idle",
  "intel_idle_irq",
  "intel_idle_ibrs",
  "intel_idle_xstate",
  "acpi_safe_halt",
  "acpi_idle_do_entry",
  "acpi_processor_ffh_cstate_enter",
  /* and of arm64 and riscv64. */
  "cpu_do_idle",
  "psci_cpu_suspend_enter",
  "psci_enter_idle_state",
};

static gboolean
is_any (const KpFunction *function, KpLayer layer, const char *const *names, gsize n_names)
{
  for (gsize i = 0; i < n_names; i++)
    if (kp_function_is (function, layer, names[i]))
      return TRUE;
  return FALSE;
}

/* A perf.data that was recorded inside a guest has that guest's kernel as its host. */
static gboolean
is_idle_loop (const KpFunction *function)
{
  const KpLayer layer = function->frame->layer;

  return kp_layer_is_kernel (layer) &&
         (is_any (function, layer, idle_loops, G_N_ELEMENTS (idle_loops)) ||
          is_any (function, KP_LAYER_HOST_KERNEL, halts, G_N_ELEMENTS (halts)));
}

gboolean
kp_activity_is_polling (const KpFunction *const *path, guint depth)
{
  /* An interrupt or an exit on top of an idle loop is work, so the search ends at one. */
  for (guint i = depth; i-- > 0;) {
    if (path[i]->frame->kind != KP_FRAME_CODE || kp_arch_is_any_interrupt_entry (path[i]->name))
      break;
    if (is_idle_loop (path[i]))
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
  static const KpWaitCause unknown = { "no-stack", "something unknown: no stack was taken" };

  if (depth == 1 && path[0]->frame->kind == KP_FRAME_CUT)
    return &unknown;
  for (gsize i = 0; i < G_N_ELEMENTS (wait_causes); i++)
    for (const char *const *sign = wait_causes[i].signs; *sign != NULL; sign++)
      for (guint j = 0; j < depth; j++)
        if (kp_function_is (path[j], wait_causes[i].layer, *sign))
          return &wait_causes[i].cause;
  return &other;
}
