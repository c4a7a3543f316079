#include "src/analysis/stall-cause.h"

#include "src/analysis/activity.h"
#include "src/analysis/disks.h"

#define MAX_SIGNS 7 /* With the NULL that ends them. */

/* The first whose sign is in a wait's stack wins, so a cause stands ahead of the call it struck. */
static const struct {
  const char *id;
  const char *description;
  const char *signs[MAX_SIGNS];
} causes[KP_N_STALL_CAUSES] = {
  [KP_CAUSE_STOP_SIGNAL] = { "stop-signal", "a stop signal (SIGSTOP)", { "do_signal_stop" } },
  [KP_CAUSE_DEBUGGER] = { "debugger", "a debugger", { "ptrace_stop" } },
  [KP_CAUSE_FROZEN_CGROUP] = { "frozen-cgroup", "a frozen cgroup", { KP_FREEZER_FUNCTIONS } },
  [KP_CAUSE_PAUSE] = { "pause", "a pause" },
  [KP_CAUSE_NO_CPU] = { "no-cpu", "waiting for a host CPU" },
  [KP_CAUSE_CPU_QUOTA] = { "cpu-quota", "a CPU quota" },
  [KP_CAUSE_GLOBAL_LOCK] = { "global-lock", "QEMU's global lock", { KP_GLOBAL_LOCK_FUNCTIONS } },
  [KP_CAUSE_LOCK] = { "lock", "a lock in QEMU", { KP_LOCK_FUNCTIONS } },
  [KP_CAUSE_PAGE_FAULT] = { "page-fault",
                            "a page fault on the host",
                            { "handle_mm_fault", "kvm_vcpu_halt", "kvm_vcpu_block",
                              "mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high" } },
  [KP_CAUSE_DRAINING] = { "draining",
                          "waiting for a disk's requests to end",
                          { "do_sys_poll", "do_epoll_wait" } },
  [KP_CAUSE_FROZEN_FILE_SYSTEM] = { "frozen-file-system",
                                    "a frozen file system",
                                    { "percpu_rwsem_wait", "__percpu_down_read" } },
  [KP_CAUSE_SUSPENDED_DEVICE] = { "suspended-device", "a suspended device" },
  [KP_CAUSE_IO_LIMIT] = { "io-limit", "a cgroup's limit on I/O" },
  [KP_CAUSE_DIRTY_LIMIT] = { "dirty-limit",
                             "the host's limit on dirty pages",
                             { "balance_dirty_pages" } },
  [KP_CAUSE_STORAGE] = { "storage", "its storage" },
  [KP_CAUSE_QEMU] = { "qemu", "QEMU, with no request of that length on the host" },
  [KP_CAUSE_UNKNOWN] = { "unknown", "something unknown" },
};

/* Of the host's kernel, these serve only images. A plain write() may be to a pipe or a log. */
static const struct {
  guint ops;
  const char *signs[MAX_SIGNS];
} disk_calls[] = {
  { KP_WRITES,
    { "__x64_sys_pwrite64", "__x64_sys_pwritev", "do_pwritev", "aio_write", "io_write" } },
  { KP_READS, { "__x64_sys_pread64", "__x64_sys_preadv", "do_preadv", "aio_read", "io_read" } },
  { KP_FLUSHES, { "__x64_sys_fdatasync", "io_fsync" } },
  { KP_DISCARDS | KP_ZEROS, { "vfs_fallocate", "blkdev_common_ioctl" } },
  { KP_TRANSFERS, { "io_submit_one", "io_submit_sqes", "io_wq_submit_work" } },
};

/* Returns: the first cause, up to @last, that @stack shows. */
static KpStallCause
find_cause (const KpSelection *selection, KpStackId stack, KpStallCause last)
{
  for (KpStallCause cause = 0; cause <= last; cause++)
    if (kp_stack_has_host_function (selection, stack, causes[cause].signs))
      return cause;
  return KP_CAUSE_UNKNOWN;
}

gboolean
kp_stall_cause_is_stop (const KpSelection *selection, const KpStackTotal *total,
                        KpStallCause *cause)
{
  static const char *const parked[] = { "futex_wait", "futex_wait_queue", NULL };

  *cause = find_cause (selection, total->stack, KP_CAUSE_FROZEN_CGROUP);
  if (*cause == KP_CAUSE_UNKNOWN && total->is_idle && total->thread->role == KP_ROLE_VCPU &&
      kp_profile_parks_only_when_paused (kp_selection_get_profile (selection)) &&
      kp_stack_has_host_function (selection, total->stack, parked))
    *cause = KP_CAUSE_PAUSE;
  return *cause != KP_CAUSE_UNKNOWN;
}

KpStallCause
kp_stall_cause_find (const KpSelection *selection, KpStackId stack)
{
  return find_cause (selection, stack, KP_CAUSE_UNKNOWN);
}

guint
kp_stall_cause_find_disk_ops (const KpSelection *selection, KpStackId stack)
{
  for (gsize i = 0; i < G_N_ELEMENTS (disk_calls); i++)
    if (kp_stack_has_host_function (selection, stack, disk_calls[i].signs))
      return disk_calls[i].ops;
  return 0;
}

const char *
kp_stall_cause_id (KpStallCause cause)
{
  return causes[cause].id;
}

const char *
kp_stall_cause_describe (KpStallCause cause)
{
  return causes[cause].description;
}
