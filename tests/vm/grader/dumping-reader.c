/* Makes of the guest reader one that notes a dump for each walk of a program's stack. */
#include "kvm/reader/program-stacker.h"
#include "src/base/encode.h"
#include "tests/vm/grader/dump.h"
#include "tests/vm/grader/notes.h"

DECLARE_WRAPPED (kp_program_walk);
DECLARE_WRAPPED (kp_program_stacker_build);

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

void
wrap_kp_program_stacker_build (KpProgramStacker *self, const KpSnapshot *snapshot,
                               const KpSnapshotTask *task, guint64 ip_gva, GArray *frames)
{
  g_autoptr (GByteArray) note = g_byte_array_new ();

  latest.stack = NULL;
  real_kp_program_stacker_build (self, snapshot, task, ip_gva, frames);
  if (latest.stack == NULL)
    return;
  kp_encode_string (note, task->comm);
  dump_encode (snapshot, &latest.walker, &latest.regs, latest.stack, note);
  notes_append (note->data, note->len);
}
