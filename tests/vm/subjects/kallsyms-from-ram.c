/* Prints the symbols that kvmprof reads from a guest's RAM, as /proc/kallsyms would list them.
 *
 *   kallsyms-from-ram QEMU-PID */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kvm/probe/server.h"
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
print_symbols (pid_t pid, GError **error)
{
  g_autoptr (KpProbe) probe = kp_probe_new (pid, &(KpProbeOptions){ 0 }, error);
  g_autoptr (KpMemoryServer) server = NULL;
  g_autoptr (KpKernel) kernel = NULL;
  KpMachine machine;
  KpBootMarks marks;
  int ends[2];

  if (probe == NULL || !kp_probe_bind (probe, error))
    return FALSE;
  if (socketpair (AF_UNIX, SOCK_STREAM, 0, ends) < 0)
    return kp_fail_errno (error, "socketpair");
  server = kp_memory_server_new (pid, probe, ends[0], error);
  if (server == NULL)
    return FALSE;

  machine = kp_machine_connect (ends[1]);
  marks = machine.get_marks (machine.data);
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
