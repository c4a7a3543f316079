/* Follows a path that another process chose, as that process would and no further: neither ".." nor
 * a symbolic link leads out of its root. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Returns: an O_PATH descriptor, which opens nothing and so never blocks; or -1 and errno. */
int kp_process_root_find (pid_t pid, const char *path);

/* Whether the root of @pid is the same folder as ours. */
gboolean kp_process_root_is_ours (pid_t pid);
