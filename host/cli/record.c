
#include <unistd.h>

#include "host/cli/commands.h"
#include "host/cli/record-all.h"
#include "host/cli/recorder.h"
#include "host/cli/summary.h"
#include "host/cli/target.h"
#include "host/cli/terminal.h"
#include "host/collect/perf-event.h"
#include "host/qemu/proc.h"
#include "src/base/error.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

#define EXIT_PATIENCE_MS 10000
#define DEFAULT_DURATION_NS (10 * KP_NS_PER_S)
#define PROGRESS_NS (40 * KP_NS_PER_MS)
#define MAX_FREQUENCY_HZ 100000
#define NOT_GIVEN G_MININT

typedef struct {
  KpTarget target;
  gboolean wants_all;
  char *output_path;
  char *journal_path;
  KpOutput *journal;   /* (nullable) */
  guint64 duration_ns; /* 0: until stopped. */
  KpSymbolPaths symbols;
  KpCollectOptions options;
} Request;

static void
request_clear (Request *self)
{
  kp_target_clear (&self->target);
  g_free (self->output_path);
  g_free (self->journal_path);
  kp_output_free (self->journal);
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

/* @text: (nullable) */
static gboolean
parse_overhead (const char *text, double *share, GError **error)
{
  char *unit = NULL;

  *share = text != NULL ? g_ascii_strtod (text, &unit) / 100 : KP_DEFAULT_MAX_OVERHEAD;
  return text == NULL ||
         (unit != text && (*unit == '\0' || g_str_equal (unit + strspn (unit, " "), "%")) &&
          *share >= 0 && *share <= 1) ||
         kp_fail (
             error, KP_ERROR_USAGE,
             "--max-overhead can't be '%s'; give a percentage such as 0.5 or 2%%, or 0 for no limit",
             text);
}

static gboolean
parse_guest_choices (KpGuestConfig *guest, const char *stacks, const char *symbols,
                     const char *programs, GError **error)
{
  /* In the order of their enums. */
  static const char *const stack_choices[] = { "auto", "registers", "search", "off", NULL };
  static const char *const symbol_choices[] = {
    "auto", "agent", "memory", "qemu-ga", "none", NULL
  };
  static const char *const program_choices[] = { "on", "off", NULL };

  if (!kp_options_parse_choice ("--guest-programs", programs, program_choices, &guest->programs,
                                error))
    return FALSE;
  if (guest->with_arguments && guest->programs == KP_GUEST_PROGRAMS_OFF)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--guest-arguments reads a guest's programs; leave out '--guest-programs off'");
  if (guest->with_addresses && guest->programs == KP_GUEST_PROGRAMS_OFF)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--net-addresses reads a guest's packets; leave out '--guest-programs off'");
  return kp_options_parse_choice ("--guest-stacks", stacks, stack_choices, &guest->stacks, error) &&
         kp_options_parse_choice ("--guest-symbols", symbols, symbol_choices, &guest->symbols,
                                  error);
}

static gboolean
check_all (const Request *self, char **strays, GError **error)
{
  const KpGuestConfig *guest = &self->options.guest;

  if (strays[0] != NULL || kp_target_is_given (&self->target))
    return kp_fail (error, KP_ERROR_USAGE,
                    "--all takes every VM, so name none; to record one, leave it out");
  if (self->symbols.downloads)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--all prints no summary, so it needs no debug files; give --debuginfod to "
                    "'kvmprof report' instead");
  if (self->journal_path != NULL || guest->kallsyms_path != NULL || guest->modules_path != NULL ||
      guest->vmlinux_path != NULL || guest->symbols == KP_GUEST_SYMBOLS_QEMU_GA)
    return kp_fail (
        error, KP_ERROR_USAGE,
        "--journal, a guest's symbol files and qemu-ga are for one VM; give --domain or "
        "--pid instead of --all");
  return TRUE;
}

static gboolean
parse_request (Request *self, char **argv, GError **error)
{
  KpGuestConfig *guest = &self->options.guest;
  int frequency_hz = NOT_GIVEN;
  int max_exit_rate = NOT_GIVEN;
  g_autofree char *max_overhead = NULL;
  g_autofree char *duration = NULL;
  g_autofree char *stacks = NULL;
  g_autofree char *symbols = NULL;
  g_autofree char *programs = NULL;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&self->target),
    { "all", 'a', 0, G_OPTION_ARG_NONE, &self->wants_all,
      "Every VM on this host, each into a profile of its own" },
    { "duration", 0, 0, KP_OPTION_ARG_TEXT, &duration, "How long to record, such as 30s", "TIME" },
    { "freq", 'F', 0, G_OPTION_ARG_INT, &frequency_hz, "Samples per second of CPU time (99)",
      "HZ" },
    { "max-exit-rate", 0, 0, G_OPTION_ARG_INT, &max_exit_rate,
      "Sample exits beyond this many a second on a vCPU (40000); 0 for never", "N" },
    { "max-overhead", 0, 0, KP_OPTION_ARG_TEXT, &max_overhead,
      "Shed detail to cost at most this share of the VM's CPU time (1%); 0 for no limit",
      "PERCENT" },
    { "output", 'o', 0, KP_OPTION_ARG_TEXT, &self->output_path,
      "Where to save the profile; with --all, a folder", "FILE" },
    { "journal", 0, 0, KP_OPTION_ARG_TEXT, &self->journal_path,
      "Also save what was measured, unprocessed, for a bug report", "FILE" },
    { "guest-stacks", 0, 0, KP_OPTION_ARG_TEXT, &stacks, "auto, registers, search or off", "HOW" },
    { "guest-symbols", 0, 0, KP_OPTION_ARG_TEXT, &symbols, "auto, agent, memory, qemu-ga or none",
      "FROM" },
    { "guest-programs", 0, 0, KP_OPTION_ARG_TEXT, &programs, "on or off", "HOW" },
    { "guest-arguments", 0, 0, G_OPTION_ARG_NONE, &guest->with_arguments,
      "Also save the arguments of the guest's processes" },
    { "net-addresses", 0, 0, G_OPTION_ARG_NONE, &guest->with_addresses,
      "Also save the addresses and ports of sampled packets" },
    { NULL },
  };
  g_auto (GStrv) ours = kp_target_take_command (&self->target, argv);
  g_auto (GStrv) strays = kp_options_parse (ours, KP_TARGET_COMMAND,
                                            "Records a VM, saves the profile and prints a summary.",
                                            entries, &self->symbols, error);

  self->options.keeps_frequency = frequency_hz != NOT_GIVEN;
  self->options.keeps_exit_rate = max_exit_rate != NOT_GIVEN;
  if (frequency_hz == NOT_GIVEN)
    frequency_hz = KP_DEFAULT_FREQUENCY_HZ;
  if (max_exit_rate == NOT_GIVEN)
    max_exit_rate = KP_DEFAULT_MAX_EXITS_PER_S;
  if (strays != NULL && max_exit_rate < 0)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--max-exit-rate can't be negative; give 0 for no limit");
  if (self->journal_path != NULL && g_strcmp0 (self->journal_path, self->output_path) == 0)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--journal and -o name the same file; give each its own");
  self->options.awaits_names = self->target.command == NULL; /* Or it would miss the boot. */
  self->options.finds_domains = self->wants_all;
  self->options.uri = self->target.uri;
  self->options.max_exits_per_s = max_exit_rate;
  self->options.kallsyms_path = self->symbols.host.kallsyms;
  guest->kallsyms_path = self->symbols.guest.kallsyms;
  guest->modules_path = self->symbols.guest.modules;
  guest->vmlinux_path = self->symbols.guest.vmlinux;
  return strays != NULL && parse_guest_choices (guest, stacks, symbols, programs, error) &&
         (self->wants_all ? check_all (self, strays, error)
                          : kp_target_check (&self->target, strays, TRUE, error)) &&
         parse_pace (self, frequency_hz, duration, error) &&
         parse_overhead (max_overhead, &self->options.max_overhead, error);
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

static void
announce (const Request *request, const KpVm *vm)
{
  if (request->duration_ns > 0)
    kp_terminal_say ("Recording %s for %s; Ctrl-C ends it early", kp_vm_get_name (vm),
                     kp_figure_time (request->duration_ns).text);
  else
    kp_terminal_say ("Recording %s; Ctrl-C ends it", kp_vm_get_name (vm));
}

/* Runs the main loop until @collection has had its last mark, or has failed. */
static void
show_progress (const Request *request, const KpVm *vm, const KpRecorder *recorder)
{
  KpCollection *collection = kp_recorder_get_collection (recorder);
  const KpLaunch *watched = request->target.launch;
  g_auto (KpStopSignal) signal = { 0 };
  guint64 shown_ns = 0;

  kp_stop_signal_catch (&signal);
  while (kp_collection_get_phase (collection) < KP_COLLECTION_ENDING &&
         !kp_recorder_is_over (recorder, NULL)) {
    const guint64 elapsed_ns = kp_collection_get_elapsed_ns (collection);

    if (elapsed_ns > 0 && shown_ns == 0)
      announce (request, vm);
    if (elapsed_ns > 0 && (shown_ns == 0 || elapsed_ns > shown_ns + PROGRESS_NS)) {
      if (watched != NULL && kp_launch_takes_ctrl_c (watched)) {
        kp_terminal_say ("Ctrl-C now goes to the guest; 'kill %d' ends the recording alone",
                         getpid ());
        watched = NULL;
      }
      kp_terminal_show_progress (elapsed_ns, request->duration_ns);
      shown_ns = elapsed_ns;
    }
    g_main_context_iteration (NULL, TRUE);
    if (signal.has_come)
      kp_collection_end (collection, KP_ENDED_BY_SIGNAL);
  }
  kp_terminal_clear_progress ();
}

static gboolean
record (const Request *request, KpVm *vm, KpOutput *output, GError **error)
{
  g_autoptr (KpCollector) collector = kp_collector_new_for_vm (&request->options, vm, error);
  g_autoptr (KpRecorder) recorder =
      collector != NULL
          ? kp_recorder_new (collector, vm, request->duration_ns, output, request->journal, error)
          : NULL;

  if (recorder == NULL)
    return FALSE;
  show_progress (request, vm, recorder);

  /* The end may wait for a slow guest, and Ctrl-C can now cut that short. */
  while (!kp_recorder_is_over (recorder, error))
    g_main_context_iteration (NULL, TRUE);
  return *error == NULL;
}

/* The kernel refuses to sample a process that is exiting, a moment before it reports the exit. */
static gboolean
record_or_see_out (const Request *request, KpVm *vm, KpOutput *output, GError **error)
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
record_and_summarise (const Request *request, KpVm *first_vm, KpOutput *output,
                      KpSymbolOrigins *origins, gboolean saves_page, GError **error)
{
  KpLaunch *launch = request->target.launch;
  g_autoptr (KpVm) vm = first_vm;
  gboolean was_recorded = record_or_see_out (request, vm, output, error);

  while (was_false_start (launch, vm, output)) {
    g_clear_error (error);
    kp_output_start_over (output);
    if (request->journal != NULL)
      kp_output_start_over (request->journal);
    kp_vm_free (vm);
    vm = kp_target_await_launch (&request->target, error);
    if (vm == NULL)
      return FALSE;
    was_recorded = record_or_see_out (request, vm, output, error);
  }

  /* A QEMU that fails as it starts leaves nothing that is worth an older profile. */
  if (!was_recorded || (!kp_output_is_begun (output) && !check_vm (launch, vm, TRUE, NULL)))
    return check_vm (launch, vm, FALSE, error);
  return kp_output_begin (output, error) &&
         (request->journal == NULL || kp_output_begin (request->journal, error)) &&
         kp_summarise (output, origins, saves_page, error) && check_vm (launch, vm, TRUE, error) &&
         check_stand_in (launch, vm, error);
}

static gboolean
run (char **argv, gboolean is_default, GError **error)
{
  g_auto (Request) request = { .duration_ns = is_default ? DEFAULT_DURATION_NS : 0 };
  g_autoptr (KpOutput) output = NULL;
  g_autoptr (KpVm) vm = NULL;
  g_autoptr (KpSymbolOrigins) origins = NULL;
  gboolean is_done;

  if (!parse_request (&request, argv, error) || !kp_target_check_host (error))
    return FALSE;

  if (request.wants_all)
    return kp_record_all (&request.options, request.output_path, request.duration_ns, error);

  /* The collector reads the other symbol files itself. */
  origins = kp_symbol_origins_new (
      &(KpSymbolPaths){ request.symbols.symfs, .host.vmlinux = request.symbols.host.vmlinux,
                        .downloads = request.symbols.downloads, .is_offline = TRUE },
      kp_terminal_show_download, error);
  if (origins == NULL)
    return FALSE;

  /* The file comes first where it can, so that no VM is launched in vain. */
  if (request.output_path != NULL &&
      ((output = kp_output_open (request.output_path, error)) == NULL ||
       !kp_output_check_room (output, error)))
    return FALSE;
  if (request.journal_path != NULL &&
      (request.journal = kp_output_open_journal (request.journal_path, error)) == NULL)
    return FALSE;
  vm = open_vm (&request, error);
  if (vm == NULL)
    return FALSE;
  if (output == NULL)
    output = kp_output_create_default (NULL, kp_vm_get_name (vm), error);
  is_done =
      output != NULL && kp_output_check_room (output, error) &&
      record_and_summarise (&request, g_steal_pointer (&vm), output, origins, is_default, error);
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
