/* The host's CPUs. */
#pragma once

#include "src/base/cpu-set.h"

/* Neither is ever empty. */
KpCpus *kp_cpus_list_present (void);
KpCpus *kp_cpus_list_online (void);

/* Those that ordinary processes run on: the ones that PID 1 may use, less the isolated ones. */
KpCpus *kp_cpus_list_shared (void);

/* Returns: (transfer full): the first CPU's @key in /proc/cpuinfo; empty if it has none. */
char *kp_cpus_read_field (const char *key);

/* Returns: (nullable): the module for their VT-x or AMD-V. A KVM that has neither, such as PVM,
 * fires none of the usual tracepoints. */
const char *kp_cpus_find_kvm_module (void);
