/* Prints the symbols that kvmprof reads from a guest's RAM, as /proc/kallsyms would list them.
 *
 *   kallsyms-from-ram QEMU-PID */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "kvm/probe/access.h"
#include "kvm/reader/linux/kernel.h"
#include "src/base/error.h"

static gboolean
print_symbol (gpointer data, guint64 gva, char type, const char *name, const char *module)
{
  printf ("%016" G_GINT64_MODIFIER "x %c %s", gva, type, name);
  if (module != NULL)
    printf ("\t[%s]", module);
  return putchar ('\n') != EOF;
}

static gboolean
read_ram (gpointer access, guint64 gpa, void *buffer, gsize size)
{
  gboolean is_whole = TRUE;

  for (gsize done = 0; done < size; done += KP_MAX_READ_SIZE)
    is_whole &= kp_access_read (access, gpa + done, (guint8 *) buffer + done,
                                MIN (size - done, KP_MAX_READ_SIZE));
  return is_whole;
}

static gboolean
find_range (gpointer access, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  KpSlot slot = { 0 };

  kp_access_find_slot (access, gpa, &slot);
  *start_gpa = slot.gpa;
  *end_gpa = slot.gpa + slot.size;
  return *end_gpa > gpa;
}

static void
ignore_layout (gpointer access, const KpGuestLayout *layout)
{
}

static gboolean
print_symbols (pid_t pid, GError **error)
{
  g_autoptr (KpProbe) probe = kp_probe_new (1, error);
  g_autoptr (KpAccess) access = kp_access_new (&(KpGuestConfig){ .pid = pid, .probe = probe });
  const KpMachine machine = { read_ram, find_range, NULL, ignore_layout, access };
  g_autoptr (KpKernel) kernel = NULL;
  KpBootMarks marks;

  if (probe == NULL)
    return FALSE;
  kp_access_look_for_vm (access);
  marks = kp_access_read_marks (access);
  kernel = kp_kernel_attach (&machine, &marks, error);
  return kernel != NULL && (kp_kernel_foreach_symbol (kernel, print_symbol, NULL) ||
                            kp_fail (error, KP_ERROR_MALFORMED, "the list broke off"));
}

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;

  if (argc != 2)
    errx (2, "usage: kallsyms-from-ram QEMU-PID");
  if (!print_symbols ((pid_t) strtol (argv[1], NULL, 10), &error))
    errx (EXIT_FAILURE, "%s", error->message);
  return EXIT_SUCCESS;
}
