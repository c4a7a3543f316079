/* Finds the control group that stands for a VM, and those that may limit it. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Returns: (transfer full) (nullable): the folder of a cgroup that perf events can follow, if one
 * holds all the threads of @pid and little else. */
char *kp_cgroup_find (pid_t pid);

/* Knows only cgroup version 2.
 * Returns: (transfer full): the folders that hold a thread of @pid, then their ancestors. */
GPtrArray *kp_cgroup_list_enclosing (pid_t pid);

/* Returns: 2 if limits are where kp_cgroup_list_enclosing() looks, and otherwise 1. */
guint kp_cgroup_get_version (pid_t pid);
