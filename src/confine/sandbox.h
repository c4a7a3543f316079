/* Confines a child, in case the bytes that it parses take it over. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#define KP_NOBODY 65534

/* Whether this process is root, or has any capability. */
gboolean kp_sandbox_has_privileges (void);

/* From here on, the calling process has no privileges, can use only the descriptors that it holds
 * or is sent, has a cap on its memory, and dies with the thread that started it. */
gboolean kp_sandbox_enter (GError **error);

/* For work that must find files itself. The calling process can still read what it could, but is
 * no longer root, and can't write a file, connect, or start or signal a process. */
gboolean kp_sandbox_enter_read_only (GError **error);
