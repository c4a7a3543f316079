/* The modules, functions, address spaces and halts of a guest that isn't Linux. */
#include <string.h>

#include "tests/unit/fake-pe.h"

#define N_ROUNDS 30
#define CODE_RVA (FAKE_PE_CODE * KP_PAGE_SIZE)

#define IN_KERNEL (FAKE_PE_PAGING (0) | KP_CONTEXT_KERNEL)
#define IN_USER (FAKE_PE_PAGING (1) | KP_CONTEXT_USER)

typedef struct {
  FakePe *ram;
  KpReaderConfig config;
  KpOtherTally tally;
  KpOtherStacker *stacker; /* Made when it is first needed, after the RAM has been changed. */
} Guest;

static Guest
guest_new (guint32 seed)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);

  return (Guest){ fake_pe_new (random) };
}

static void
guest_clear (Guest *self)
{
  kp_other_stacker_free (self->stacker);
  g_free (self->ram);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Guest, guest_clear)

static char *
describe (Guest *self, KpContext context, guint64 gva)
{
  const KpMachine machine = fake_pe_get_machine (self->ram);

  if (self->stacker == NULL)
    self->stacker = kp_other_stacker_new (&self->config, &machine, &self->tally);
  return fake_pe_describe (self->stacker, context, gva);
}

static void
assert_shows (Guest *self, KpContext context, guint64 gva, const char *pattern)
{
  g_autofree char *text = describe (self, context, gva);

  if (!g_pattern_match_simple (pattern, text))
    g_assert_cmpstr (text, ==, pattern);
}

static void
page_out (Guest *self, FakePePage page)
{
  self->ram->tables[2][page] &= ~KP_PTE_PRESENT;
}

/* Names and starts are exact if @is_whole. Otherwise a name may be missing, but never wrong. */
static void
check_functions (Guest *guest, gboolean is_whole)
{
  for (guint i = 0; i < FAKE_PE_N_FUNCTIONS; i++) {
    const FakePeFunction *function = &guest->ram->functions[i];
    g_autofree char *truth = g_strdup_printf ("!%s+%x", function->name, function->start_rva);

    for (guint j = 0; j <= function->n_instructions; j++) {
      g_autofree char *text = describe (
          guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + function->rva + j * FAKE_PE_INSTRUCTION_SIZE);

      if (is_whole || strstr (text, "!+") == NULL)
        g_assert_cmpstr (strchr (text, '!'), ==, truth);
    }
  }
}

static void
test_each_instruction_has_its_own_function (void)
{
  for (guint32 seed = 0; seed < N_ROUNDS; seed++) {
    g_auto (Guest) guest = guest_new (seed);

    check_functions (&guest, TRUE);
  }
}

static void
test_missing_pages_give_no_wrong_name (void)
{
  for (guint32 missing = 1; missing < 1 << FAKE_PE_CODE; missing++) {
    g_auto (Guest) guest = guest_new (missing);

    for (FakePePage page = 0; page < FAKE_PE_CODE; page++)
      if (missing >> page & 1)
        page_out (&guest, page);
    check_functions (&guest, FALSE);
  }
}

static void
test_module_has_the_best_name_that_is_resident (void)
{
  static const struct {
    FakePePage page;
    const char *pattern;
  } steps[] = { { FAKE_PE_UNWIND_CODES, "* fake.sys!*" },
                { FAKE_PE_EXPORTS, "* fake!+*" },
                { FAKE_PE_DEBUG, "* module@0xfffff80000000000!+*" },
                { FAKE_PE_HEADER, "* !+fffff80000005000" } };
  g_auto (Guest) guest = guest_new (0);

  for (gsize i = 0; i < G_N_ELEMENTS (steps); i++) {
    g_clear_pointer (&guest.stacker, kp_other_stacker_free);
    page_out (&guest, steps[i].page);
    assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA, steps[i].pattern);
  }
}

static void
test_code_beside_a_module_is_not_its_own (void)
{
  g_auto (Guest) guest = guest_new (0);

  guest.ram->tables[2][FAKE_PE_N_PAGES] = guest.ram->tables[2][FAKE_PE_CODE];
  assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA + KP_PAGE_SIZE, "* !+ffff*");
  assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA - 1, "* !+ffff*");
  assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA, "* fake.sys!*");
}

/* The callee may never return, and then another function follows. */
static void
test_name_without_bounds_ends_at_a_call (void)
{
  for (guint32 seed = 0; seed < N_ROUNDS; seed++) {
    g_auto (Guest) guest = guest_new (seed);

    page_out (&guest, FAKE_PE_UNWIND_TABLE);
    memcpy (guest.ram->pages[FAKE_PE_CODE], "\xff\x50\x08", FAKE_PE_INSTRUCTION_SIZE);
    assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA + 3,
                  guest.ram->functions[0].name[0] != '\0' ? "*!+5003" : "*!+5000");
  }
}

static void
test_two_tables_are_one_space (void)
{
  g_auto (Guest) guest = guest_new (0);

  assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA, "space-1000() *");
  assert_shows (&guest, IN_USER, FAKE_PE_USER_GVA + CODE_RVA, "space-1000(fake.sys) fake.sys!*");
}

static void
test_tables_that_differ_are_two_spaces (void)
{
  g_auto (Guest) guest = guest_new (0);

  guest.ram->top_tables[1][0] = guest.ram->tables[0][0];
  assert_shows (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + CODE_RVA, "space-1000() *");
  assert_shows (&guest, IN_USER, FAKE_PE_USER_GVA + CODE_RVA, "space-2000(*");
}

static void
test_stale_tables_serve_only_the_kernel (void)
{
  g_auto (Guest) guest = guest_new (0);

  assert_shows (&guest, IN_USER | KP_CONTEXT_STALE, FAKE_PE_USER_GVA + CODE_RVA, "!+0");
  assert_shows (&guest, FAKE_PE_PAGING (1) | KP_CONTEXT_KERNEL | KP_CONTEXT_STALE,
                FAKE_PE_KERNEL_GVA + CODE_RVA, "fake.sys!*");
}

static void
test_halts (void)
{
  static const struct {
    const char *code;
    gboolean is_halt;
  } cases[] = {
    { "\xfb\xf4", TRUE },
    { "\xf4", TRUE },
    { "\x0f\x01\xc9", TRUE },
    { "\x0f\x01\xfb", TRUE },
    { "\x75\xf4", FALSE },
    { "\x8b\x45\xf4", FALSE },
    { "\xb8\x01\x0f\x01\xc9", FALSE },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_auto (Guest) guest = guest_new (i);
    const guint32 rva = guest.ram->functions[FAKE_PE_N_FUNCTIONS / 2].rva;
    g_autofree char *text = NULL;

    memcpy (guest.ram->pages[FAKE_PE_CODE] + rva - CODE_RVA, cases[i].code, strlen (cases[i].code));
    text = describe (&guest, IN_KERNEL, FAKE_PE_KERNEL_GVA + rva + strlen (cases[i].code));
    g_assert_cmpint (g_str_has_suffix (text, "!(halted)+0"), ==, cases[i].is_halt);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/pe/functions", test_each_instruction_has_its_own_function);
  g_test_add_func ("/pe/missing-pages", test_missing_pages_give_no_wrong_name);
  g_test_add_func ("/pe/module-names", test_module_has_the_best_name_that_is_resident);
  g_test_add_func ("/pe/beside-a-module", test_code_beside_a_module_is_not_its_own);
  g_test_add_func ("/pe/no-bounds", test_name_without_bounds_ends_at_a_call);
  g_test_add_func ("/spaces/twins", test_two_tables_are_one_space);
  g_test_add_func ("/spaces/strangers", test_tables_that_differ_are_two_spaces);
  g_test_add_func ("/spaces/stale", test_stale_tables_serve_only_the_kernel);
  g_test_add_func ("/halts/told-from-other-code", test_halts);
  return g_test_run ();
}
