/* The self-test's guest must go on passing for Linux, however the reader changes. */
#include <string.h>

#include "host/self-test/guest/abi.h"
#include "kvm/reader/linux/kernel.h"

static gboolean
read_booted_ram (gpointer unused, guint64 gpa, void *buffer, gsize size)
{
  const guint64 from_gpa = MAX (gpa, KP_TINY_TEXT_GPA);
  const guint64 to_gpa = MIN (gpa + size, KP_TINY_TEXT_GPA + KP_TINY_FIRMWARE_SIZE);

  memset (buffer, 0, size);
  if (from_gpa < to_gpa)
    memcpy ((guint8 *) buffer + (from_gpa - gpa), kp_tiny_firmware + (from_gpa - KP_TINY_TEXT_GPA),
            to_gpa - from_gpa);
  return TRUE;
}

static gboolean
find_ram (gpointer unused, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  *start_gpa = 0;
  *end_gpa = 2 * KP_TINY_TEXT_GPA;
  return gpa < *end_gpa;
}

static void
keep_layout (gpointer kept, const KpGuestLayout *layout)
{
  *(KpGuestLayout *) kept = *layout;
}

static void
test_passes_for_linux (void)
{
  g_autofree KpGuestLayout *layout = g_new0 (KpGuestLayout, 1);
  const KpMachine machine = { read_booted_ram, find_ram, NULL, keep_layout, layout };
  g_autoptr (GError) error = NULL;
  g_autoptr (KpKernel) kernel =
      kp_kernel_attach (&machine, &(KpBootMarks){ KP_TINY_TEXT_GVA }, &error);
  g_autofree char *name = NULL;
  guint64 gva, task_gva;

  g_assert_no_error (error);
  g_assert_true (kp_kallsyms_find (kp_kernel_get_symbols (kernel), "short_chain", &gva));
  g_assert_cmpstr (kp_kernel_locate (kernel, gva + 1).name, ==, "short_chain");
  g_assert_cmpint (kp_kernel_get_unwind_method (kernel), ==, KP_UNWIND_ORC);
  g_assert_cmpint (kp_orc_table_lookup (kp_kernel_find_orc (kernel, gva), gva).offset, ==, 8);

  g_assert_true (layout->has_tasks);
  task_gva = kp_memory_read_number (kp_kernel_get_memory (kernel),
                                    layout->cpu_bases[0] + layout->current_task, sizeof task_gva);
  name = kp_memory_read_string (kp_kernel_get_memory (kernel), task_gva + layout->task_comm,
                                KP_COMM_SIZE);
  g_assert_cmpstr (name, ==, KP_TINY_PROCESS);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/tiny-guest/passes-for-linux", test_passes_for_linux);
  return g_test_run ();
}
