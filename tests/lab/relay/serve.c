#include "src/base/pidfd.h"
#include "tests/lab/relay/frame.h"
#include "tests/lab/relay/relay.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* The job's streams come first, so that each one's index is its descriptor in the job. */
enum {
  WATCH_STDIN,
  WATCH_STDOUT,
  WATCH_STDERR,
  WATCH_EXIT,
  WATCH_PORT,
  N_WATCHES,
  N_STREAMS = WATCH_EXIT,
};

typedef struct {
  int fds[N_WATCHES]; /* -1 where closed. */
  uint32_t job;
  pid_t pid; /* 0 between jobs. */
  char input[FRAME_CHUNK];
  size_t input_size;
} Server;

static void
reply (const Server *self, FrameType type, const void *payload, size_t size)
{
  if (!frame_write (self->fds[WATCH_PORT], self->job, type, payload, size))
    err (RELAY_EXIT_FAILURE, "cannot write to the port");
}

static void
close_watch (Server *self, int watch)
{
  if (self->fds[watch] >= 0)
    close (self->fds[watch]);
  self->fds[watch] = -1;
}

_Noreturn static void
execute (const Frame *start)
{
  char **argv = calloc (start->size + 1, sizeof *argv);
  size_t argc = 0;

  for (size_t at = 0; argv != NULL && at < start->size; at += strlen (start->payload + at) + 1)
    argv[argc++] = (char *) start->payload + at;
  if (argc == 0)
    errx (RELAY_EXIT_FAILURE, "no command");

  /* A shell starts its background jobs, such as this server, with some signals ignored. */
  for (int number = 1; number < NSIG; number++)
    signal (number, SIG_DFL);
  setsid ();
  execvp (argv[0], argv);
  err (127, "%s", argv[0]);
}

static void
start_job (Server *self, const Frame *start)
{
  int job_ends[N_STREAMS];

  for (int stream = 0; stream < N_STREAMS; stream++) {
    int ends[2];

    if (pipe2 (ends, O_CLOEXEC) < 0)
      err (RELAY_EXIT_FAILURE, "cannot make a pipe");
    job_ends[stream] = ends[stream != WATCH_STDIN];
    self->fds[stream] = ends[stream == WATCH_STDIN];
  }

  self->job = start->job;
  self->pid = fork ();
  if (self->pid == 0) {
    for (int stream = 0; stream < N_STREAMS; stream++)
      dup2 (job_ends[stream], stream);
    execute (start);
  }
  self->fds[WATCH_EXIT] = kp_pidfd_open (self->pid);
  if (self->fds[WATCH_EXIT] < 0)
    err (RELAY_EXIT_FAILURE, "cannot start a job");
  for (int stream = 0; stream < N_STREAMS; stream++)
    close (job_ends[stream]);
  reply (self, FRAME_WANT_STDIN, NULL, 0);
}

/* Returns: the job's exit status. */
static uint8_t
reap_job (Server *self)
{
  int status = 0;

  waitpid (self->pid, &status, 0);
  for (int watch = 0; watch < WATCH_PORT; watch++)
    close_watch (self, watch);
  self->pid = 0;
  self->input_size = 0;
  return WIFSIGNALED (status) ? RELAY_EXIT_SIGNAL_BASE + WTERMSIG (status) : WEXITSTATUS (status);
}

/* Returns: how many bytes were passed on. */
static int
forward_output (Server *self, int stream)
{
  char chunk[FRAME_CHUNK];
  ssize_t n_read = read (self->fds[stream], chunk, sizeof chunk);

  if (n_read <= 0) {
    close_watch (self, stream);
    return 0;
  }
  reply (self, stream == WATCH_STDOUT ? FRAME_STDOUT : FRAME_STDERR, chunk, n_read);
  return (int) n_read;
}

static void
forward_input (Server *self)
{
  /* A pipe that polls as writable takes a whole chunk without blocking. */
  if (write_all (self->fds[WATCH_STDIN], self->input, self->input_size))
    reply (self, FRAME_WANT_STDIN, NULL, 0);
  self->input_size = 0;
}

static void
finish_job (Server *self)
{
  uint8_t status;

  /* Waiting for the pipes' end would wait for any daemon that the job left behind. */
  for (int stream = WATCH_STDOUT; stream <= WATCH_STDERR; stream++) {
    int n_left = 0;

    ioctl (self->fds[stream], FIONREAD, &n_left);
    while (n_left > 0 && self->fds[stream] >= 0)
      n_left -= forward_output (self, stream);
  }
  status = reap_job (self);
  reply (self, FRAME_EXIT, &status, sizeof status);
}

static void
signal_job (const Server *self, int number)
{
  /* A job that has only just been forked has no process group yet. */
  if (killpg (self->pid, number) < 0)
    kill (self->pid, number);
}

static void
handle_frame (const Frame *frame, void *data)
{
  Server *self = data;

  if (frame->type == FRAME_START) {
    if (self->pid != 0) { /* Its caller has gone, or the line would not have been free. */
      signal_job (self, SIGKILL);
      reap_job (self);
    }
    start_job (self, frame);
  } else if (self->pid == 0 || frame->job != self->job) {
    return;
  } else if (frame->type == FRAME_SIGNAL) {
    signal_job (self, frame->payload[0]);
  } else if (frame->type == FRAME_STDIN && frame->size == 0) {
    close_watch (self, WATCH_STDIN);
  } else if (frame->type == FRAME_STDIN && frame->size <= sizeof self->input) {
    memcpy (self->input, frame->payload, frame->size);
    self->input_size = frame->size;
  }
}

static int
open_port (const char *port)
{
  int fd = open (port, O_RDWR | O_NOCTTY | O_CLOEXEC);
  struct termios settings;

  if (fd < 0)
    err (RELAY_EXIT_FAILURE, "%s", port);
  if (tcgetattr (fd, &settings) == 0) {
    cfmakeraw (&settings);
    cfsetspeed (&settings, B115200);
    tcsetattr (fd, TCSANOW, &settings);
  }
  return fd;
}

void
relay_serve (const char *port)
{
  Server self = { .fds = { -1, -1, -1, -1, open_port (port) } };
  FrameReader reader = { 0 };

  signal (SIGPIPE, SIG_IGN);
  for (;;) {
    struct pollfd watches[N_WATCHES];

    for (int watch = 0; watch < N_WATCHES; watch++)
      watches[watch] = (struct pollfd){ self.fds[watch], POLLIN };
    watches[WATCH_STDIN] =
        (struct pollfd){ self.input_size > 0 ? self.fds[WATCH_STDIN] : -1, POLLOUT };
    if (poll (watches, N_WATCHES, -1) < 0)
      continue;

    if (watches[WATCH_STDIN].revents != 0)
      forward_input (&self);
    for (int stream = WATCH_STDOUT; stream <= WATCH_STDERR; stream++) {
      if (watches[stream].revents != 0)
        forward_output (&self, stream);
    }
    if (watches[WATCH_EXIT].revents != 0)
      finish_job (&self);
    /* A virtio port reads as ended until QEMU has said that its far side is open. */
    if (watches[WATCH_PORT].revents != 0 &&
        !frame_read (&reader, self.fds[WATCH_PORT], handle_frame, &self))
      usleep (100 * 1000);
  }
}
