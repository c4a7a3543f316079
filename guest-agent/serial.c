#include "guest-agent/serial.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "guest-agent/server.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/protocol/protocol.h"

#define PORTS_FOLDER "/sys/class/virtio-ports"
#define SEARCH_INTERVAL_US (2 * (gulong) G_USEC_PER_SEC)

/* /dev/virtio-ports is udev's work, and a small guest has no udev.
 * Returns: (transfer full) (nullable): the port's device. */
static char *
find_port (void)
{
  g_autoptr (GDir) ports = g_dir_open (PORTS_FOLDER, 0, NULL);
  const char *port;

  while (ports != NULL && (port = g_dir_read_name (ports)) != NULL) {
    g_autofree char *path = g_build_filename (PORTS_FOLDER, port, "name", NULL);
    g_autofree char *name = NULL;

    if (g_file_get_contents (path, &name, NULL, NULL) &&
        g_str_equal (g_strchomp (name), KP_AGENT_PORT_NAME))
      return g_build_filename ("/dev", port, NULL);
  }
  return NULL;
}

static gboolean
is_unplugged (int fd)
{
  char none;

  return read (fd, &none, 0) < 0 && errno == ENODEV;
}

/* With no host connected the port polls as hung up without pause, so this waits for its edges. */
static gboolean
serve_until_unplugged (int fd, GError **error)
{
  kp_autofd int edges = epoll_create1 (EPOLL_CLOEXEC);
  struct epoll_event event = { .events = EPOLLIN | EPOLLET };

  if (edges < 0 || epoll_ctl (edges, EPOLL_CTL_ADD, fd, &event) < 0)
    return kp_fail_errno (error, "Cannot watch the port");

  while (!is_unplugged (fd)) {
    epoll_wait (edges, &event, 1, -1);
    kp_server_serve (fd, G_MAXINT);
  }
  return TRUE;
}

static gboolean
serve_port (const char *path, GError **error)
{
  kp_autofd int fd = open (path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

  if (fd >= 0)
    return serve_until_unplugged (fd, error);
  if (errno == ENOENT || errno == ENXIO)
    return TRUE;
  if (errno == EBUSY)
    return kp_fail (error, KP_ERROR_FAILED, "%s is in use; is another kvmprof-agent running?",
                    path);
  return kp_fail_errno (error, "Cannot open %s", path);
}

void
kp_serial_serve (GError **error)
{
  for (;;) {
    g_autofree char *path = find_port ();

    if (path != NULL && !serve_port (path, error))
      return;
    g_usleep (SEARCH_INTERVAL_US);
  }
}
