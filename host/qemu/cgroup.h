/* Finds the control group that stands for a VM, and those that may limit it. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* @controller: such as "perf_event" or "memory".
 * Returns: (transfer full) (nullable): the folder of its cgroup, if one holds all the threads of
 * @pid and little else. */
char *kp_cgroup_find (pid_t pid, const char *controller);

/* @are_all_seen: set to FALSE if some may be hidden from this process, as in a container.
 * Returns: (transfer full): the folders whose limits on CPU time, memory or I/O would hold for a
 * thread of @pid, innermost first. */
GPtrArray *kp_cgroup_list_enclosing (pid_t pid, gboolean *are_all_seen);

/* Returns: 1 or 2. */
guint kp_cgroup_get_version (pid_t pid);
