/* A symbol list and, after a form feed, a module list. No function starts after its own code. */
#include <string.h>

#include "src/symbols/kallsyms.h"
#include "tests/fuzz/fuzz.h"

static void
probe_from (const KpKallsyms *list, guint64 start)
{
  for (guint shift = 0; shift < 64; shift++) {
    const guint64 address = start + ((guint64) 1 << shift);
    const KpFrame frame = kp_kallsyms_locate (list, KP_LAYER_GUEST_KERNEL, address);

    g_assert_true (frame.name == NULL || frame.offset - frame.function_offset <= address);
  }
}

void
fuzz_write_seed (GByteArray *seed)
{
  static const char text[] = "ffffffff81000000 T _stext\nffffffff81000100 T vfs_read\n"
                             "ffffffff81000200 T _etext\nffffffffc0000040 t f\t[blk]\n"
                             "\fblk 16384 2 - Live 0xffffffffc0000000\n";

  g_byte_array_append (seed, (const guint8 *) text, strlen (text));
}

void
fuzz_one (KpCursor input)
{
  const guint8 *data = input.data;
  const gsize size = input.size;
  const guint8 *split = memchr (data, '\f', size);
  g_autoptr (GBytes) symbols =
      g_bytes_new_static (data, split != NULL ? (gsize) (split - data) : size);
  g_autoptr (GBytes) modules =
      split != NULL ? g_bytes_new_static (split + 1, data + size - split - 1) : NULL;
  g_autoptr (GError) error = NULL;
  g_autoptr (KpKallsyms) list = kp_kallsyms_parse (symbols, modules, &error);

  g_assert_true ((list == NULL) == (error != NULL));
  if (list != NULL) {
    probe_from (list, kp_kallsyms_get_origin (list));
    probe_from (list, G_GUINT64_CONSTANT (0xffffffffc0000000));
  }
}
