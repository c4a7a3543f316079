/* A JIT's perf-PID.map. No function starts after its own code, and no name is empty. */
#include "src/symbols/jit-map.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const char text[] = "10 20 first\n0xff0 0x2000 a::b(int)\r\n1000 8 guest-0x7c00\n";

  g_byte_array_append (seed, (const guint8 *) text, strlen (text));
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (KpJitMap) map = kp_jit_map_new ();

  kp_jit_map_add (map, input);
  for (guint64 address = 1; address != 0; address <<= 1) {
    guint64 start;
    const char *name = kp_jit_map_lookup (map, address, &start);

    g_assert_true (name == NULL || (name[0] != '\0' && start <= address));
  }
}
