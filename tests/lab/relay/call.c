#include "tests/lab/relay/frame.h"
#include "tests/lab/relay/relay.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

typedef struct {
  int to_vm;
  int from_vm;
  uint32_t job;
  bool stdin_wanted;
} Call;

static int
open_fifo (const char *folder, unsigned line, const char *suffix, int mode)
{
  char path[PATH_MAX];
  int fd;

  snprintf (path, sizeof path, "%s/%u.%s", folder, line, suffix);
  /* Without O_NONBLOCK this would wait for ever on a VM that has ended. */
  fd = open (path, mode | O_NONBLOCK);
  if (fd >= 0)
    fcntl (fd, F_SETFL, 0);
  return fd;
}

static bool
claim_line (Call *self, const char *folder)
{
  for (unsigned line = 0;; line++) {
    self->to_vm = open_fifo (folder, line, "in", O_WRONLY);
    if (self->to_vm < 0 && errno == ENOENT && line > 0)
      return false;
    if (self->to_vm < 0)
      errx (RELAY_EXIT_FAILURE, "the VM at %s is not running", folder);
    if (flock (self->to_vm, LOCK_EX | LOCK_NB) == 0) {
      self->from_vm = open_fifo (folder, line, "out", O_RDONLY);
      if (self->from_vm < 0)
        err (RELAY_EXIT_FAILURE, "%s/%u.out", folder, line);
      return true;
    }
    close (self->to_vm);
  }
}

static void
request (const Call *self, FrameType type, const void *payload, size_t size)
{
  if (!frame_write (self->to_vm, self->job, type, payload, size))
    errx (RELAY_EXIT_FAILURE, "the VM has ended");
}

static void
start_job (const Call *self, char **argv)
{
  char payload[FRAME_MAX_PAYLOAD];
  size_t size = 0;

  for (; *argv != NULL; argv++) {
    size_t argument_size = strlen (*argv) + 1;

    if (argument_size > sizeof payload - size)
      errx (RELAY_EXIT_FAILURE, "a command holds at most %zu bytes; use stdin", sizeof payload);
    memcpy (payload + size, *argv, argument_size);
    size += argument_size;
  }
  request (self, FRAME_START, payload, size);
}

static void
signal_job (const Call *self, uint8_t number)
{
  request (self, FRAME_SIGNAL, &number, sizeof number);
}

static void
handle_frame (const Frame *frame, void *data)
{
  Call *self = data;

  if (frame->job != self->job)
    return;
  if (frame->type == FRAME_EXIT)
    exit ((uint8_t) frame->payload[0]);
  if (frame->type == FRAME_WANT_STDIN) {
    self->stdin_wanted = true;
  } else if (!write_all (frame->type == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                         frame->payload, frame->size)) {
    signal_job (self, SIGPIPE);
    exit (RELAY_EXIT_SIGNAL_BASE + SIGPIPE);
  }
}

static int
watch_signals (void)
{
  sigset_t signals;

  signal (SIGPIPE, SIG_IGN);
  sigemptyset (&signals);
  sigaddset (&signals, SIGALRM);
  sigaddset (&signals, SIGHUP);
  sigaddset (&signals, SIGINT);
  sigaddset (&signals, SIGTERM);
  sigprocmask (SIG_BLOCK, &signals, NULL);
  return signalfd (-1, &signals, 0);
}

/* Ctrl-C is the job's to deal with. The other signals end the call, even if the VM is frozen. */
static void
handle_signal (const Call *self, int signal_fd)
{
  struct signalfd_siginfo info;

  if (read (signal_fd, &info, sizeof info) != sizeof info)
    err (RELAY_EXIT_FAILURE, "cannot read a signal");
  if (info.ssi_signo == SIGINT) {
    signal_job (self, SIGINT);
    return;
  }
  signal_job (self, SIGTERM);
  if (info.ssi_signo == SIGALRM)
    errx (RELAY_EXIT_TIMEOUT, "the command ran out of time");
  exit (RELAY_EXIT_SIGNAL_BASE + (int) info.ssi_signo);
}

static void
forward_input (Call *self)
{
  char chunk[FRAME_CHUNK];
  ssize_t n_read = read (STDIN_FILENO, chunk, sizeof chunk);

  request (self, FRAME_STDIN, chunk, n_read > 0 ? n_read : 0);
  self->stdin_wanted = false;
}

void
relay_call (const char *folder, unsigned timeout_s, char **argv)
{
  Call self = { 0 };
  FrameReader reader = { 0 };
  int signal_fd;

  if (getentropy (&self.job, sizeof self.job) < 0)
    err (RELAY_EXIT_FAILURE, "cannot number the job");
  alarm (timeout_s);
  while (!claim_line (&self, folder))
    usleep (50 * 1000);
  signal_fd = watch_signals ();
  start_job (&self, argv);

  for (;;) {
    struct pollfd watches[] = {
      { self.from_vm, POLLIN },
      { signal_fd, POLLIN },
      { self.stdin_wanted ? STDIN_FILENO : -1, POLLIN },
    };

    if (poll (watches, sizeof watches / sizeof *watches, -1) < 0)
      continue;
    if (watches[0].revents != 0 && !frame_read (&reader, self.from_vm, handle_frame, &self))
      errx (RELAY_EXIT_FAILURE, "the VM has ended");
    if (watches[1].revents != 0)
      handle_signal (&self, signal_fd);
    if (watches[2].revents != 0)
      forward_input (&self);
  }
}
