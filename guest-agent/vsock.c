#include "guest-agent/vsock.h"

#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "guest-agent/server.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/protocol/protocol.h"

/* Clients served at once, so that one that stalls does not keep the next waiting. */
#define N_THREADS 4
#define IDLE_MS 30000
#define ACCEPT_RETRY_US (G_USEC_PER_SEC / 10)

/* Kernel addresses are a secret from the guest's own users, who can reach this socket through the
 * loopback transport. That reports them as VMADDR_CID_LOCAL, never as the host. */
static gboolean
is_host (const struct sockaddr_vm *peer)
{
  return peer->svm_cid == VMADDR_CID_HOST;
}

G_GNUC_NORETURN static gpointer
accept_clients (gpointer data)
{
  const int *listener = data;

  for (;;) {
    struct sockaddr_vm peer = { 0 };
    socklen_t size = sizeof peer;
    kp_autofd int fd =
        accept4 (*listener, (struct sockaddr *) &peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
      g_usleep (ACCEPT_RETRY_US);
    else if (is_host (&peer))
      kp_server_serve (fd, IDLE_MS);
  }
}

void
kp_vsock_serve (GError **error)
{
  const struct sockaddr_vm address = {
    .svm_family = AF_VSOCK,
    .svm_cid = VMADDR_CID_ANY,
    .svm_port = KP_AGENT_VSOCK_PORT,
  };
  kp_autofd int listener = socket (AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

  if (listener < 0) {
    kp_fail (error, KP_ERROR_UNSUPPORTED,
             "This kernel has no vsock; load vmw_vsock_virtio_transport");
    return;
  }
  if (bind (listener, (const struct sockaddr *) &address, sizeof address) < 0 ||
      listen (listener, N_THREADS) < 0) {
    kp_fail_errno (error, "Cannot listen on vsock port %d", KP_AGENT_VSOCK_PORT);
    return;
  }

  for (int i = 1; i < N_THREADS; i++)
    g_thread_unref (g_thread_new ("vsock", accept_clients, &listener));
  accept_clients (&listener);
}
