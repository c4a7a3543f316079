#include "host/top/top.h"

#include <unistd.h>

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/target.h"
#include "host/top/screen.h"
#include "src/base/error.h"
#include "src/base/time.h"
#include "src/profile/excerpt.h"

#define DEFAULT_DELAY_NS (2 * KP_NS_PER_S)
#define LEAST_DELAY_NS (100 * KP_NS_PER_MS)

typedef struct {
  KpTarget target;
  char *filter;
  int n_snapshots;
  gboolean wants_snapshots;
  gboolean as_json;
  KpTopOptions options;
} Request;

static void
request_clear (Request *self)
{
  kp_target_clear (&self->target);
  g_free (self->filter);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Request, request_clear)

static gboolean
check_request (const Request *self, char **strays, GError **error)
{
  if (strays[0] != NULL)
    return kp_fail (error, KP_ERROR_USAGE,
                    "Unexpected '%s'; choose a running VM with --domain or --pid", strays[0]);
  if (self->target.domain != NULL && self->target.pid != 0)
    return kp_fail (error, KP_ERROR_USAGE, "Give --domain or --pid, not both");
  if (self->options.delay_ns < LEAST_DELAY_NS)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--delay is too short for the kernel's counters; give 100ms or more");
  if (self->n_snapshots < 0)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--iterations can't be %d; give a count, or 0 for no end", self->n_snapshots);
  return TRUE;
}

static gboolean
parse_request (Request *self, char **argv, GError **error)
{
  g_autofree char *format = NULL;
  g_autofree char *delay = NULL;
  g_autofree char *sort = NULL;
  int n_snapshots = G_MININT;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&self->target),
    { "delay", 'd', 0, KP_OPTION_ARG_TEXT, &delay, "The time between updates (2s)", "TIME" },
    { "sort", 0, 0, KP_OPTION_ARG_TEXT, &sort,
      "guest, exit, qemu, steal, exit-rate, iops, disk, latency, net, drops or name", "KEY" },
    { "filter", 0, 0, KP_OPTION_ARG_TEXT, &self->filter, "Only VMs with this in their name",
      "TEXT" },
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "Print snapshots, as text or json", "FORMAT" },
    { "iterations", 'n', 0, G_OPTION_ARG_INT, &n_snapshots,
      "Print this many snapshots (1); 0 for no end", "COUNT" },
    { NULL },
  };
  g_auto (GStrv) strays =
      kp_options_parse (argv, NULL, "Shows every VM on the host, live.", entries, NULL, error);

  self->wants_snapshots = format != NULL || n_snapshots != G_MININT || !isatty (STDOUT_FILENO) ||
                          !isatty (STDIN_FILENO);
  self->n_snapshots = n_snapshots != G_MININT ? n_snapshots : 1;
  self->options = (KpTopOptions){ self->target.uri, DEFAULT_DELAY_NS, { .filter = self->filter } };
  return strays != NULL && kp_options_parse_plain_format (format, &self->as_json, error) &&
         kp_options_parse_choice ("--sort", sort, kp_sort_names, &self->options.view.sort_key,
                                  error) &&
         (delay == NULL ||
          kp_options_parse_time ("--delay", delay, &self->options.delay_ns, error)) &&
         check_request (self, strays, error);
}

/* Leaves @vm NULL if none was named. */
static gboolean
open_target (Request *request, KpVm **vm, GError **error)
{
  if (!kp_target_is_given (&request->target))
    return TRUE;
  *vm = kp_target_open (&request->target, FALSE, error);
  return *vm != NULL && (kp_vm_is_qemu (*vm) ||
                         kp_fail (error, KP_ERROR_NOT_FOUND,
                                  "Process %d is not QEMU; 'kvmprof list' shows the running VMs",
                                  request->target.pid));
}

static gboolean
print_snapshots (const Request *request, GError **error)
{
  g_autoptr (KpFleet) fleet = kp_fleet_new (request->target.uri);

  kp_fleet_refresh (fleet);
  for (gint64 i = 0; request->n_snapshots == 0 || i < request->n_snapshots; i++) {
    g_autoptr (GString) text = g_string_new (i > 0 && !request->as_json ? "\n" : NULL);
    g_autoptr (GPtrArray) rows = NULL;

    g_usleep (request->options.delay_ns / KP_NS_PER_US);
    kp_fleet_refresh (fleet);
    rows = kp_table_choose_rows (fleet, &request->options.view);
    if (request->as_json)
      kp_table_write_json (rows, text);
    else
      kp_table_write_text (rows, G_MAXUINT, text);
    if (!kp_output_print (text, error))
      return FALSE;
  }
  return TRUE;
}

static char *
save_last_minute (const KpProfile *profile, const char *vm_name, GError **error)
{
  g_autoptr (KpOutput) output = kp_output_create_default (NULL, vm_name, error);

  if (output == NULL || !kp_output_begin (output, error) ||
      !kp_excerpt_write (profile, kp_profile_get_duration_ns (profile), kp_output_get_sink (output),
                         error))
    return NULL;
  return g_strdup (kp_output_get_path (output));
}

gboolean
kp_command_top (char **argv, GError **error)
{
  g_auto (Request) request = { 0 };
  g_autoptr (KpVm) vm = NULL;

  if (!parse_request (&request, argv, error) || !kp_target_check_host (error) ||
      !open_target (&request, &vm, error))
    return FALSE;
  if (request.wants_snapshots) {
    request.options.view.only_pid = vm != NULL ? kp_vm_get_pid (vm) : 0;
    return print_snapshots (&request, error);
  }

  request.options.save = save_last_minute;
  if (!kp_screen_open (error))
    return FALSE;
  if (vm == NULL || kp_top_show_vm (&request.options, vm))
    kp_top_show_overview (&request.options);
  kp_screen_close ();
  return TRUE;
}
