/* Finds the /tmp/perf-PID.map that QEMU's -perfmap writes, without reading it. It is sought among
 * the process's descriptors, since a file that is merely at that path may be anyone's, or an old
 * one. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* It has to belong to the user of @pid, who could otherwise have root pass on another's file.
 * This may block.
 * Returns: an O_PATH descriptor, or -1. */
int kp_jit_file_find (pid_t pid, guint64 *inode);
