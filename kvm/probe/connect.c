#include "kvm/probe/connect.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/vm_sockets.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/process-root.h"

/* Returns: -1. */
static int
fail_to_connect (const char *name, int number, GError **error)
{
  /* EAGAIN: QEMU is serving another client, and more are waiting. */
  const gboolean is_absent = number == ENOENT || number == ENODEV || number == ECONNREFUSED ||
                             number == ECONNRESET || number == ETIMEDOUT || number == EAGAIN;

  kp_fail (error, is_absent ? KP_ERROR_NOT_FOUND : KP_ERROR_FAILED, "cannot connect to %s: %s",
           name, g_strerror (number));
  return -1;
}

static int
connect_to (const struct sockaddr *address, socklen_t size, const char *name, GError **error)
{
  kp_autofd int fd = socket (address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

  if (fd < 0 || (connect (fd, address, size) < 0 && errno != EINPROGRESS))
    return fail_to_connect (name, errno, error);
  return kp_steal_fd (&fd);
}

/* A socket keeps the name that it was bound to, however it is reached. */
static gboolean
is_bound_to (int fd, const char *path)
{
  struct sockaddr_un peer = { 0 };

  return getpeername (fd, (struct sockaddr *) &peer, &(socklen_t){ sizeof peer }) == 0 &&
         strncmp (peer.sun_path, path, sizeof peer.sun_path) == 0;
}

int
kp_connect_unix (pid_t pid, const char *path, GError **error)
{
  kp_autofd int node = kp_process_root_find (pid, path);
  kp_autofd int fd = -1;
  struct sockaddr_un address = { .sun_family = AF_UNIX };

  if (node < 0)
    return fail_to_connect (path, errno, error);
  g_snprintf (address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", node);
  fd = connect_to ((struct sockaddr *) &address, sizeof address, path, error);
  if (fd < 0 || is_bound_to (fd, path))
    return kp_steal_fd (&fd);
  kp_fail (error, KP_ERROR_FAILED, "%s leads to some other socket", path);
  return -1;
}

int
kp_connect_vsock (guint32 cid, guint32 port, GError **error)
{
  const struct sockaddr_vm address = { .svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port };
  g_autofree char *name = g_strdup_printf ("vsock %u:%u", cid, port);

  return connect_to ((const struct sockaddr *) &address, sizeof address, name, error);
}
