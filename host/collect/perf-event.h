/* Opens perf events, all on one clock, on whatever stands for the VM. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <glib.h>

/* A software event with the fields that every record here has. */
struct perf_event_attr kp_perf_attr_new (guint64 config);

/* Drops from @attr what this kernel is too old for. @pid: a cgroup's descriptor if @is_cgroup.
 * Returns: the descriptor, or -1 and errno. */
int kp_perf_event_open (struct perf_event_attr *attr, pid_t pid, gboolean is_cgroup, int cpu);

/* Explains the errno of a failed kp_perf_event_open(). Returns: FALSE. */
gboolean kp_perf_event_fail (GError **error);

/* Returns: how many records the kernel dropped, if @attr's event counts them. */
guint64 kp_perf_event_read_lost (int fd);

/* Returns: the value of kernel.perf_event_@name, or @fallback. */
gint64 kp_perf_read_setting (const char *name, gint64 fallback);
