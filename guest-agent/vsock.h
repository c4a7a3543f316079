/* Serves the host over vsock. */
#pragma once

#include <glib.h>

/* Returns only if it can't listen; with KP_ERROR_UNSUPPORTED if the kernel has no vsock. */
void kp_vsock_serve (GError **error);
