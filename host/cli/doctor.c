#include "host/doctor/doctor.h"

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/target.h"

gboolean
kp_command_doctor (char **argv, GError **error)
{
  g_auto (KpTarget) target = { 0 };
  g_autofree char *format = NULL;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&target),
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "text or json", "FORMAT" },
    { NULL },
  };
  g_auto (GStrv) ours = kp_target_take_command (&target, argv);
  g_auto (GStrv) strays = kp_options_parse (
      ours, KP_TARGET_COMMAND,
      "Shows what can be measured on this host, and of a VM if one is given, and how to\n"
      "unlock the rest. It changes nothing.",
      entries, NULL, error);
  g_autoptr (KpChecks) checks = kp_checks_new ();
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (KpVm) vm = NULL;
  gboolean as_json, is_printed;

  if (strays == NULL || !kp_target_check (&target, strays, FALSE, error) ||
      !kp_options_parse_plain_format (format, &as_json, error))
    return FALSE;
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
