#include "src/base/file-kind.h"

#include <magic.h>

#define BYTES_TO_EXAMINE 65536

G_DEFINE_AUTO_CLEANUP_FREE_FUNC (magic_t, magic_close, NULL)

/* libmagic's descriptions say more than its types, but they guess: some perf.data files pass for a
 * thermal camera's pictures. */
char *
kp_file_kind_describe (GBytes *contents)
{
  g_auto (magic_t) magic = magic_open (MAGIC_MIME_TYPE);
  const char *type = NULL;

  /* The guest reader's sandbox can't open the database. */
  if (magic_load (magic, NULL) == 0)
    type = magic_buffer (magic, g_bytes_get_data (contents, NULL),
                         MIN (g_bytes_get_size (contents), BYTES_TO_EXAMINE));
  return type != NULL ? g_strconcat ("a file of type ", type, NULL)
                      : g_strdup ("some other kind of file");
}
