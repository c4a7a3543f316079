#include "src/analysis/activity.h"

#include "src/arch/arch.h"
#include "src/profile/other-guests.h"

/* A thread's start, its main function, the event loop and its clock. */
#define MAX_NAMELESS_POLL_DEPTH 4

static const char *const halts[] = { "kvm_vcpu_halt", "kvm_vcpu_block" };

static const char *const idle_loops[] = {
  /* What stands for that of a guest that isn't Linux, */
  KP_HALTED_FUNCTION,
  /* those of every architecture, */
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
  "acpi_idle_enter",
  "acpi_idle_enter_bm",
  "acpi_idle_enter_s2idle",
  "intel_idle_s2idle",
  "acpi_idle_lpi_enter",
  "acpi_processor_ffh_lpi_enter",
  "default_enter_idle",
  "io_idle",
  "native_halt",
  "tdx_safe_halt",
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

gboolean
kp_stack_has_host_function (const KpSelection *selection, KpStackId stack, const char *const *names)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth =
      *names != NULL ? kp_functions_unfold (kp_selection_get_functions (selection), stack, path)
                     : 0;

  for (guint i = 0; i < depth; i++)
    for (const char *const *name = names; *name != NULL; name++)
      if (kp_function_is (path[i], KP_LAYER_HOST_KERNEL, *name) ||
          kp_function_is (path[i], KP_LAYER_HOST_USER, *name))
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

static gboolean
is_qemus (const KpFunction *function, const char *prefix)
{
  return function->frame->layer == KP_LAYER_HOST_USER && function->frame->name != NULL &&
         g_str_has_prefix (function->name, prefix);
}

static gboolean
reads_clock (const KpFunction *function)
{
  return is_qemus (function, "qemu_clock_get_ns") || is_qemus (function, "clock_gettime") ||
         is_qemus (function, "__clock_gettime");
}

/* Before it sleeps, aio_poll() asks each of its handlers again and again, and reads the clock in
 * between. All that they do is look at a queue; work is handed to other functions. */
static gboolean
is_polling_call (const KpFunction *const *callees, guint n_callees)
{
  if (n_callees == 0 || reads_clock (callees[0]) || is_qemus (callees[0], "try_poll_mode") ||
      is_qemus (callees[0], "run_poll_handlers"))
    return TRUE;
  return kp_frame_is_nameless (callees[0]->frame) &&
         (n_callees == 1 || is_qemus (callees[1], "virtio_queue_empty"));
}

static gboolean
is_event_loop_polling (KpRole role, const KpFunction *const *path, guint depth)
{
  guint i = 0, n_nameless = 0;

  for (guint j = 0; j < depth; j++)
    if (is_qemus (path[j], "aio_poll") && is_polling_call (path + j + 1, depth - j - 1))
      return TRUE;

  /* With no names at all, only the loop reads the clock so near to the root. */
  while (i < depth && !is_qemus (path[i], "start_thread"))
    i++;
  for (i++; i < depth && kp_frame_is_nameless (path[i]->frame); i++)
    n_nameless++;
  return role == KP_ROLE_IOTHREAD && i < depth && n_nameless <= MAX_NAMELESS_POLL_DEPTH &&
         reads_clock (path[i]);
}

gboolean
kp_activity_is_polling (KpRole role, const KpFunction *const *path, guint depth)
{
  /* An interrupt or an exit on top of an idle loop is work, so the search ends at one. */
  for (guint i = depth; i-- > 0;) {
    if (path[i]->frame->kind != KP_FRAME_CODE || kp_arch_is_any_interrupt_entry (path[i]->name))
      break;
    if (is_idle_loop (path[i]))
      return TRUE;
  }
  return (role == KP_ROLE_IOTHREAD || role == KP_ROLE_MAIN) &&
         is_event_loop_polling (role, path, depth);
}

KpWork
kp_activity_explain_work (const KpFunction *const *path, guint depth)
{
  KpWork first = KP_WORK_OTHER;

  for (guint i = 0; i < depth; i++)
    first = MIN (first, path[i]->work);
  return first;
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
    { "do_signal_stop", "ptrace_stop", KP_FREEZER_FUNCTIONS } },
  { { "page-fault", "a page fault" },
    KP_LAYER_HOST_KERNEL,
    { "handle_mm_fault", "kvm_vcpu_halt", "kvm_vcpu_block" } },
  { { "dirty-limit", "the limit on dirty pages" },
    KP_LAYER_HOST_KERNEL,
    { "balance_dirty_pages" } },
  { { "flush", "a flush (fdatasync)" },
    KP_LAYER_HOST_KERNEL,
    { "__x64_sys_fdatasync", "__x64_sys_fsync", "vfs_fsync_range", "io_fsync" } },
  { { "allocation", "allocating or discarding" },
    KP_LAYER_HOST_KERNEL,
    { "vfs_fallocate", "blkdev_common_ioctl" } },
  { { "write", "a write" },
    KP_LAYER_HOST_KERNEL,
    { "vfs_write", "vfs_writev", "aio_write", "io_write" } },
  { { "read", "a read" },
    KP_LAYER_HOST_KERNEL,
    { "vfs_read", "vfs_readv", "aio_read", "io_read" } },
  { { "global-lock", "QEMU's global lock" }, KP_LAYER_HOST_USER, { KP_GLOBAL_LOCK_FUNCTIONS } },
  { { "lock", "another lock in QEMU" }, KP_LAYER_HOST_USER, { KP_LOCK_FUNCTIONS } },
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
