/* The rules, and what they all include. To add one, write its file and give it a row below. */
#pragma once

#include "src/analysis/findings/cpu-case.h"
#include "src/analysis/findings/disk-case.h"
#include "src/analysis/findings/finding.h"
#include "src/analysis/findings/guest-case.h"
#include "src/analysis/findings/remedy.h"
#include "src/analysis/findings/stall-case.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

/* Returns: whether @vm has the fault; only then is @finding filled in. */
typedef gboolean KpRule (KpCase *vm, KpFinding *finding);

/* They run in this order: a specific cause stands ahead of the symptom that it explains. */
#define KP_RULES(ROW)                                                                              \
  ROW ("vm-paused", kp_rule_vm_paused)                                                             \
  ROW ("vm-stalled", kp_rule_vm_stalled)                                                           \
  ROW ("disk-hung", kp_rule_disk_hung)                                                             \
  ROW ("tcg-emulation", kp_rule_tcg_emulation)                                                     \
  ROW ("cpu-throttled", kp_rule_cpu_throttled)                                                     \
  ROW ("shared-pinning", kp_rule_shared_pinning)                                                   \
  ROW ("vcpu-overcommit", kp_rule_vcpu_overcommit)                                                 \
  ROW ("cpu-contention", kp_rule_cpu_contention)                                                   \
  ROW ("profiler-overhead", kp_rule_profiler_overhead)                                             \
  ROW ("host-swapping", kp_rule_host_swapping)                                                     \
  ROW ("memory-throttled", kp_rule_memory_throttled)                                               \
  ROW ("split-lock", kp_rule_split_lock)                                                           \
  ROW ("balloon", kp_rule_balloon)                                                                 \
  ROW ("guest-swapping", kp_rule_guest_swapping)                                                   \
  ROW ("guest-page-faults", kp_rule_guest_page_faults)                                             \
  ROW ("misaligned-io", kp_rule_misaligned_io)                                                     \
  ROW ("compressed-image", kp_rule_compressed_image)                                               \
  ROW ("disk-encryption", kp_rule_disk_encryption)                                                 \
  ROW ("slow-discard", kp_rule_slow_discard)                                                       \
  ROW ("long-backing-chain", kp_rule_long_backing_chain)                                           \
  ROW ("qcow2-cache-misses", kp_rule_qcow2_cache_misses)                                           \
  ROW ("qcow2-allocation", kp_rule_qcow2_allocation)                                               \
  ROW ("main-loop-bound", kp_rule_main_loop_bound)                                                 \
  ROW ("global-lock", kp_rule_global_lock)                                                         \
  ROW ("nested-hypervisor", kp_rule_nested_hypervisor)                                             \
  ROW ("missing-enlightenments", kp_rule_missing_enlightenments)                                   \
  ROW ("slow-clocksource", kp_rule_slow_clocksource)                                               \
  ROW ("emulated-device", kp_rule_emulated_device)                                                 \
  ROW ("disk-throttled", kp_rule_disk_throttled)                                                   \
  ROW ("flush-heavy", kp_rule_flush_heavy)                                                         \
  ROW ("host-page-cache", kp_rule_host_page_cache)                                                 \
  ROW ("iothread-bound", kp_rule_iothread_bound)                                                   \
  ROW ("slow-storage", kp_rule_slow_storage)                                                       \
  ROW ("guest-stuck", kp_rule_guest_stuck)                                                         \
  ROW ("guest-cpu-throttled", kp_rule_guest_cpu_throttled)                                         \
  ROW ("guest-cpu-starved", kp_rule_guest_cpu_starved)                                             \
  ROW ("guest-lock-contention", kp_rule_guest_lock_contention)                                     \
  ROW ("halt-polling", kp_rule_halt_polling)                                                       \
  ROW ("exit-storm", kp_rule_exit_storm)                                                           \
  ROW ("unexplained-loss", kp_rule_unexplained_loss)                                               \
  ROW ("guest-busy", kp_rule_guest_busy)

#define KP_DECLARE_RULE(id, check) KpRule check;
KP_RULES (KP_DECLARE_RULE)
