#include "kvm/agent/connect.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/vm_sockets.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"

/* Returns: 0, or an errno. */
static int
connect_within (int fd, const struct sockaddr *address, socklen_t size, int timeout_ms)
{
  int result = ETIMEDOUT;
  socklen_t result_size = sizeof result;

  if (connect (fd, address, size) == 0)
    return 0;
  if (errno != EINPROGRESS)
    return errno;
  if (!kp_io_wait (fd, POLLOUT, kp_deadline_after (timeout_ms), NULL))
    return ETIMEDOUT;
  getsockopt (fd, SOL_SOCKET, SO_ERROR, &result, &result_size);
  return result;
}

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
connect_to (const struct sockaddr *address, socklen_t size, const char *name, int timeout_ms,
            GError **error)
{
  kp_autofd int fd = socket (address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int result = fd < 0 ? errno : connect_within (fd, address, size, timeout_ms);

  return result == 0 ? g_steal_fd (&fd) : fail_to_connect (name, result, error);
}

int
kp_connect_unix (const char *path, GError **error)
{
  /* Behind /proc/PID/root, libvirt's paths can outgrow sun_path; a descriptor's name can't. */
  kp_autofd int node = open (path, O_PATH | O_CLOEXEC);
  struct sockaddr_un address = { .sun_family = AF_UNIX };

  if (node < 0)
    return fail_to_connect (path, errno, error);
  g_snprintf (address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", node);
  return connect_to ((struct sockaddr *) &address, sizeof address, path, 0, error);
}

int
kp_connect_vsock (guint32 cid, guint32 port, int timeout_ms, GError **error)
{
  const struct sockaddr_vm address = { .svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port };
  g_autofree char *name = g_strdup_printf ("vsock %u:%u", cid, port);

  return connect_to ((const struct sockaddr *) &address, sizeof address, name, timeout_ms, error);
}
