#include "tests/vm/grader/notes.h"

#include <fcntl.h>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/confine/sandbox.h"

DECLARE_WRAPPED (kp_sandbox_enter);

static int notes_fd = -1;

gboolean
wrap_kp_sandbox_enter (GError **error)
{
  notes_fd = open ("notes", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  return notes_fd >= 0 || kp_fail_errno (error, "cannot open its notes");
}

void
notes_append (const void *data, gsize size)
{
  g_assert_true (kp_file_write (notes_fd, data, size));
}
