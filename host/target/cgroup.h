/* Finds the control group that stands for a VM. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Returns: (transfer full) (nullable): the folder of a cgroup that perf events can follow, if one
 * holds all the threads of @pid and little else. */
char *kp_cgroup_find (pid_t pid);
