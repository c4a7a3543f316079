/* Confines a child, in case the bytes that it parses take it over. */
#pragma once

#include <glib.h>

/* From here on, the calling process has no privileges, can use only the descriptors that it holds
 * or is sent, has a cap on its memory, and dies with the thread that started it. */
gboolean kp_sandbox_enter (GError **error);
