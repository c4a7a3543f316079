#include "tests/vm/grader/notes.h"

#include <stdio.h>

#include "kvm/reader/namer.h"
#include "src/confine/sandbox.h"

DECLARE_WRAPPED (kp_sandbox_enter);
DECLARE_WRAPPED (kp_namer_finish);

static FILE *notes;

gboolean
wrap_kp_sandbox_enter (GError **error)
{
  /* A write to a folder that the lab's host shares takes longer than several stacks do. */
  static char buffer[1 << 20];

  notes = fopen ("notes", "we");
  return (notes != NULL && setvbuf (notes, buffer, _IOFBF, sizeof buffer) == 0) ||
         kp_fail_errno (error, "cannot open its notes");
}

void
notes_append (const void *data, gsize size)
{
  g_assert_cmpuint (fwrite (data, 1, size, notes), ==, size);
}

/* The reader calls this after its last stack, and then ends without flushing anything. */
void
wrap_kp_namer_finish (KpNamer *self)
{
  g_assert_cmpint (fclose (notes), ==, 0);
  real_kp_namer_finish (self);
}
