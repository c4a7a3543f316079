/* Spins in and below generated code: middle, enter_generated, that code, and spin. The code keeps a
 * frame pointer, unless it is asked to be bare.
 *
 *   chain-jit [bare] */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "chain.h"

#define CODE_SIZE 4096

/* Both count down from their second argument, and then call their first. */
static const unsigned char framed[] = {
  0x55,             /* push %rbp */
  0x48, 0x89, 0xe5, /* mov %rsp,%rbp */
  0xff, 0xce,       /* dec %esi */
  0x75, 0xfc,       /* jnz to the dec */
  0xff, 0xd7,       /* call *%rdi */
  0x5d,             /* pop %rbp */
  0xc3,             /* ret */
};

static const unsigned char bare[] = {
  0x48, 0x83, 0xec, 0x18, /* sub $24,%rsp */
  0xff, 0xce,             /* dec %esi */
  0x75, 0xfc,             /* jnz to the dec */
  0xff, 0xd7,             /* call *%rdi */
  0x48, 0x83, 0xc4, 0x18, /* add $24,%rsp */
  0xc3,                   /* ret */
};

static void (*generated) (Detour callback, int n_spins);

static void
generate (const unsigned char *code, size_t size)
{
  void *page = mmap (NULL, CODE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  if (page == MAP_FAILED)
    err (EXIT_FAILURE, "mmap");
  memcpy (page, code, size);
  if (mprotect (page, CODE_SIZE, PROT_READ | PROT_EXEC) != 0)
    err (EXIT_FAILURE, "mprotect");
  generated = page;
}

static void
enter_generated (void)
{
  generated (spin, N_SPINS);
}

int
main (int argc, char **argv)
{
  if (argc > 1 && strcmp (argv[1], "bare") == 0)
    generate (bare, sizeof bare);
  else
    generate (framed, sizeof framed);
  for (;;)
    outer (enter_generated);
}
