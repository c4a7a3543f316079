/* Gives descriptors an owner. GLib has g_steal_fd() and g_autofd only from 2.70 and 2.76. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static inline int
kp_steal_fd (int *fd)
{
  const int stolen = *fd;

  *fd = -1;
  return stolen;
}

/* Leaves errno alone, so that a failure can still be reported after the scope ends. */
static inline void
kp_clear_fd (int *fd)
{
  const int saved = errno;

  if (*fd >= 0)
    close (kp_steal_fd (fd));
  errno = saved;
}

#define kp_autofd __attribute__ ((cleanup (kp_clear_fd)))
