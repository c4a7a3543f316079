/* Each kind of row in an unwind table, and the rule that it becomes. */
#include "kvm/reader/program/eh-frame.h"
#include "tests/unit/paged-file.h"

/* Each label has the rule of the lines above it. Nothing here is run. */
__asm__(".pushsection .text\n"
        ".cfi_startproc\n"
        "at_entry: nop\n"
        ".cfi_def_cfa_offset 24; .cfi_offset rbp, -16; .cfi_offset rbx, -24\n"
        "after_pushes: nop\n"
        ".cfi_def_cfa_offset 16\n"
        "after_pop: nop\n"
        ".cfi_def_cfa rdx, 32; .cfi_register rip, rdi; .cfi_register rbx, rcx; .cfi_undefined rbp\n"
        "in_registers: nop\n"
        ".cfi_remember_state; .cfi_register rsp, r8\n"
        "on_other_stack: nop\n"
        ".cfi_restore_state; .cfi_escape 0x0f, 2, 0x77, 8\n"
        "by_expression: nop\n"
        ".cfi_undefined rip\n"
        "outermost: nop\n"
        ".cfi_endproc\n"
        "past_the_end: nop\n"
        ".cfi_startproc; .cfi_signal_frame\n"
        "in_signal_frame: nop\n"
        ".cfi_endproc\n"
        ".cfi_startproc; .cfi_undefined 1000\n"
        "with_many_registers: nop\n"
        ".cfi_endproc\n"
        ".popsection");

extern const char at_entry[], after_pushes[], after_pop[], in_registers[], on_other_stack[],
    by_expression[], outermost[], past_the_end[], in_signal_frame[], with_many_registers[],
    _start[];

static KpTableAnswer
find_own_rule (KpBinary *binary, const char *label, KpFrameRule *rule)
{
  const guint64 bias = (guintptr) _start - kp_binary_get_entry (binary);

  return kp_binary_find_rule (binary, (guintptr) label - bias, rule);
}

static void
assert_own_rule (KpBinary *binary, const char *label, KpFrameRule expected)
{
  KpFrameRule rule;

  g_assert_cmpint (find_own_rule (binary, label, &rule), ==, KP_TABLE_RULE);
  g_assert_cmpmem (&rule, sizeof rule, &expected, sizeof expected);
}

static void
test_kinds_of_rule (void)
{
  enum {
    CX = 1,
    DX = KP_X86_DX,
    BX = KP_X86_BX,
    SP = KP_X86_SP,
    BP = KP_X86_BP,
    DI = KP_X86_DI
  };
  const char *silent[] = { on_other_stack, by_expression, past_the_end, in_signal_frame,
                           with_many_registers };
  g_autoptr (PagedFile) file = paged_file_new ("/proc/self/exe", WITHHOLD_NOTHING);
  g_autoptr (KpBinary) binary = paged_file_open (file);
  KpFrameRule rule;

  assert_own_rule (binary, at_entry,
                   (KpFrameRule){ kp_value_of_register (SP, 8), kp_value_loaded_from (SP, 0),
                                  kp_value_of_register (BP, 0), kp_value_of_register (BX, 0) });
  assert_own_rule (binary, after_pushes,
                   (KpFrameRule){ kp_value_of_register (SP, 24), kp_value_loaded_from (SP, 16),
                                  kp_value_loaded_from (SP, 8), kp_value_loaded_from (SP, 0) });
  assert_own_rule (binary, after_pop,
                   (KpFrameRule){ kp_value_of_register (SP, 16), kp_value_loaded_from (SP, 8),
                                  kp_value_loaded_from (SP, 0), kp_value_of_register (BX, 0) });
  assert_own_rule (binary, in_registers,
                   (KpFrameRule){ kp_value_of_register (DX, 32), kp_value_of_register (DI, 0),
                                  .bx = kp_value_of_register (CX, 0) });
  g_assert_cmpint (find_own_rule (binary, outermost, &rule), ==, KP_TABLE_OUTERMOST);
  for (gsize i = 0; i < G_N_ELEMENTS (silent); i++)
    g_assert_cmpint (find_own_rule (binary, silent[i], &rule), ==, KP_TABLE_SILENT);
}

static void
set_all_resident (PagedFile *file, gboolean is_resident)
{
  for (guint64 i = 0; i < paged_file_get_n_pages (file); i++)
    paged_file_set_resident (file, i, is_resident);
}

static guint
count_fetches_past_header (const PagedFile *file)
{
  guint n_fetches = 0;

  for (guint64 i = 1; i < paged_file_get_n_pages (file); i++)
    n_fetches += paged_file_count_fetches (file, i);
  return n_fetches;
}

static void
test_missing_table_is_seldom_asked_for_but_found (void)
{
  g_autoptr (PagedFile) file = paged_file_new ("/proc/self/exe", WITHHOLD_NOTHING);
  g_autoptr (KpBinary) binary = paged_file_open (file);
  const guint n_for_notes = count_fetches_past_header (file);
  KpFrameRule rule;

  set_all_resident (file, FALSE);
  for (guint i = 0; i < 2 * KP_EH_FRAME_RETRY_INTERVAL; i++)
    g_assert_cmpint (find_own_rule (binary, at_entry, &rule), ==, KP_TABLE_SILENT);
  g_assert_cmpuint (count_fetches_past_header (file) - n_for_notes, ==, 2);

  set_all_resident (file, TRUE);
  g_assert_cmpint (find_own_rule (binary, at_entry, &rule), ==, KP_TABLE_RULE);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/binary-rules/kinds", test_kinds_of_rule);
  g_test_add_func ("/binary-rules/missing-table", test_missing_table_is_seldom_asked_for_but_found);
  return g_test_run ();
}
