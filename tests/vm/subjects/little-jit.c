/* Generates a loop and names it in /tmp/perf-PID.map, as a JIT does. Once the file "go" exists, it
 * generates a second, and runs that until it is ended. The link "map" leads to the names. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define N_TURNS 10000000
#define ROOM 16

typedef void (*Loop) (long n_turns);

static Loop
generate (char *place, const char *name, FILE *map)
{
  /* dec %rdi; jnz back; ret */
  static const unsigned char code[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };

  if (fprintf (map, "%lx %zx %s\n", (unsigned long) place, sizeof code, name) < 0 ||
      fflush (map) != 0)
    err (1, "cannot name its code");
  return (Loop) memcpy (place, code, sizeof code);
}

int
main (void)
{
  char *memory =
      mmap (NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char path[64];
  FILE *map;
  Loop loop;

  (void) snprintf (path, sizeof path, "/tmp/perf-%d.map", getpid ());
  unlink (path);
  map = fopen (path, "wxe");
  if (memory == MAP_FAILED || map == NULL || symlink (path, "map") != 0)
    err (1, "cannot start");
  loop = generate (memory, "first loop", map);
  while (access ("go", F_OK) != 0)
    loop (N_TURNS);
  loop = generate (memory + ROOM, "second loop", map);
  for (;;)
    loop (N_TURNS);
}
