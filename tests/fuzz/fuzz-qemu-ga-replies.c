/* What qemu-guest-agent answers, a reply on each line, while one file is read. */
#include <string.h>

#include "kvm/reader/qemu-ga.h"
#include "src/base/error.h"
#include "tests/fuzz/fuzz.h"

#define MAX_FILE_SIZE 1024

void
fuzz_write_seed (GByteArray *seed)
{
  static const char text[] = "{\"return\":1000}\n"
                             "{\"return\":{\"count\":3,\"buf-b64\":\"YWJj\",\"eof\":false}}\n"
                             "{\"error\":{\"desc\":\"Command has been disabled\"}}\n"
                             "{\"return\":{\"count\":0,\"buf-b64\":\"\",\"eof\":true}}\n";

  g_byte_array_append (seed, (const guint8 *) text, strlen (text));
}

static GBytes *
answer (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error)
{
  KpCursor *input = data;
  const guint8 *start = input->data + input->offset;
  const guint8 *end = memchr (start, '\n', kp_cursor_remaining (input));

  if (end == NULL) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "it hung up");
    return NULL;
  }
  input->offset += end + 1 - start;
  return g_bytes_new (start, end + 1 - start);
}

void
fuzz_one (KpCursor input)
{
  const KpQemuGaLimits limits = { .deadline_us = G_MAXINT64, .max_size = MAX_FILE_SIZE };
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) file =
      kp_qemu_ga_read_file (answer, &input, KP_QEMU_GA_KALLSYMS, &limits, &error);

  g_assert_true ((file == NULL) == (error != NULL));
  g_assert_true (file == NULL || g_bytes_get_size (file) <= MAX_FILE_SIZE);
}
