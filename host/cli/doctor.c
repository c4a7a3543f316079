#include "host/doctor/doctor.h"

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/target.h"
#include "host/cli/terminal.h"
#include "host/self-test/print.h"
#include "src/base/error.h"

static gboolean
run_self_test (const KpTarget *target, gboolean as_json, GError **error)
{
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (GArray) grades = NULL;
  g_auto (KpKnownWork) work = { 0 };

  if (kp_target_is_given (target))
    return kp_fail (
        error, KP_ERROR_USAGE,
        "--self-test starts a VM of its own, so name none; to check yours, leave it out");
  if (!kp_target_check_host (error) || !kp_known_work_check_host (error))
    return FALSE;
  kp_terminal_say ("Recording a tiny VM of kvmprof's own; that takes under 30 s");
  if (!kp_known_work_do (&work, error))
    return FALSE;

  grades = kp_grades_measure (&work);
  (as_json ? kp_self_test_write_json : kp_self_test_write_text) (&work, grades, text);
  return kp_output_print (text, error) &&
         (kp_grades_count_failed (grades) == 0 ||
          kp_fail (error, KP_ERROR_FAILED,
                   "The self-test failed; if neither a note nor 'sudo kvmprof doctor' explains it, "
                   "report it with this output"));
}

gboolean
kp_command_doctor (char **argv, GError **error)
{
  g_auto (KpTarget) target = { 0 };
  g_autofree char *format = NULL;
  gboolean wants_self_test = FALSE;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&target),
    { "self-test", 0, 0, G_OPTION_ARG_NONE, &wants_self_test,
      "Record a tiny VM that does known work, and check the figures" },
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "text or json", "FORMAT" },
    { NULL },
  };
  g_auto (GStrv) ours = kp_target_take_command (&target, argv);
  g_auto (GStrv) strays = kp_options_parse (
      ours, KP_TARGET_COMMAND,
      "Shows what can be measured on this host, and of a VM if one is given, and how to\n"
      "unlock the rest. It changes nothing. With --self-test it checks instead that this\n"
      "host's figures are right, on a VM of its own.",
      entries, NULL, error);
  g_autoptr (KpChecks) checks = kp_checks_new ();
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (KpVm) vm = NULL;
  gboolean as_json, is_printed;

  if (strays == NULL || !kp_target_check (&target, strays, FALSE, error) ||
      !kp_options_parse_plain_format (format, &as_json, error))
    return FALSE;
  if (wants_self_test)
    return run_self_test (&target, as_json, error);
  if (kp_target_is_given (&target) &&
      (!kp_target_check_host (error) || (vm = kp_target_open (&target, FALSE, error)) == NULL))
    return FALSE;

  kp_doctor_check_host (checks);
  if (vm != NULL)
    kp_doctor_check_vm (checks, vm);
  kp_doctor_check_debug_files (checks, vm);
  (as_json ? kp_checks_write_json : kp_checks_write_text) (checks, text);
  is_printed = kp_output_print (text, error);
  kp_target_leave (&target, *error);
  return is_printed;
}
