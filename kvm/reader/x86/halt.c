#include "kvm/reader/x86/halt.h"

#include <string.h>

#include "kvm/reader/x86/decoder.h"

#define CODE_SIZE 48
#define N_STARTS 16

/* Returns: the size of the halt whose bytes end at @end, or 0. */
static guint
match_halt (const guint8 *end)
{
  static const char *const halts[] = { "\xf4", "\x0f\x01\xc9", "\x0f\x01\xfb" };

  for (gsize i = 0; i < G_N_ELEMENTS (halts); i++)
    if (memcmp (end - strlen (halts[i]), halts[i], strlen (halts[i])) == 0)
      return strlen (halts[i]);
  return 0;
}

/* Returns: the size of the instruction with which @code ends, if it is decoded from @at; or 0. */
static guint
measure_last (const guint8 code[CODE_SIZE], guint at)
{
  guint size = 0;

  for (; at < CODE_SIZE; at += MAX (size, 1))
    size = kp_x86_decode_flow (code + at, CODE_SIZE - at, at).size;
  return size;
}

/* The same bytes also end other instructions, such as the branch of a short loop. Decoding falls
 * into step within a few instructions wherever it starts, so several starts get a vote. */
gboolean
kp_x86_follows_halt (KpMemory *memory, guint64 ip_gva)
{
  guint8 code[CODE_SIZE];
  guint halt_size, n_votes = 0;

  if (!kp_memory_read (memory, ip_gva - sizeof code, code, sizeof code))
    return FALSE;
  halt_size = match_halt (code + sizeof code);
  for (guint start = 0; halt_size > 0 && start < N_STARTS; start++)
    n_votes += measure_last (code, start) == halt_size;
  return n_votes >= N_STARTS / 2;
}
