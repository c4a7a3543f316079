/* Connects to an agent's channel. Each returns a non-blocking socket, or -1. KP_ERROR_NOT_FOUND
 * means that nobody is listening just now. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* @path: as process @pid names it. QEMU can replace the file, so a link to another socket is
 * refused. */
int kp_connect_unix (pid_t pid, const char *path, GError **error);

/* It doesn't wait for the guest: if that refuses, or is silent for 2 s, using the socket fails. */
int kp_connect_vsock (guint32 cid, guint32 port, GError **error);
