#include "src/unwind/kernel-walk.h"

#define STACK_GVA 0xffffc90000000000
#define SLOT(index) (STACK_GVA + (index) * sizeof (guint64))
#define USER_CS 0x33

/* Where RIP, CS and RSP lie in a pt_regs, in words. */
enum {
  REGS_IP = 16,
  REGS_CS = 17,
  REGS_SP = 19
};

/* A function is its address, and has one rule throughout. */
enum {
  LEAF = 1,
  FRAMED,
  ENTRY,
  THREAD_START,
  UNDESCRIBED,
  N_FUNCTIONS
};

static KpKernelRule
find_rule (gpointer data, const KpKernelRegs *regs)
{
  static const KpKernelRule rules[N_FUNCTIONS] = {
    [LEAF] = { KP_RULE_CALL, KP_BASE_SP, 8 },
    [ENTRY] = { KP_RULE_REGS, KP_BASE_SP, 0, .is_signal = TRUE },
    [THREAD_START] = { KP_RULE_END },
  };

  return regs->ip == FRAMED ? kp_kernel_rule_from_frame_pointer (regs->values[KP_X86_BP])
                            : rules[regs->ip];
}

static gboolean
is_plausible (gpointer data, const KpKernelRegs *regs)
{
  return regs->ip > 0 && regs->ip < N_FUNCTIONS;
}

typedef struct {
  guint64 words[64];
} Memory;

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  const Memory *memory = data;

  if (gva - STACK_GVA >= sizeof memory->words)
    return FALSE;
  *word = memory->words[(gva - STACK_GVA) / sizeof *word];
  return TRUE;
}

/* @expected: the functions from the leaf on, as digits. */
static void
assert_walk (Memory *memory, guint64 ip, guint64 bp, const char *expected, KpStackEnd end)
{
  const KpKernelWalker walker = { find_rule, is_plausible, read_word, memory };
  g_autoptr (GString) walked = g_string_new (NULL);
  KpKernelRegs regs = { .ip = ip, .is_interrupted = TRUE };
  KpKernelStack stack;

  kp_kernel_regs_set (&regs, KP_X86_SP, SLOT (0));
  if (bp != 0)
    kp_kernel_regs_set (&regs, KP_X86_BP, bp);
  kp_kernel_walk (&walker, &regs, &stack);
  for (guint i = 0; i < stack.n_frames; i++)
    g_string_append_c (walked, (char) ('0' + stack.frames[i].ip));
  g_assert_cmpint (stack.end, ==, end);
  if (expected != NULL)
    g_assert_cmpstr (walked->str, ==, expected);
}

static void
test_interrupt_in_a_system_call (void)
{
  Memory memory = { {
      ENTRY,
      [1 + REGS_IP] = LEAF,
      [1 + REGS_CS] = KP_KERNEL_CS,
      [1 + REGS_SP] = SLOT (30),
      [30] = ENTRY,
      [31 + REGS_CS] = USER_CS,
  } };

  assert_walk (&memory, LEAF, 0, "1313", KP_STACK_WHOLE);
}

static void
test_frame_pointers (void)
{
  Memory memory = { { [2] = SLOT (10) + 1, [3] = FRAMED, [10 + REGS_CS] = USER_CS } };

  assert_walk (&memory, FRAMED, SLOT (2), "22", KP_STACK_WHOLE);
}

static void
test_kernel_thread (void)
{
  assert_walk (&(Memory){ { LEAF, THREAD_START } }, LEAF, 0, "114", KP_STACK_WHOLE);
}

static void
test_cuts_say_why (void)
{
  assert_walk (&(Memory){ { LEAF, 99 } }, LEAF, 0, "11", KP_STACK_BAD_ADDRESS);
  assert_walk (&(Memory){ { UNDESCRIBED } }, LEAF, 0, "15", KP_STACK_NO_UNWIND_INFO);
  assert_walk (&(Memory){ { 0 } }, FRAMED, 0, "2", KP_STACK_NO_REGISTERS);
  assert_walk (&(Memory){ { 0 } }, FRAMED, SLOT (100), "2", KP_STACK_COPY_ENDED);
  assert_walk (&(Memory){ { [REGS_IP] = LEAF, [REGS_CS] = 0x18 } }, ENTRY, 0, "3",
               KP_STACK_BAD_ADDRESS);
}

static void
test_cycles_end (void)
{
  Memory frames = { { [2] = SLOT (2), [3] = FRAMED } };
  Memory interrupts = { { [REGS_IP] = ENTRY, [REGS_CS] = KP_KERNEL_CS, [REGS_SP] = SLOT (0) } };

  assert_walk (&frames, FRAMED, SLOT (2), "22", KP_STACK_LOOPED);
  assert_walk (&interrupts, ENTRY, 0, NULL, KP_STACK_TOO_DEEP);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/kernel-walk/interrupt-in-a-system-call", test_interrupt_in_a_system_call);
  g_test_add_func ("/kernel-walk/frame-pointers", test_frame_pointers);
  g_test_add_func ("/kernel-walk/kernel-thread", test_kernel_thread);
  g_test_add_func ("/kernel-walk/cuts-say-why", test_cuts_say_why);
  g_test_add_func ("/kernel-walk/cycles-end", test_cycles_end);
  return g_test_run ();
}
