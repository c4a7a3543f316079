#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/cli/commands.h"
#include "host/cli/terminal.h"
#include "host/unwinder/program.h"
#include "src/base/error.h"
#include "src/base/file.h"

#define EXIT_USAGE 2
#define LEAST_MAPPED_SIZE (1 << 20)

static const struct {
  const char *name;
  const char *usage;
  const char *summary;
  gboolean (*run) (char **argv, GError **error);
} commands[] = {
  { "record", "TARGET", "Record until Ctrl-C, or for --duration", kp_command_record },
  { "report", "FILE", "Show a profile or a perf.data", kp_command_report },
  { "annotate", "FILE NAME", "Show where within a function the time goes", kp_command_annotate },
  { "diff", "A B", "Show what changed between two profiles", kp_command_diff },
  { "archive", "FILE", "Save a profile with its names, to read anywhere", kp_command_archive },
  { "top", "[TARGET]", "Watch every VM on the host, live", kp_command_top },
  { "ps", "TARGET", "List a guest's processes, and what they wait in", kp_command_ps },
  { "list", "", "Show the running VMs and their threads", kp_command_list },
  { "doctor", "[TARGET]", "Show what can be measured, and how to unlock the rest",
    kp_command_doctor },
};

static void
print_usage (FILE *stream)
{
  fprintf (stream,
           "kvmprof profiles a QEMU/KVM virtual machine, guest and host together.\n\n"
           "  kvmprof %-18s Record for 10 s, print a summary and save a page\n",
           "TARGET");
  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++)
    fprintf (stream, "  kvmprof %-8s %-9s %s\n", commands[i].name, commands[i].usage,
             commands[i].summary);
  fputs ("\nTARGET is --domain NAME, --pid PID, or -- and a QEMU command line.\n"
         "'kvmprof record --all' records every VM on the host, and prints no summary.\n"
         "Add --help to a subcommand for its options.\n",
         stream);
}

static gboolean
run (char **argv, GError **error)
{
  if (g_str_equal (argv[1], "--help") || g_str_equal (argv[1], "-h") ||
      g_str_equal (argv[1], "help")) {
    print_usage (stdout);
    return TRUE;
  }
  if (g_str_equal (argv[1], "--version")) {
    puts ("kvmprof " KP_VERSION);
    return TRUE;
  }
  if (argv[1][0] == '-')
    return kp_command_default (argv, error);

  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++) {
    if (g_str_equal (argv[1], commands[i].name)) {
      g_autofree char *program = g_strconcat ("kvmprof ", commands[i].name, NULL);

      g_set_prgname (program);
      return commands[i].run (argv + 1, error);
    }
  }
  return kp_fail (error, KP_ERROR_USAGE,
                  "There is no subcommand '%s'; for a VM of that name, use --domain, or see "
                  "'kvmprof --help'",
                  argv[1]);
}

/* Reports map their files. A recording copies them, and so goes on. */
static void
fail_on_shrunken_file (int number)
{
  static const char message[] = "kvmprof: " KP_FILE_SHRANK "\n";

  kp_file_write (STDERR_FILENO, message, sizeof message - 1); /* NOLINT: it only calls write(). */
  _exit (EXIT_FAILURE);
}

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;

  /* Otherwise glibc keeps the room of symbol lists and BTF, which are needed only for a moment. */
  mallopt (M_MMAP_THRESHOLD, LEAST_MAPPED_SIZE);
  mallopt (M_TRIM_THRESHOLD, 8 * LEAST_MAPPED_SIZE);
  kp_unwinder_run_if_requested (argc, argv);

  /* libvirt writes to its socket even after its daemon has gone. */
  (void) signal (SIGPIPE, SIG_IGN);
  (void) signal (SIGBUS, fail_on_shrunken_file);
  /* Names may be in any script, but numbers and messages stay the same for scripts to read. */
  setlocale (LC_CTYPE, "");
  if (argc < 2) {
    print_usage (stderr);
    return EXIT_USAGE;
  }
  if (run (argv, &error))
    return EXIT_SUCCESS;
  kp_terminal_say ("%s", error->message);
  return g_error_matches (error, KP_ERROR, KP_ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
