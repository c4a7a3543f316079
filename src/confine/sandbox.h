/* Confines a child, in case the bytes that it parses take it over. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#define KP_NOBODY 65534

/* The first half of the sandbox: root becomes @uid, and anyone loses all capabilities for good. */
gboolean kp_sandbox_drop_privileges (uid_t uid, gid_t gid, GError **error);

/* From here on, the calling process has no privileges, can use only the descriptors that it holds
 * or is sent, has a cap on its memory, and dies with the thread that started it. */
gboolean kp_sandbox_enter (GError **error);
