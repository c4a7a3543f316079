/* The names of tallies, which are part of the file format. docs/formats.md says what each holds. */
#pragma once

#include <glib.h>

#define KP_TALLY_LOST "lost"

#define KP_TALLY_BUDGET "budget"
#define KP_BUDGET_WALL "wall"
#define KP_BUDGET_GUEST "guest"
#define KP_BUDGET_KVM "kvm"
#define KP_BUDGET_RUNNING "running"
#define KP_BUDGET_POLLING "halt-polling"
#define KP_BUDGET_IDLE "idle"
#define KP_BUDGET_BLOCKED "blocked"
#define KP_BUDGET_RUN_QUEUE "run-queue"
#define KP_BUDGET_THROTTLED "throttled"

#define KP_TALLY_EXIT "exit"
#define KP_TALLY_EXIT_PLACES "exit." /* How the next four begin. */
#define KP_TALLY_EXIT_SITE "exit.site"
#define KP_TALLY_EXIT_MSR "exit.msr"
#define KP_TALLY_EXIT_PORT "exit.port"
#define KP_TALLY_EXIT_MMIO "exit.mmio"

#define KP_TALLY_DISK_TIME "disk.time"
#define KP_TALLY_DISK_SIZE "disk.size"
#define KP_TALLY_DISK_QEMU_TIME "disk.qemu-time"
#define KP_TALLY_DISK_QEMU_SIZE "disk.qemu-size"
#define KP_TALLY_DISK_GUEST_TIME "disk.guest-time"
#define KP_TALLY_DISK_GUEST_SIZE "disk.guest-size"
#define KP_TALLY_DISK_UNFINISHED "disk.unfinished"
#define KP_TALLY_DISK_OVERDUE "disk.overdue"
#define KP_TALLY_DISK_GUEST_OVERDUE "disk.guest-overdue"
#define KP_OVERDUE_NS 250000000u /* The least age that those tell of. */
#define KP_TALLY_DISK_LAYER_TIME "disk.layer-time"
#define KP_TALLY_DISK_LAYER_SIZE "disk.layer-size"

#define KP_TALLY_NET "net." /* How the next begins, and those in net-counters.h. */
#define KP_TALLY_NET_SOCKET "net.socket"

#define KP_TALLY_GUEST_COUNTER "guest.counter"
#define KP_TALLY_GUEST_SURVEYED "guest.surveyed"
#define KP_SURVEYED_COUNTERS "counters"
#define KP_SURVEYED_TASKS "tasks"
#define KP_TALLY_GUEST_THROTTLED "guest.throttled"
#define KP_TALLY_GUEST_MEMORY_LIMIT "guest.memory-limit"
#define KP_TALLY_GUEST_MEMORY_HITS "guest.memory-hits"
#define KP_TALLY_GUEST_OOM_KILLS "guest.oom-kills"
#define KP_TALLY_GUEST_HOLDER "guest.holder"
#define KP_TALLY_GUEST_LOCKUP "guest.lockup"
#define KP_TALLY_GUEST_PANIC "guest.panic"

#define KP_TALLY_RIVAL "rival"
#define KP_RIVAL_OTHERS "(other tasks)"

/* The reader and the unwinder are kvmprof too. */
static inline gboolean
kp_rival_is_profiler (const char *name)
{
  return g_str_equal (name, "kvmprof") || g_str_has_prefix (name, "kvmprof-");
}

#define KP_TALLY_MAJOR_FAULTS "major-faults"
#define KP_TALLY_CGROUP "cgroup"
#define KP_CGROUP_THROTTLINGS "throttlings"
#define KP_CGROUP_MEMORY_HITS "memory-limit-hits"

#define KP_TALLY_FAILED_POLLS "failed-polls"
#define KP_TALLY_PAUSE "pause"

#define KP_TALLY_COST "cost"
#define KP_COST_RECORDER "recorder"
#define KP_COST_READER "reader"
#define KP_COST_BPF "bpf"
#define KP_COST_ALLOWED "allowed"
#define KP_TALLY_SHED "shed"
