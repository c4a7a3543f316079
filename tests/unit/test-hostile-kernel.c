/* A guest that has arranged its RAM to mislead or exhaust the reader. */
#include <string.h>

#include "src/base/error.h"
#include "tests/unit/caps.h"
#include "tests/unit/fake-kernel.h"

typedef struct {
  FakeRam *ram;
  KpKernel *kernel;
} Fixture;

static void
set_up (Fixture *fixture, gconstpointer method)
{
  fixture->ram = fake_ram_new (GPOINTER_TO_INT (method));
}

static void
tear_down (Fixture *fixture, gconstpointer method)
{
  kp_kernel_free (fixture->kernel);
  free (fixture->ram);
}

static void
attach (Fixture *fixture)
{
  g_autoptr (GError) error = NULL;

  kp_kernel_free (fixture->kernel);
  fixture->kernel = fake_ram_attach (fixture->ram, &error);
  g_assert_no_error (error);
}

static void
assert_is_refused (const Fixture *fixture)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (fake_ram_attach (fixture->ram, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_NOT_FOUND);
}

static const char *
name_in_module (const Fixture *fixture, guint index)
{
  return kp_kernel_locate (fixture->kernel, FAKE_GVA (fixture->ram, module_code[index]) + 1).name;
}

static void
assert_unwinds (const Fixture *fixture)
{
  static const char *const names[] = { "vfs_read", "do_syscall_64", "entry_SYSCALL_64" };
  const FakeSnapshot bytes = fake_snapshot_new ();
  g_autoptr (KpUnwinder) unwinder = kp_unwinder_new (fixture->kernel);
  KpSnapshot snapshot;
  KpKernelRegs regs;
  KpKernelStack stack;

  g_assert_true (kp_snapshot_parse (&snapshot, (const guint8 *) &bytes, sizeof bytes, NULL));
  regs = kp_unwinder_load_registers (&snapshot, bytes.header.ip);
  kp_unwinder_walk (unwinder, &snapshot, &regs, &stack);
  g_assert_cmpint (stack.end, ==, KP_STACK_WHOLE);
  g_assert_cmpuint (stack.n_frames, ==, G_N_ELEMENTS (names));
  for (guint i = 0; i < G_N_ELEMENTS (names); i++)
    g_assert_cmpstr (kp_kernel_locate (fixture->kernel, stack.frames[i].ip).name, ==, names[i]);
}

static void
test_unspoilt (Fixture *fixture, gconstpointer method)
{
  attach (fixture);
  g_assert_cmpstr (kp_kernel_get_release (fixture->kernel), ==, "6.4.0-fake");
  g_assert_cmpint (kp_kernel_get_unwind_method (fixture->kernel), ==, GPOINTER_TO_INT (method));
  g_assert_cmpstr (name_in_module (fixture, 1), ==, "in_module1");
  assert_unwinds (fixture);
}

static void
test_module_list_loops (Fixture *fixture, gconstpointer method)
{
  for (guint target = 0; target < FAKE_N_MODULES; target++) {
    fixture->ram->modules[1].next_gva = FAKE_GVA (fixture->ram, modules[target]);
    attach (fixture);
    g_assert_false (kp_kernel_update (fixture->kernel, TRUE));
    g_assert_cmpstr (name_in_module (fixture, 0), ==, "in_module0");
    g_assert_cmpstr (name_in_module (fixture, 1), ==, "in_module1");
  }
}

static void
test_module_claims_too_much (Fixture *fixture, gconstpointer method)
{
  /* The last, times the size of a symbol, wraps round to 0. */
  static const guint64 counts[] = { G_MAXINT32, G_MAXUINT64, G_GUINT64_CONSTANT (1) << 61 };

  for (gsize i = 0; i < G_N_ELEMENTS (counts); i++) {
    fixture->ram->modules[0].n_symbols = fixture->ram->modules[1].n_orc_entries = counts[i];
    attach (fixture);
    g_assert_null (name_in_module (fixture, 0));
    g_assert_cmpstr (name_in_module (fixture, 1), ==, "in_module1");
  }
}

static void
test_page_tables_loop (Fixture *fixture, gconstpointer method)
{
  for (guint i = 0; i < G_N_ELEMENTS (fixture->ram->page_tables[0]); i++)
    fixture->ram->page_tables[0][i] = offsetof (FakeRam, page_tables) | KP_PTE_PRESENT;
  assert_is_refused (fixture);
}

/* RAM keeps them over a reboot, and a guest can forge them. */
static void
test_symbol_tables_of_another_boot (Fixture *fixture, gconstpointer method)
{
  FakeRam *ram = fixture->ram;

  fake_ram_plant_symbol_tables (ram, FAKE_TEXT_GVA + 0x200000);
  test_unspoilt (fixture, method);
  memset (ram->symbol_tables, 0, sizeof ram->symbol_tables);
  assert_is_refused (fixture);

  /* Only their addresses were against them: tables in that place are read. */
  fake_ram_plant_symbol_tables (ram, FAKE_TEXT_GVA);
  test_unspoilt (fixture, method);
}

static void
test_false_symbol_tables (Fixture *fixture, gconstpointer method)
{
  static const char signature[] = KP_SYMBOL_TABLES_SIGNATURE;
  FakeRam *ram = fixture->ram;

  memset (ram->symbol_tables, 0xff, sizeof (guint32));
  assert_is_refused (fixture);

  for (gsize i = 0; i < sizeof ram->symbol_tables; i++)
    ram->symbol_tables[i] = signature[i % sizeof signature];
  assert_is_refused (fixture);
}

static void
add_test (const char *name, void (*test) (Fixture *, gconstpointer), KpUnwindMethod method)
{
  g_autofree char *path = g_strconcat ("/hostile-kernel/", name, NULL);

  g_test_add (path, Fixture, GINT_TO_POINTER (method), set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (128, 30);
  add_test ("unspoilt/orc", test_unspoilt, KP_UNWIND_ORC);
  add_test ("unspoilt/frame-pointers", test_unspoilt, KP_UNWIND_FRAME_POINTERS);
  add_test ("module-list-loops", test_module_list_loops, KP_UNWIND_ORC);
  add_test ("module-claims-too-much", test_module_claims_too_much, KP_UNWIND_ORC);
  add_test ("page-tables-loop", test_page_tables_loop, KP_UNWIND_ORC);
  add_test ("symbol-tables-of-another-boot", test_symbol_tables_of_another_boot, KP_UNWIND_ORC);
  add_test ("false-symbol-tables", test_false_symbol_tables, KP_UNWIND_ORC);
  return g_test_run ();
}
