/* Makes of the guest reader one that notes a dump for each walk of a program's stack. */
#include "kvm/reader/stacker.h"
#include "src/base/encode.h"
#include "tests/vm/grader/dump.h"
#include "tests/vm/grader/notes.h"

DECLARE_WRAPPED (kp_program_walk);
DECLARE_WRAPPED (kp_stacker_build);

/* It is dumped only once its sample is built, so as not to use up the reader's time for programs.
 */
static struct {
  KpProgramWalker walker;
  KpKernelRegs regs;
  const KpProgramStack *stack; /* NULL if the sample had no walk. */
} latest;

void
wrap_kp_program_walk (const KpProgramWalker *walker, const KpKernelRegs *regs,
                      KpProgramStack *stack)
{
  latest.walker = *walker;
  latest.regs = *regs;
  latest.stack = stack;
  real_kp_program_walk (walker, regs, stack);
}

static const char *
find_process_name (const GArray *frames)
{
  for (guint i = 0; i < frames->len; i++)
    if (g_array_index (frames, KpFrame, i).kind == KP_FRAME_PROCESS)
      return g_array_index (frames, KpFrame, i).name;
  return NULL;
}

void
wrap_kp_stacker_build (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  g_autoptr (GByteArray) note = g_byte_array_new ();

  latest.stack = NULL;
  real_kp_stacker_build (self, sample, frames);
  if (latest.stack == NULL)
    return;
  kp_encode_string (note, find_process_name (frames));
  dump_encode (&latest.walker, &latest.regs, latest.stack, note);
  notes_append (note->data, note->len);
}
