/* Stacks of a program that has no header, no symbol and no table. */
#include <string.h>

#include "tests/unit/fake-program.h"

#define AT FAKE_AT
#define SLOT(index) (FAKE_STACK_GVA + (index) * sizeof (guint64))

/* From a handler's return address: where the interrupted RSP and RIP lie. */
#define SIGNAL_SP 21
#define SIGNAL_IP 22

#define NAME_LABEL(name) { fake_##name, #name },

static const char *
name_frame (const KpFrame *frame)
{
  static const struct {
    const guint8 *at;
    const char *name;
  } labels[] = { FAKE_LABELS (NAME_LABEL) };
  const char *name = "?";

  if (frame->name != NULL)
    return frame->name;
  if (frame->mapping.path == NULL)
    return frame->mapping.section;
  for (gsize i = 0; i < G_N_ELEMENTS (labels); i++)
    if ((guint64) (labels[i].at - fake_code) == frame->function_offset)
      name = labels[i].name;
  return name;
}

/* @expected: each frame by the label at its start, from the leaf, and then how the walk ends. */
static void
assert_walk_with (const FakeProgram *program, KpSites *sites, const char *expected)
{
  g_autofree KpProgramStack *stack = g_new (KpProgramStack, 1);
  g_autoptr (GString) found = g_string_new (NULL);

  fake_program_walk (program, sites, stack);
  for (guint i = 0; i < stack->n_frames; i++)
    g_string_append_printf (found, "%s ", name_frame (&stack->frames[i].frame));
  g_string_append (found, kp_stack_end_id (stack->end));
  g_assert_cmpstr (found->str, ==, expected);
}

/* The second walk uses what the first has learnt. */
static void
assert_walk (FakeProgram *program, const char *expected)
{
  g_autoptr (KpSites) sites = fake_program_open (program);

  assert_walk_with (program, sites, expected);
  assert_walk_with (program, sites, expected);
}

#define MAKE(program, ip, ...)                                                                     \
  G_STMT_START                                                                                     \
  {                                                                                                \
    fake_program_init (program, ip);                                                               \
    memcpy ((program)->stack, (const guint64[FAKE_STACK_WORDS]){ __VA_ARGS__ },                    \
            sizeof (program)->stack);                                                              \
  }                                                                                                \
  G_STMT_END

static FakeProgram program;

static void
test_plain_calls (void)
{
  MAKE (&program, AT (leaf_loop), AT (plain_return), [4] = AT (thread_return));
  assert_walk (&program, "leaf plain clone whole");
  MAKE (&program, AT (plain) + 1, [1] = AT (thread_return));
  assert_walk (&program, "plain clone whole");
}

static void
test_tail_call (void)
{
  MAKE (&program, AT (leaf), AT (plain_tail_return), [4] = AT (thread_return));
  assert_walk (&program, "leaf plain clone whole");
}

static void
test_call_that_never_returns (void)
{
  MAKE (&program, AT (leaf), AT (endless_return),
        AT (plain_pointer_return), [4] = AT (thread_return));
  assert_walk (&program, "leaf endless clone whole");
}

static void
test_computed_goto (void)
{
  MAKE (&program, AT (interpreter_case), AT (plain_pointer_return), [3] = AT (thread_return));
  assert_walk (&program, "interpreter clone whole");
}

static void
test_alloca (void)
{
  MAKE (&program, AT (leaf), AT (plain_return), [3] = SLOT (11),
        AT (growing_return), [6] = AT (plain_pointer_return), [12] = AT (thread_return));
  assert_walk (&program, "leaf plain growing clone whole");
}

static void
test_stack_probes (void)
{
  MAKE (&program, AT (leaf),
        AT (probing_return), [4] = AT (plain_pointer_return), [10] = AT (thread_return));
  assert_walk (&program, "leaf probing clone whole");
}

static void
test_cold_part (void)
{
  MAKE (&program, AT (leaf), AT (split_cold_return), [4] = AT (plain_pointer_return),
        [6] = AT (plain_split_return), [10] = AT (thread_return));
  assert_walk (&program, "leaf split_cold plain clone whole");
}

static void
test_return_address_in_register (void)
{
  MAKE (&program, AT (forking_call), [3] = AT (thread_return));
  program.regs.values[KP_X86_DI] = AT (plain_pointer_return);
  assert_walk (&program, "forking plain clone whole");
}

static void
test_signal_handler (void)
{
  MAKE (&program, AT (leaf), AT (signal_return), [SIGNAL_SP] = SLOT (40), [SIGNAL_IP] = AT (plain),
        [40] = AT (thread_return));
  assert_walk (&program, "leaf __restore_rt plain clone whole");
}

static void
test_jit (void)
{
  MAKE (&program, AT (leaf), FAKE_JIT_GVA + 9, [2] = SLOT (6),
        FAKE_JIT_GVA + 99, [7] = AT (plain_pointer_return), [11] = AT (thread_return));
  program.regs.values[KP_X86_BP] = SLOT (2);
  assert_walk (&program, "leaf (jit) plain clone whole");

  /* With no frame pointer of its own, RBP leads past its caller, to a call of another function. */
  program.stack[7] = AT (plain_return);
  assert_walk (&program, "leaf (jit) no-unwind-info");
}

static void
test_wrong_callers_are_refused (void)
{
  MAKE (&program, AT (leaf), AT (growing_return), [4] = AT (thread_return));
  assert_walk (&program, "leaf bad-address");
  MAKE (&program, AT (leaf), AT (plain), [4] = AT (thread_return));
  assert_walk (&program, "leaf bad-address");
  MAKE (&program, 0x1234, 0);
  assert_walk (&program, "bad-address");
}

static void
test_cuts_say_why (void)
{
  MAKE (&program, AT (leaf), [FAKE_STACK_WORDS - 1] = AT (plain_return));
  program.regs.values[KP_X86_SP] = SLOT (FAKE_STACK_WORDS - 1);
  assert_walk (&program, "leaf plain copy-ended");
  program.regs.known &= ~(1u << KP_X86_SP);
  assert_walk (&program, "leaf no-registers");

  MAKE (&program, AT (leaf),
        AT (signal_return), [SIGNAL_SP] = SLOT (1), [SIGNAL_IP] = AT (signal_return));
  {
    g_autoptr (KpSites) sites = fake_program_open (&program);
    g_autofree KpProgramStack *stack = g_new (KpProgramStack, 1);

    fake_program_walk (&program, sites, stack);
    g_assert_cmpint (stack->end, ==, KP_STACK_TOO_DEEP);
  }
}

static void
test_page_that_comes_later (void)
{
  g_autoptr (KpSites) sites = NULL;

  MAKE (&program, AT (leaf), AT (far_return), [2] = AT (thread_return));
  program.is_missing[1] = TRUE;
  sites = fake_program_open (&program);
  assert_walk_with (&program, sites, "leaf not-resident");
  program.is_missing[1] = FALSE;
  assert_walk_with (&program, sites, "leaf far clone whole");
}

/* Each page is thousands of tiny functions, every one of which is tried as a start. */
static const guint8 *
get_tangled_page (gpointer last_page, guint64 index)
{
  static const guint8 tangle[] = { 0x53, 0x74, 0x03, 0xeb, 0x03, 0xc3, 0xeb, 0xf8 };
  static guint8 page[KP_PAGE_SIZE];

  for (gsize i = 0; i < sizeof page && page[sizeof page - 1] == 0; i++)
    page[i] = tangle[i % sizeof tangle];
  *(guint64 *) last_page = MAX (*(guint64 *) last_page, index);
  return page;
}

static void
test_endless_code_spends_only_its_budget (void)
{
  const guint64 offset = 1000 * KP_PAGE_SIZE;
  guint64 last_page = 0;
  g_autoptr (KpSites) sites =
      kp_sites_new (kp_binary_new (get_tangled_page, &last_page, G_MAXUINT32), "/bin/tangled");
  gint64 budget = 10000;
  KpSite *site = kp_sites_find (sites, offset, FALSE, &budget);

  kp_site_get_rule (site, KP_FROM_GUESS);
  g_assert_cmpint (budget, <, 0);
  g_assert_cmpint (budget, >, -10000);
  g_assert_cmpuint (last_page, <, 1100);
  g_assert_cmpuint (kp_sites_get_weight (sites), <, 1 << 20);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/program-walk/plain-calls", test_plain_calls);
  g_test_add_func ("/program-walk/tail-call", test_tail_call);
  g_test_add_func ("/program-walk/call-that-never-returns", test_call_that_never_returns);
  g_test_add_func ("/program-walk/computed-goto", test_computed_goto);
  g_test_add_func ("/program-walk/alloca", test_alloca);
  g_test_add_func ("/program-walk/stack-probes", test_stack_probes);
  g_test_add_func ("/program-walk/cold-part", test_cold_part);
  g_test_add_func ("/program-walk/return-address-in-register", test_return_address_in_register);
  g_test_add_func ("/program-walk/signal-handler", test_signal_handler);
  g_test_add_func ("/program-walk/jit", test_jit);
  g_test_add_func ("/program-walk/wrong-callers-are-refused", test_wrong_callers_are_refused);
  g_test_add_func ("/program-walk/cuts-say-why", test_cuts_say_why);
  g_test_add_func ("/program-walk/page-that-comes-later", test_page_that_comes_later);
  g_test_add_func ("/program-walk/endless-code-spends-only-its-budget",
                   test_endless_code_spends_only_its_budget);
  return g_test_run ();
}
