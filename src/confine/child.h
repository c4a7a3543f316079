/* Starts and ends a process that parses what root must not. The child confines itself. */
#pragma once

#include "src/confine/link.h"

/* The child's end of the link. */
#define KP_CHILD_FD 3

/* Runs @path with @argv: with no environment, in a session of its own (so that Ctrl-C passes it
 * by), and with no descriptor but its end of @link. Returns: its pid, or 0. */
GPid kp_child_start (const char *path, const char *const *argv, KpLink **link, GError **error);

/* Kills and reaps it. Returns: (transfer full) (nullable): how it had already failed, as a clause.
 */
char *kp_child_end (GPid pid);

/* Returns: the CPU time so far of one that has not been ended. */
guint64 kp_child_get_cpu_ns (GPid pid);

typedef struct {
  guint64 named_ns;
  guint64 others_ns;
} KpChildTimes;

/* Returns: the CPU time of all the children so far: of those whose argv[0] is @name, and the rest.
 */
KpChildTimes kp_children_get_cpu_times (const char *name);
