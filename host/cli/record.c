#include <glib-unix.h>

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/summary.h"
#include "host/cli/target.h"
#include "host/cli/terminal.h"
#include "host/qemu/proc.h"
#include "host/sampler/perf-event.h"
#include "host/sampler/recorder.h"
#include "src/base/error.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

#define EXIT_PATIENCE_MS 10000
#define DEFAULT_DURATION_NS (10 * KP_NS_PER_S)
#define MAX_FREQUENCY_HZ 100000

typedef struct {
  KpTarget target;
  char *output_path;
  guint64 duration_ns; /* 0: until stopped. */
  KpSymbolPaths symbols;
  KpRecordOptions options;
} Request;

static void
request_clear (Request *self)
{
  kp_target_clear (&self->target);
  g_free (self->output_path);
  kp_symbol_paths_clear (&self->symbols);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Request, request_clear)

static gboolean
parse_pace (Request *self, int frequency_hz, const char *duration, GError **error)
{
  const gint64 limit_hz =
      MIN (kp_perf_read_setting ("max_sample_rate", G_MAXINT), MAX_FREQUENCY_HZ);

  if (frequency_hz < 1 || frequency_hz > limit_hz)
    return kp_fail (error, KP_ERROR_USAGE, "-F can't be %d; this host allows 1 to %d", frequency_hz,
                    (int) limit_hz);
  self->options.frequency_hz = frequency_hz;
  return duration == NULL ||
         (kp_options_parse_time ("--duration", duration, &self->duration_ns, error) &&
          (self->duration_ns > 0 ||
           kp_fail (error, KP_ERROR_USAGE, "--duration can't be 0; give a time such as 30s")));
}

static gboolean
parse_guest_choices (KpGuestConfig *guest, const char *stacks, const char *symbols, GError **error)
{
  /* In the order of their enums. */
  static const char *const stack_choices[] = { "auto", "registers", "search", "off", NULL };
  static const char *const symbol_choices[] = {
    "auto", "agent", "memory", "qemu-ga", "none", NULL
  };

  return kp_options_parse_choice ("--guest-stacks", stacks, stack_choices, &guest->stacks, error) &&
         kp_options_parse_choice ("--guest-symbols", symbols, symbol_choices, &guest->symbols,
                                  error);
}

static gboolean
parse_request (Request *self, char **argv, GError **error)
{
  KpGuestConfig *guest = &self->options.guest;
  int frequency_hz = KP_RECORDER_DEFAULT_HZ;
  int max_exit_rate = KP_RECORDER_DEFAULT_MAX_EXITS;
  g_autofree char *duration = NULL;
  g_autofree char *stacks = NULL;
  g_autofree char *symbols = NULL;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&self->target),
    { "duration", 0, 0, KP_OPTION_ARG_TEXT, &duration, "How long to record, such as 30s", "TIME" },
    { "freq", 'F', 0, G_OPTION_ARG_INT, &frequency_hz, "Samples per second of CPU time (99)",
      "HZ" },
    { "max-exit-rate", 0, 0, G_OPTION_ARG_INT, &max_exit_rate,
      "Sample exits beyond this many a second on a vCPU (40000); 0 for never", "N" },
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &self->output_path, "Where to save the profile",
      "FILE" },
    { "guest-stacks", 0, 0, KP_OPTION_ARG_TEXT, &stacks, "auto, registers, search or off", "HOW" },
    { "guest-symbols", 0, 0, KP_OPTION_ARG_TEXT, &symbols, "auto, agent, memory, qemu-ga or none",
      "FROM" },
    { NULL },
  };
  g_auto (GStrv) ours = kp_target_take_command (&self->target, argv);
  g_auto (GStrv) strays = kp_options_parse (ours, KP_TARGET_COMMAND,
                                            "Records a VM, saves the profile and prints a summary.",
                                            entries, &self->symbols, error);

  if (strays != NULL && max_exit_rate < 0)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--max-exit-rate can't be negative; give 0 for no limit");
  self->options.awaits_symbols = self->target.command == NULL; /* Or it would miss the boot. */
  self->options.max_exits_per_s = max_exit_rate;
  self->options.kallsyms_path = self->symbols.host.kallsyms;
  guest->kallsyms_path = self->symbols.guest.kallsyms;
  guest->modules_path = self->symbols.guest.modules;
  guest->vmlinux_path = self->symbols.guest.vmlinux;
  return strays != NULL && kp_target_check (&self->target, strays, TRUE, error) &&
         parse_pace (self, frequency_hz, duration, error) &&
         parse_guest_choices (guest, stacks, symbols, error);
}

static KpVm *
open_vm (Request *request, GError **error)
{
  const gboolean uses_qemu_ga = request->options.guest.symbols == KP_GUEST_SYMBOLS_QEMU_GA;
  KpVm *vm = kp_target_open (&request->target, uses_qemu_ga, error);

  if (uses_qemu_ga && vm != NULL && kp_vm_get_domain (vm) != NULL)
    kp_terminal_say (
        "Asking qemu-guest-agent taints domain '%s' (custom-ga-command) until it stops",
        kp_vm_get_name (vm));
  return vm;
}

static gboolean
note_signal (gpointer was_signalled)
{
  /* With the handler gone, a second Ctrl-C ends kvmprof at once. */
  *(gboolean *) was_signalled = TRUE;
  return G_SOURCE_REMOVE;
}

static gboolean
is_under_nohup (void)
{
  struct sigaction action;

  return sigaction (SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Returns: (nullable): a KP_ENDED_BY_* string. */
static const char *
step_until_end (const Request *request, KpRecorder *recorder, const KpVm *vm, KpOutput *output,
                const gboolean *was_signalled, GError **error)
{
  const guint64 duration_ns = request->duration_ns;
  const KpLaunch *watched = request->target.launch;
  guint64 saved_size = 0;

  while (kp_recorder_step (recorder, error)) {
    const guint64 elapsed_ns = kp_recorder_get_elapsed_ns (recorder);
    guint64 nap_ns = KP_RECORDER_STEP_MS * KP_NS_PER_MS;

    /* An older profile makes way only for one that holds something. */
    if (kp_take_gain (kp_output_get_size (output), &saved_size) > 0) {
      if (!kp_output_begin (output, error))
        return NULL;
      if (!kp_output_check_room (output, NULL))
        return KP_ENDED_BY_DISK;
    }
    if (watched != NULL && kp_launch_takes_ctrl_c (watched)) {
      kp_terminal_say ("Ctrl-C now goes to the guest; 'kill %d' ends the recording alone",
                       getpid ());
      watched = NULL;
    }
    g_main_context_iteration (NULL, FALSE);
    if (*was_signalled)
      return KP_ENDED_BY_SIGNAL;
    if (kp_vm_has_exited (vm))
      return KP_ENDED_BY_VM;
    if (duration_ns > 0 && elapsed_ns + nap_ns >= duration_ns) {
      g_usleep ((MAX (duration_ns, elapsed_ns) - elapsed_ns) / KP_NS_PER_US);
      return KP_ENDED_BY_DURATION;
    }
    kp_terminal_show_progress (elapsed_ns, duration_ns);
    g_usleep (nap_ns / KP_NS_PER_US);
  }
  return NULL;
}

static gboolean
record (const Request *request, const KpVm *vm, KpOutput *output, GError **error)
{
  static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
  g_autoptr (KpRecorder) recorder =
      kp_recorder_new (vm, &request->options, kp_output_get_sink (output), error);
  gboolean was_signalled = FALSE;
  const char *ended_by = NULL;

  if (recorder == NULL)
    return FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS (signals); i++)
    if (signals[i] != SIGHUP || !is_under_nohup ())
      g_unix_signal_add (signals[i], note_signal, &was_signalled);

  if (kp_recorder_start (recorder, error)) {
    if (request->duration_ns > 0)
      kp_terminal_say ("Recording %s for %s; Ctrl-C ends it early", kp_vm_get_name (vm),
                       kp_figure_time (request->duration_ns).text);
    else
      kp_terminal_say ("Recording %s; Ctrl-C ends it", kp_vm_get_name (vm));
    ended_by = step_until_end (request, recorder, vm, output, &was_signalled, error);
    kp_terminal_clear_progress ();
  }
  /* Finishing may wait for a slow guest, and Ctrl-C must be able to cut that short. */
  while (g_source_remove_by_user_data (&was_signalled))
    continue;
  if (g_strcmp0 (ended_by, KP_ENDED_BY_DISK) == 0)
    kp_terminal_say ("Ending now, while the file system of %s has room left; to record for longer, "
                     "free some or give a file elsewhere with -o",
                     kp_output_get_path (output));
  return ended_by != NULL && kp_recorder_finish (recorder, ended_by, error);
}

/* The kernel refuses to sample a process that is exiting, a moment before it reports the exit. */
static gboolean
record_or_see_out (const Request *request, const KpVm *vm, KpOutput *output, GError **error)
{
  KpProcStat stat;

  if (record (request, vm, output, error))
    return TRUE;
  if (kp_proc_read_stat (kp_vm_get_pid (vm), &stat) && stat.is_exiting)
    kp_vm_await_exit (vm, EXIT_PATIENCE_MS);
  return FALSE;
}

/* A VM that is gone explains whatever else went wrong. */
static gboolean
check_vm (KpLaunch *launch, const KpVm *vm, gboolean was_recorded, GError **error)
{
  if (!kp_vm_has_exited (vm) ||
      (was_recorded && (launch == NULL || kp_launch_check (launch, NULL))))
    return was_recorded;
  g_clear_error (error);
  return (launch == NULL || kp_launch_check (launch, error)) &&
         kp_fail (error, KP_ERROR_FAILED, "%s ended before it could be recorded; start it again",
                  kp_vm_get_name (vm));
}

/* The command looked as if it did its own work, but it was only slow to start its QEMU. */
static gboolean
check_stand_in (const KpLaunch *launch, const KpVm *vm, GError **error)
{
  g_autoptr (GPtrArray) vms =
      launch != NULL && !kp_vm_is_qemu (vm) ? kp_launch_list_vms (launch) : g_ptr_array_new ();

  for (guint i = 0; i < vms->len; i++)
    if (kp_vm_get_pid (vms->pdata[i]) != kp_vm_get_pid (vm))
      return kp_fail (error, KP_ERROR_FAILED,
                      "%s was recorded, and not the QEMU that it started later; give --pid %d",
                      kp_vm_get_name (vm), kp_vm_get_pid (vms->pdata[i]));
  return TRUE;
}

/* A script hides how its QEMU ended. One that is gone within a second has failed, or was a probe.
 */
static gboolean
was_false_start (const KpLaunch *launch, const KpVm *vm, const KpOutput *output)
{
  return launch != NULL && kp_vm_get_pid (vm) != kp_launch_get_pid (launch) &&
         !kp_output_is_begun (output) && kp_vm_has_exited (vm);
}

/* @first_vm: (transfer full) */
static gboolean
record_and_summarise (const Request *request, KpVm *first_vm, KpOutput *output, KpSources *sources,
                      gboolean saves_page, GError **error)
{
  KpLaunch *launch = request->target.launch;
  g_autoptr (KpVm) vm = first_vm;
  gboolean was_recorded = record_or_see_out (request, vm, output, error);

  while (was_false_start (launch, vm, output)) {
    g_clear_error (error);
    kp_output_start_over (output);
    kp_vm_free (vm);
    vm = kp_target_await_launch (&request->target, error);
    if (vm == NULL)
      return FALSE;
    was_recorded = record_or_see_out (request, vm, output, error);
  }

  /* A QEMU that fails as it starts leaves nothing that is worth an older profile. */
  if (!was_recorded || (!kp_output_is_begun (output) && !check_vm (launch, vm, TRUE, NULL)))
    return check_vm (launch, vm, FALSE, error);
  return kp_output_begin (output, error) && kp_summarise (output, sources, saves_page, error) &&
         check_vm (launch, vm, TRUE, error) && check_stand_in (launch, vm, error);
}

static gboolean
run (char **argv, gboolean is_default, GError **error)
{
  g_auto (Request) request = { .duration_ns = is_default ? DEFAULT_DURATION_NS : 0 };
  g_autoptr (KpOutput) output = NULL;
  g_autoptr (KpVm) vm = NULL;
  g_autoptr (KpSources) sources = NULL;
  gboolean is_done;

  if (!parse_request (&request, argv, error) || !kp_target_check_host (error))
    return FALSE;

  /* The recorder reads the other symbol files itself. */
  sources = kp_sources_new (&(KpSymbolPaths){ request.symbols.symfs,
                                              .host.vmlinux = request.symbols.host.vmlinux,
                                              .is_offline = TRUE },
                            NULL, error);
  if (sources == NULL)
    return FALSE;

  /* The file comes first where it can, so that no VM is launched in vain. */
  if (request.output_path != NULL &&
      ((output = kp_output_open (request.output_path, error)) == NULL ||
       !kp_output_check_room (output, error)))
    return FALSE;
  vm = open_vm (&request, error);
  if (vm == NULL)
    return FALSE;
  if (output == NULL)
    output = kp_output_create_default (kp_vm_get_name (vm), error);
  is_done =
      output != NULL && kp_output_check_room (output, error) &&
      record_and_summarise (&request, g_steal_pointer (&vm), output, sources, is_default, error);
  g_clear_pointer (&output, kp_output_free);
  kp_target_leave (&request.target, *error);
  return is_done;
}

gboolean
kp_command_default (char **argv, GError **error)
{
  return run (argv, TRUE, error);
}

gboolean
kp_command_record (char **argv, GError **error)
{
  return run (argv, FALSE, error);
}
