/* Makes requests to a file or a disk, and times them itself.
 *
 *   disk-load FILE read|write|discard|zero [KEY=VALUE]...
 *
 * - size=4096, from=0, span=67108864: each request's bytes, and the part that they fall in.
 * - depth=1: how many are in flight at once, with Linux AIO if there are more.
 * - count=0: after so many it prints their latencies, as JSON; with 0 it never ends.
 * - cached=1: in order instead of at random, and through the page cache. A write is synced, and
 *   each pass drops the cache.
 * - discarded=1: each write is followed by a discard of the same bytes.
 * - byte=120: what writes are filled with.
 * - name=NAME: of the process. */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/fs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_DEPTH 256

static char **words;
static const char *op;
static long size, from, span, depth, count, is_cached, is_discarded;
static long n_begun, n_ended;
static long *latencies_ns;
static char *buffers;
static int fd;

static long
check (long result, const char *what)
{
  if (result < 0)
    err (EXIT_FAILURE, "%s", what);
  return result;
}

static const char *
find_word (const char *key)
{
  for (char **word = words; *word != NULL; word++)
    if (strncmp (*word, key, strlen (key)) == 0 && (*word)[strlen (key)] == '=')
      return *word + strlen (key) + 1;
  return NULL;
}

static long
get_number (const char *key, long otherwise)
{
  return find_word (key) != NULL ? strtol (find_word (key), NULL, 0) : otherwise;
}

static bool
is_op (const char *name)
{
  return strcmp (op, name) == 0;
}

static long
now_ns (void)
{
  struct timespec now;

  clock_gettime (CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long
take_offset (void)
{
  const long block = (is_cached ? n_begun : random ()) % (span / size);

  n_begun++;
  if (is_cached && block == 0)
    posix_fadvise (fd, from, span, POSIX_FADV_DONTNEED);
  return from + block * size;
}

static void
note_end (long start_ns)
{
  if (count > 0)
    latencies_ns[n_ended] = now_ns () - start_ns;
  n_ended++;
}

static void
run_one_by_one (void)
{
  while (count == 0 || n_ended < count) {
    const uint64_t range[2] = { take_offset (), size };
    const long start_ns = now_ns ();

    if (is_op ("read"))
      check (pread (fd, buffers, size, (off_t) range[0]), op);
    else if (is_op ("write"))
      check (pwrite (fd, buffers, size, (off_t) range[0]), op);
    else
      check (ioctl (fd, is_op ("zero") ? BLKZEROOUT : BLKDISCARD, range), op);
    if (is_op ("write") && is_cached)
      check (fdatasync (fd), "fdatasync");
    note_end (start_ns);
    if (is_discarded)
      check (ioctl (fd, BLKDISCARD, range), "discard");
  }
}

static void
submit (aio_context_t context, uint64_t slot, long *start_ns)
{
  struct iocb request = {
    .aio_data = slot,
    .aio_lio_opcode = is_op ("read") ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE,
    .aio_fildes = fd,
    .aio_buf = (uintptr_t) buffers + slot * size,
    .aio_nbytes = size,
    .aio_offset = take_offset (),
  };

  start_ns[slot] = now_ns ();
  check (syscall (SYS_io_submit, context, 1, &(struct iocb *){ &request }), "io_submit");
}

static void
run_at_depth (void)
{
  aio_context_t context = 0;
  long start_ns[MAX_DEPTH];
  struct io_event done;

  check (syscall (SYS_io_setup, depth, &context), "io_setup");
  for (long slot = 0; slot < depth; slot++)
    submit (context, slot, start_ns);
  while (n_ended < n_begun) {
    check (syscall (SYS_io_getevents, context, 1, 1, &done, NULL), "io_getevents");
    check (done.res, op);
    note_end (start_ns[done.data]);
    if (count == 0 || n_begun < count)
      submit (context, done.data, start_ns);
  }
}

static int
compare_longs (const void *left, const void *right)
{
  return (*(const long *) left > *(const long *) right) -
         (*(const long *) left < *(const long *) right);
}

static void
print_latencies (void)
{
  long sum_ns = 0;

  qsort (latencies_ns, count, sizeof *latencies_ns, compare_longs);
  for (long i = 0; i < count; i++)
    sum_ns += latencies_ns[i];
  printf ("{\"count\": %ld, \"time_ns\": %ld, \"p50_ns\": %ld, \"p90_ns\": %ld}\n", count, sum_ns,
          latencies_ns[count / 2], latencies_ns[count * 9 / 10]);
}

int
main (int argc, char **argv)
{
  if (argc < 3)
    errx (2, "usage: disk-load FILE read|write|discard|zero [KEY=VALUE]...");
  op = argv[2];
  words = argv + 3;
  size = get_number ("size", 4096);
  from = get_number ("from", 0);
  span = get_number ("span", 64 << 20);
  depth = get_number ("depth", 1);
  count = get_number ("count", 0);
  is_cached = get_number ("cached", 0);
  is_discarded = get_number ("discarded", 0);
  if (size <= 0 || span < size || depth < 1 || depth > MAX_DEPTH || (count != 0 && count < depth))
    errx (2, "a size, a span, a depth or a count is out of range");

  if (find_word ("name") != NULL)
    check (prctl (PR_SET_NAME, find_word ("name")), "prctl");
  fd = (int) check (
      open (argv[1], (is_op ("read") ? O_RDONLY : O_RDWR) | (is_cached ? 0 : O_DIRECT)), argv[1]);
  latencies_ns = calloc (count + 1, sizeof *latencies_ns);
  buffers = aligned_alloc (4096, (depth * size + 4095) / 4096 * 4096);
  memset (buffers, (int) get_number ("byte", 'x'), depth * size);
  (depth > 1 ? run_at_depth : run_one_by_one) ();
  if (count > 0)
    print_latencies ();
  return 0;
}
