/* The chain, by way of a frame that is far larger than what can be copied of a stack. */
#include <string.h>

#include "chain.h"

#define FRAME_SIZE (256 << 10)

static void
keep_large_frame (void)
{
  char bytes[FRAME_SIZE];

  memset (bytes, 1, sizeof bytes);
  __asm__ volatile("" : : "r"(bytes) : "memory");
  spin ();
}

int
main (void)
{
  for (;;)
    outer (keep_large_frame);
}
