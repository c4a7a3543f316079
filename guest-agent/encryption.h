/* Tells whether this guest's memory is encrypted, in which case it doesn't trust its host. */
#pragma once

#include <glib.h>

/* Goes by what the kernel found as it booted, since the host can forge CPUID at any time. */
gboolean kp_guest_is_encrypted (void);
