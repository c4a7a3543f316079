/* Patches to a guest's code and to a snapshot, unwound with ORC and with frame pointers, from the
 * registers and by search. */
#include <string.h>

#include "kvm/reader/x86/search.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-kernel.h"

typedef struct {
  FakeSnapshot snapshot;
  guint8 code[FAKE_N_FUNCTIONS][FAKE_FUNCTION_SIZE];
} Subject;

static Subject sound;

static struct {
  FakeRam *ram;
  KpKernel *kernel;
} guests[2];

void
fuzz_write_seed (GByteArray *seed)
{
  for (gsize i = 0; i < G_N_ELEMENTS (guests); i++) {
    guests[i].ram = fake_ram_new (i == 0 ? KP_UNWIND_ORC : KP_UNWIND_FRAME_POINTERS);
    guests[i].kernel = fake_ram_attach (guests[i].ram, NULL);
  }
  sound.snapshot = fake_snapshot_new ();
  memcpy (sound.code, guests[0].ram->code, sizeof sound.code);
  for (gsize offset = 0; offset < sizeof sound; offset += sizeof (guint64))
    if (((const guint8 *) &sound)[offset] != 0)
      fuzz_add_piece (seed, offset, (const guint8 *) &sound + offset, 2 * sizeof (guint32));
}

static void
unwind (KpKernel *kernel, const KpSnapshot *snapshot)
{
  const KpKernelRegs regs = kp_unwinder_load_registers (snapshot, snapshot->header.ip);
  g_autoptr (KpUnwinder) unwinder = kp_unwinder_new (kernel);
  static KpKernelStack walked;
  static KpGuestStack found;

  kp_unwinder_walk (unwinder, snapshot, &regs, &walked);
  g_assert_cmpuint (walked.n_frames - 1, <, KP_KERNEL_MAX_FRAMES);
  kp_search_stack (unwinder, snapshot, &regs, &found);
  g_assert_cmpuint (found.stack.n_frames - 1, <, KP_KERNEL_MAX_FRAMES);
  g_assert_cmpuint (found.n_leaf_frames, <=, found.stack.n_frames);
  if (walked.end == KP_STACK_WHOLE)
    kp_search_grade (&found, &walked);
}

void
fuzz_one (KpCursor input)
{
  Subject subject = sound;
  KpSnapshot snapshot;

  fuzz_patch (input, &subject, sizeof subject);
  if (!kp_snapshot_parse (&snapshot, (const guint8 *) &subject, sizeof subject.snapshot, NULL))
    return;
  for (gsize i = 0; i < G_N_ELEMENTS (guests); i++) {
    memcpy (guests[i].ram->code, subject.code, sizeof subject.code);
    kp_memory_forget (kp_kernel_get_memory (guests[i].kernel));
    unwind (guests[i].kernel, &snapshot);
  }
}
