/* make-long-profile MINUTES: prints the profile of a busy VM with 32 vCPUs. */
#include <unistd.h>

#include "src/base/error.h"
#include "src/base/file.h"
#include "tests/unit/long-profile.h"

static gboolean
print_chunk (gpointer unused, GBytes *chunk, guint64 time_ns, GError **error)
{
  return kp_file_write (STDOUT_FILENO, g_bytes_get_data (chunk, NULL), g_bytes_get_size (chunk)) ||
         kp_fail_errno (error, "Can't write to standard output");
}

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;
  guint64 minutes;

  if (g_ascii_string_to_unsigned (argc == 2 ? argv[1] : "", 10, 1, 100000, &minutes, &error) &&
      long_profile_write (&(LongProfile){ 60 * minutes, 32, 10000, 8 },
                          (KpSink){ .put = print_chunk }, &error))
    return 0;
  g_printerr ("%s\n", error->message);
  return 1;
}
