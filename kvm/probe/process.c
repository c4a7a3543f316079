#include "kvm/probe/process.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "kvm/reader/reader.h"
#include "kvm/wire/messages.h"
#include "src/base/fd.h"

/* Room for the snapshots that come between two dispatches. */
#define SEND_BUFFER_SIZE (4 * 1024 * 1024)

/* Returns: the near end, or -1. */
static int
open_socket (int *far_end, GError **error)
{
  const int size = SEND_BUFFER_SIZE;
  int ends[2];

  if (socketpair (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
    kp_fail_errno (error, "cannot make its socket");
    return -1;
  }
  if (setsockopt (ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size) < 0)
    setsockopt (ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
  *far_end = ends[1];
  return ends[0];
}

static KpLink *
open_link (int *far_end, GError **error)
{
  const int fd = open_socket (far_end, error);

  return fd >= 0 ? kp_link_new (fd) : NULL;
}

static void
leave_terminal (gpointer data)
{
  setsid ();
}

GPid
kp_reader_process_start (KpLink **sample_link, KpLink **broker_link, int *memory_fd, GError **error)
{
  static const char *const argv[] = { "/proc/self/exe", KP_READER_NAME, KP_READER_ARGUMENT, NULL };
  static const char *const environment[] = { NULL };
  static const int target_fds[] = { KP_READER_SAMPLE_FD, KP_READER_BROKER_FD, KP_READER_MEMORY_FD };
  const GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO |
                            G_SPAWN_STDOUT_TO_DEV_NULL |
                            (KP_SANITIZED ? 0 : G_SPAWN_STDERR_TO_DEV_NULL);
  kp_autofd int sample_fd = -1;
  kp_autofd int broker_fd = -1;
  kp_autofd int machine_fd = -1;
  g_autoptr (KpLink) samples = open_link (&sample_fd, error);
  g_autoptr (KpLink) broker = samples != NULL ? open_link (&broker_fd, error) : NULL;
  kp_autofd int memory = broker != NULL ? open_socket (&machine_fd, error) : -1;
  const int source_fds[] = { sample_fd, broker_fd, machine_fd };
  GPid pid;

  if (memory < 0 ||
      !g_spawn_async_with_pipes_and_fds (NULL, argv, environment, flags, leave_terminal, NULL, -1,
                                         -1, -1, source_fds, target_fds, G_N_ELEMENTS (target_fds),
                                         &pid, NULL, NULL, NULL, error))
    return 0;

  *sample_link = g_steal_pointer (&samples);
  *broker_link = g_steal_pointer (&broker);
  *memory_fd = kp_steal_fd (&memory);
  return pid;
}
