/* Keeps one part of the kernel busy until it is killed. Only "burst" ends by itself.
 *
 *   kernel-load LOAD [NAME [CPU]]
 *
 * NAME becomes the process's name, and CPU the only one that it runs on. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE_SIZE 4096
#define DISK_SIZE (32 * 1024 * 1024)
#define BURST_SIZE 6000
#define PIC_MASK_PORT 0x21

static _Alignas(PAGE_SIZE) char buffer[16 * PAGE_SIZE];

static long
check (long result, const char *what)
{
  if (result < 0)
    err (EXIT_FAILURE, "%s", what);
  return result;
}

static int
open_file (const char *path, int flags)
{
  return (int) check (open (path, flags), path);
}

static void
load_user (void)
{
  for (volatile unsigned long i = 0;; i++)
    continue;
}

static void
load_zero (void)
{
  const int fd = open_file ("/dev/zero", O_RDONLY);

  for (;;)
    check (read (fd, buffer, sizeof buffer), "read");
}

static void
load_syscalls (void)
{
  struct utsname names;
  struct stat status;
  int ends[2];

  check (pipe (ends), "pipe");
  for (;;) {
    const int fd = open_file ("/proc/self/stat", O_RDONLY);

    check (read (fd, buffer, PAGE_SIZE), "read");
    close (fd);
    check (stat ("/dev/zero", &status), "stat");
    check (write (ends[1], buffer, 64), "write");
    check (poll (&(struct pollfd){ ends[0], POLLIN }, 1, 0), "poll");
    check (read (ends[0], buffer, 64), "read");
    check (uname (&names), "uname");
    sched_yield ();
  }
}

/* Faults from user mode, from the kernel as it copies, and in a child that shares the pages. */
static void
load_faults (void)
{
  const size_t size = (size_t) 256 * PAGE_SIZE;
  const int zero = open_file ("/dev/zero", O_RDONLY);

  for (;;) {
    char *pages = mmap (NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    check (pages == MAP_FAILED ? -1 : 0, "mmap");
    for (size_t i = 0; i < size / 2; i += PAGE_SIZE)
      pages[i] = 1;
    check (read (zero, pages + size / 2, size / 2), "read");
    if (check (fork (), "fork") == 0) {
      memset (pages, 2, size / 8);
      _exit (EXIT_SUCCESS);
    }
    wait (NULL);
    munmap (pages, size);
  }
}

/* TCP over the loopback device, whose receiving half runs in softirqs. */
static void
load_network (void)
{
  struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl (INADDR_LOOPBACK) };
  const int listener = (int) check (socket (AF_INET, SOCK_STREAM, 0), "socket");
  const int client = (int) check (socket (AF_INET, SOCK_STREAM, 0), "socket");
  socklen_t size = sizeof address;
  int server;

  check (bind (listener, (struct sockaddr *) &address, size), "bind");
  check (listen (listener, 1), "listen");
  check (getsockname (listener, (struct sockaddr *) &address, &size), "getsockname");
  check (connect (client, (struct sockaddr *) &address, size), "connect");
  server = (int) check (accept (listener, NULL, NULL), "accept");
  for (;;) {
    check (write (client, buffer, PAGE_SIZE), "write");
    check (write (server, buffer, check (read (server, buffer, PAGE_SIZE), "read")), "write");
    check (read (client, buffer, PAGE_SIZE), "read");
  }
}

static void
load_disk (void)
{
  const int fd = open_file ("/dev/vda", O_RDWR | O_DIRECT);

  for (off_t offset = 0;; offset = (offset + PAGE_SIZE) % DISK_SIZE) {
    check (pwrite (fd, buffer, PAGE_SIZE, offset), "pwrite");
    check (pread (fd, buffer, PAGE_SIZE, offset), "pread");
  }
}

static void
pin_to (int cpu)
{
  cpu_set_t set;

  CPU_ZERO (&set);
  CPU_SET (cpu, &set);
  check (sched_setaffinity (0, sizeof set, &set), "sched_setaffinity");
}

static void
load_syncs (void)
{
  const int disk = open_file ("/dev/vda", O_WRONLY | O_DIRECT);

  for (off_t offset = 0;; offset = (offset + PAGE_SIZE) % DISK_SIZE) {
    check (pwrite (disk, buffer, PAGE_SIZE, offset), "pwrite");
    check (fdatasync (disk), "fdatasync");
  }
}

static void
load_naps (void)
{
  for (;;)
    usleep (3000);
}

/* Short naps make KVM poll for longer, and the long ones then outlast that. */
static void
load_dozes (void)
{
  for (unsigned i = 0;; i++)
    usleep (i % 20 == 0 ? 3000 : 60000);
}

static void
load_clock (void)
{
  for (struct timespec now;;)
    check (clock_gettime (CLOCK_MONOTONIC, &now), "clock_gettime");
}

static void
ask_cpuid (void)
{
  unsigned int eax, ebx, ecx, edx;

  __asm__ volatile("cpuid" : "=a"(eax), "=b"(ebx), "=c"(ecx), "=d"(edx) : "a"(0));
}

static void
load_cpuid (void)
{
  for (;;)
    ask_cpuid ();
}

static void
load_burst (void)
{
  for (int i = 0; i < BURST_SIZE; i++)
    ask_cpuid ();
  exit (EXIT_SUCCESS);
}

static void
load_ports (void)
{
  check (ioperm (PIC_MASK_PORT, 1, 1), "ioperm");
  for (;;)
    inb (PIC_MASK_PORT);
}

/* Touches most of the free memory, page by page, again and again. */
static void
load_sweep (void)
{
  const size_t size = (size_t) sysconf (_SC_AVPHYS_PAGES) / 4 * 3 * PAGE_SIZE;
  volatile char *pages =
      mmap (NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  check (pages == MAP_FAILED ? -1 : 0, "mmap");
  for (size_t i = 0;; i = (i + PAGE_SIZE) % size)
    pages[i]++;
}

int
main (int argc, char **argv)
{
  static const struct {
    const char *name;
    void (*run) (void);
  } loads[] = {
    { "user", load_user },     { "zero", load_zero },       { "syscalls", load_syscalls },
    { "faults", load_faults }, { "network", load_network }, { "disk", load_disk },
    { "syncs", load_syncs },   { "naps", load_naps },       { "clock", load_clock },
    { "cpuid", load_cpuid },   { "sweep", load_sweep },     { "burst", load_burst },
    { "ports", load_ports },   { "dozes", load_dozes },
  };

  if (argc > 2)
    check (prctl (PR_SET_NAME, argv[2]), "prctl");
  if (argc > 3)
    pin_to ((int) strtol (argv[3], NULL, 10));
  for (size_t i = 0; argc > 1 && i < sizeof loads / sizeof *loads; i++)
    if (strcmp (argv[1], loads[i].name) == 0)
      loads[i].run ();
  errx (2, "usage: kernel-load LOAD [NAME [CPU]]");
}
