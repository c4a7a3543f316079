/* A command line, with an argument on each line. Any user can run a program named like QEMU. */
#include <string.h>

#include "host/qemu/qemu-args.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const char text[] = "kvm\n-name\na,,b,debug-threads=on\n-M\nq35,accel=kvm\n-blockdev\n"
                             "{\"file\":{\"filename\":\"a\"},\"ro\":true,\"n\":[1.5],\"b\":null}";

  g_byte_array_append (seed, (const guint8 *) text, strlen (text));
}

void
fuzz_one (KpCursor input)
{
  g_autofree char *text = g_strndup ((const char *) input.data, input.size);
  g_auto (GStrv) argv = g_strsplit (text, "\n", -1);
  g_autoptr (KpQemuArgs) args = kp_qemu_args_parse ((const char *const *) argv);
  const char *name = kp_qemu_args_get (args, "name", "guest");

  g_assert_true (name == NULL || kp_qemu_args_find (args, "name", "guest", name) != NULL);
  kp_qemu_args_ask_for_kvm (args);
}
