/* The rules. To add one, write its file, declare it here and list it in findings.c. */
#pragma once

#include "src/analysis/findings/case.h"
#include "src/analysis/findings/finding.h"
#include "src/analysis/findings/remedy.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

/* Returns: whether @vm has the fault; only then is @finding filled in. */
typedef gboolean KpRule (KpCase *vm, KpFinding *finding);

KpRule kp_rule_cpu_contention;
KpRule kp_rule_cpu_throttled;
KpRule kp_rule_disk_throttled;
KpRule kp_rule_emulated_device;
KpRule kp_rule_exit_storm;
KpRule kp_rule_flush_heavy;
KpRule kp_rule_guest_busy;
KpRule kp_rule_guest_page_faults;
KpRule kp_rule_halt_polling;
KpRule kp_rule_host_page_cache;
KpRule kp_rule_host_swapping;
KpRule kp_rule_main_loop_bound;
KpRule kp_rule_slow_clocksource;
KpRule kp_rule_slow_storage;
KpRule kp_rule_vm_paused;
