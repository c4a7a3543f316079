/* The rules, and what they all include. To add one, write its file and give it a row below. */
#pragma once

#include "src/analysis/findings/cpu-case.h"
#include "src/analysis/findings/disk-case.h"
#include "src/analysis/findings/finding.h"
#include "src/analysis/findings/guest-case.h"
#include "src/analysis/findings/net-case.h"
#include "src/analysis/findings/remedy.h"
#include "src/analysis/findings/stall-case.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

/* Returns: whether @vm has the fault; only then is @finding filled in. */
typedef gboolean KpRule (KpCase *vm, KpFinding *finding);

/* They run in this order: a specific cause stands ahead of the symptom that it explains. */
#define KP_RULES(ROW)                                                                              \
  ROW ("vm-paused", kp_rule_vm_paused, KP_ABOUT_WAITS)                                             \
  ROW ("vm-stalled", kp_rule_vm_stalled, KP_ABOUT_WAITS)                                           \
  ROW ("disk-hung", kp_rule_disk_hung, KP_ABOUT_DISKS)                                             \
  ROW ("tcg-emulation", kp_rule_tcg_emulation, KP_ABOUT_CODE)                                      \
  ROW ("cpu-throttled", kp_rule_cpu_throttled, KP_ABOUT_HOST_CPUS)                                 \
  ROW ("shared-pinning", kp_rule_shared_pinning, KP_ABOUT_HOST_CPUS)                               \
  ROW ("vcpu-overcommit", kp_rule_vcpu_overcommit, KP_ABOUT_HOST_CPUS)                             \
  ROW ("cpu-contention", kp_rule_cpu_contention, KP_ABOUT_HOST_CPUS)                               \
  ROW ("profiler-overhead", kp_rule_profiler_overhead, KP_ABOUT_HOST_CPUS)                         \
  ROW ("host-swapping", kp_rule_host_swapping, KP_ABOUT_WAITS)                                     \
  ROW ("memory-throttled", kp_rule_memory_throttled, KP_ABOUT_WAITS)                               \
  ROW ("split-lock", kp_rule_split_lock, KP_ABOUT_WAITS)                                           \
  ROW ("balloon", kp_rule_balloon, KP_ABOUT_GUEST)                                                 \
  ROW ("guest-swapping", kp_rule_guest_swapping, KP_ABOUT_GUEST)                                   \
  ROW ("guest-page-faults", kp_rule_guest_page_faults, KP_ABOUT_EXITS)                             \
  ROW ("misaligned-io", kp_rule_misaligned_io, KP_ABOUT_DISKS)                                     \
  ROW ("compressed-image", kp_rule_compressed_image, KP_ABOUT_DISKS)                               \
  ROW ("disk-encryption", kp_rule_disk_encryption, KP_ABOUT_DISKS)                                 \
  ROW ("slow-discard", kp_rule_slow_discard, KP_ABOUT_DISKS)                                       \
  ROW ("long-backing-chain", kp_rule_long_backing_chain, KP_ABOUT_DISKS)                           \
  ROW ("qcow2-cache-misses", kp_rule_qcow2_cache_misses, KP_ABOUT_DISKS)                           \
  ROW ("qcow2-allocation", kp_rule_qcow2_allocation, KP_ABOUT_DISKS)                               \
  ROW ("net-throttled", kp_rule_net_throttled, KP_ABOUT_NETWORK)                                   \
  ROW ("net-no-offload", kp_rule_net_no_offload, KP_ABOUT_NETWORK)                                 \
  ROW ("net-no-vhost", kp_rule_net_no_vhost, KP_ABOUT_NETWORK)                                     \
  ROW ("net-queue-bound", kp_rule_net_queue_bound, KP_ABOUT_NETWORK)                               \
  ROW ("main-loop-bound", kp_rule_main_loop_bound, KP_ABOUT_DISKS)                                 \
  ROW ("global-lock", kp_rule_global_lock, KP_ABOUT_WAITS)                                         \
  ROW ("nested-hypervisor", kp_rule_nested_hypervisor, KP_ABOUT_EXITS)                             \
  ROW ("missing-enlightenments", kp_rule_missing_enlightenments, KP_ABOUT_EXITS)                   \
  ROW ("slow-clocksource", kp_rule_slow_clocksource, KP_ABOUT_EXITS)                               \
  ROW ("emulated-device", kp_rule_emulated_device, KP_ABOUT_EXITS)                                 \
  ROW ("disk-throttled", kp_rule_disk_throttled, KP_ABOUT_DISKS)                                   \
  ROW ("flush-heavy", kp_rule_flush_heavy, KP_ABOUT_DISKS)                                         \
  ROW ("host-page-cache", kp_rule_host_page_cache, KP_ABOUT_DISKS)                                 \
  ROW ("iothread-bound", kp_rule_iothread_bound, KP_ABOUT_DISKS)                                   \
  ROW ("slow-storage", kp_rule_slow_storage, KP_ABOUT_DISKS)                                       \
  ROW ("guest-stuck", kp_rule_guest_stuck, KP_ABOUT_GUEST)                                         \
  ROW ("guest-cpu-throttled", kp_rule_guest_cpu_throttled, KP_ABOUT_GUEST)                         \
  ROW ("guest-cpu-starved", kp_rule_guest_cpu_starved, KP_ABOUT_GUEST)                             \
  ROW ("guest-lock-contention", kp_rule_guest_lock_contention, KP_ABOUT_GUEST)                     \
  ROW ("net-drops", kp_rule_net_drops, KP_ABOUT_NETWORK)                                           \
  ROW ("halt-polling", kp_rule_halt_polling, KP_ABOUT_EXITS)                                       \
  ROW ("exit-storm", kp_rule_exit_storm, KP_ABOUT_EXITS)                                           \
  ROW ("unexplained-loss", kp_rule_unexplained_loss, KP_ABOUT_WAITS)                               \
  ROW ("guest-busy", kp_rule_guest_busy, KP_ABOUT_CODE)

#define KP_DECLARE_RULE(id, check, concern) KpRule check;
KP_RULES (KP_DECLARE_RULE)
