/* Patches to a guest program's code, its registers and its stack. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-program.h"

#define CODE_SEED_SIZE 240

static FakeProgram sound;

void
fuzz_write_seed (GByteArray *seed)
{
  fake_program_init (&sound, FAKE_AT (leaf_loop));
  sound.stack[0] = FAKE_AT (split_cold_return);
  sound.stack[6] = FAKE_AT (plain_split_return);
  sound.stack[10] = FAKE_AT (thread_return);
  fuzz_add_piece (seed, 0, sound.code, CODE_SEED_SIZE);
  fuzz_add_piece (seed, offsetof (FakeProgram, regs), &sound.regs, sizeof sound.regs);
  fuzz_add_piece (seed, offsetof (FakeProgram, stack), sound.stack, 16 * sizeof *sound.stack);
}

void
fuzz_one (KpCursor input)
{
  static KpProgramStack stack;
  FakeProgram program = sound;
  g_autoptr (KpSites) sites = NULL;

  fuzz_patch (input, &program, sizeof program);
  program.regs.is_interrupted = TRUE;
  sites = fake_program_open (&program);

  /* The second walk finds what the first has kept, or has forgotten. */
  for (guint i = 0; i < 2; i++) {
    fake_program_walk (&program, sites, &stack);
    g_assert_cmpuint (stack.n_frames, <=, KP_PROGRAM_MAX_FRAMES);
    g_assert_true (stack.n_frames > 0 || stack.end != KP_STACK_WHOLE);
  }
}
