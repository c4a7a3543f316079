#include "kvm/wire/memory.h"

#include <errno.h>
#include <sys/socket.h>

/* Returns: whether to go on after a call that gave @result. */
static gboolean
advance (gssize result, gsize *done)
{
  if (result > 0)
    *done += result;
  return result > 0 || (result < 0 && errno == EINTR);
}

gboolean
kp_memory_wire_send (int fd, const void *bytes, gsize size)
{
  for (gsize done = 0; done < size;)
    if (!advance (send (fd, (const guint8 *) bytes + done, size - done, MSG_NOSIGNAL), &done))
      return FALSE;
  return TRUE;
}

gboolean
kp_memory_wire_receive (int fd, void *bytes, gsize size)
{
  for (gsize done = 0; done < size;)
    if (!advance (recv (fd, (guint8 *) bytes + done, size - done, MSG_WAITALL), &done))
      return FALSE;
  return TRUE;
}
