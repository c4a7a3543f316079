#include "host/qemu/pipe-relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "src/base/fd.h"
#include "src/base/file.h"

#define PIPE_SIZE (64 << 10)

struct _KpPipeRelay {
  int outlet;
  int ends[2];
  int stop_fd;
  GThread *thread;
};

static gpointer
pass_on (gpointer data)
{
  const KpPipeRelay *self = data;
  struct pollfd fds[] = { { self->ends[0], POLLIN }, { self->stop_fd, POLLIN } };
  char bytes[PIPE_SIZE];

  while (fds[1].revents == 0) {
    gssize size;

    if (poll (fds, G_N_ELEMENTS (fds), -1) > 0 && (fds[0].revents & POLLIN) &&
        (size = read (self->ends[0], bytes, sizeof bytes)) > 0)
      kp_file_write (self->outlet, bytes, size);
  }
  return NULL;
}

KpPipeRelay *
kp_pipe_relay_new (int fd)
{
  g_autofree KpPipeRelay *self = g_new (KpPipeRelay, 1);
  struct stat file;

  if (fstat (fd, &file) != 0 || !(S_ISFIFO (file.st_mode) || S_ISSOCK (file.st_mode)) ||
      pipe2 (self->ends, O_CLOEXEC) != 0)
    return NULL;
  self->outlet = fd;
  self->stop_fd = eventfd (0, EFD_CLOEXEC);
  self->thread = g_thread_new ("relay", pass_on, self);
  return g_steal_pointer (&self);
}

void
kp_pipe_relay_free (KpPipeRelay *self)
{
  if (self == NULL)
    return;
  eventfd_write (self->stop_fd, 1);
  g_thread_join (self->thread);
  kp_clear_fd (&self->stop_fd);
  kp_clear_fd (&self->ends[0]);
  kp_clear_fd (&self->ends[1]);
  g_free (self);
}

int
kp_pipe_relay_get_inlet (const KpPipeRelay *self)
{
  return self != NULL ? self->ends[1] : -1;
}
