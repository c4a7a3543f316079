/* Two processes do direct I/O at once until they are killed: "three" makes three requests to the
 * first half of a file for each that "one" makes to the second half.
 *
 *   disk-pair sync|shared|aio FILE [read]
 *
 * With "shared" both use the one physical buffer. With "read", "one" reads rather than writes. */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUEST_SIZE 16384L
#define HALF_BLOCKS 256L /* 4 MiB */
#define STRIDE 37        /* So that nothing merges. */
#define AIO_DEPTH 16L
#define LEAD_ROUNDS 32

typedef struct {
  const char *name;
  long share;
  long first_block;
  bool reads;
  atomic_long *n_made;
  const atomic_long *other_n_made;
  long other_share;
  int fd;
  char *buffer;
} Worker;

static long
check (long result, const char *what)
{
  if (result < 0)
    err (EXIT_FAILURE, "%s", what);
  return result;
}

static void *
allocate (size_t size, int sharing)
{
  void *memory = mmap (NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

  check ((long) memory, "mmap");
  return memset (memory, 0, size);
}

/* Waits until the other has caught up. */
static off_t
take_offset (const Worker *self)
{
  while (*self->n_made / self->share > *self->other_n_made / self->other_share + LEAD_ROUNDS)
    usleep (1000);
  return (self->first_block + (*self->n_made)++ * STRIDE % HALF_BLOCKS) * REQUEST_SIZE;
}

static void
run_sync (const Worker *self)
{
  for (;;)
    check (self->reads ? pread (self->fd, self->buffer, REQUEST_SIZE, take_offset (self))
                       : pwrite (self->fd, self->buffer, REQUEST_SIZE, take_offset (self)),
           "direct I/O");
}

static void
submit (const Worker *self, aio_context_t context, uint64_t slot)
{
  struct iocb request = {
    .aio_data = slot,
    .aio_lio_opcode = self->reads ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE,
    .aio_fildes = self->fd,
    .aio_buf = (uintptr_t) self->buffer + slot * REQUEST_SIZE,
    .aio_nbytes = REQUEST_SIZE,
    .aio_offset = take_offset (self),
  };

  check (syscall (SYS_io_submit, context, 1, &(struct iocb *){ &request }), "io_submit");
}

static void
run_aio (const Worker *self)
{
  aio_context_t context = 0;
  struct io_event done;

  check (syscall (SYS_io_setup, AIO_DEPTH, &context), "io_setup");
  for (uint64_t slot = 0; slot < AIO_DEPTH; slot++)
    submit (self, context, slot);
  for (;;) {
    check (syscall (SYS_io_getevents, context, 1, 1, &done, NULL), "io_getevents");
    submit (self, context, done.data);
  }
}

int
main (int argc, char **argv)
{
  atomic_long *n_made = allocate (2 * sizeof *n_made, MAP_SHARED);
  char *inherited = allocate (REQUEST_SIZE, MAP_PRIVATE);
  Worker worker = { "three", 3, 0, false, &n_made[0], &n_made[1], 1 };

  if (argc < 3)
    errx (2, "usage: disk-pair sync|shared|aio FILE [read]");
  if (check (fork (), "fork") == 0)
    worker = (Worker){ "one", 1, HALF_BLOCKS, argc > 3, &n_made[1], &n_made[0], 3 };
  check (prctl (PR_SET_NAME, worker.name), "prctl");
  worker.fd = (int) check (open (argv[2], O_RDWR | O_DIRECT), argv[2]);
  worker.buffer = strcmp (argv[1], "shared") == 0
                      ? inherited
                      : allocate (AIO_DEPTH * REQUEST_SIZE, MAP_PRIVATE);
  (strcmp (argv[1], "aio") == 0 ? run_aio : run_sync) (&worker);
}
