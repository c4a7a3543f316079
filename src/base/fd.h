/* Closes a descriptor with its scope, as g_autofd does from GLib 2.76. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

/* Leaves errno alone, so that a failure can still be reported after the scope ends. */
static inline void
kp_clear_fd (int *fd)
{
  const int saved = errno;

  if (*fd >= 0)
    close (g_steal_fd (fd));
  errno = saved;
}

#define kp_autofd __attribute__ ((cleanup (kp_clear_fd)))
