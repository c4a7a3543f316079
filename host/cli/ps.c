#include <unistd.h>

#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/target.h"
#include "host/cli/task-table.h"
#include "host/cli/terminal.h"
#include "kvm/probe/guest.h"
#include "src/base/error.h"
#include "src/base/privileges.h"
#include "src/profile/profile.h"
#include "src/report/sections.h"

typedef struct {
  KpTaskTable *table;
  KpProfile *notes; /* Only its gaps are used. */
} Listing;

static void
take_task (gpointer data, const KpTaskReading *task, const KpFrame *frames, guint n_frames)
{
  const Listing *self = data;

  if (!kp_task_table_add (self->table, task, frames, n_frames))
    kp_profile_set_gap (self->notes,
                        &(KpGap){ "guest-stacks-partial",
                                  "Some stacks are left out: the guest has too many different ones",
                                  "Look at them inside the guest." });
}

static void
take_gap (gpointer self, const KpGap *gap)
{
  kp_profile_set_gap (((Listing *) self)->notes, gap);
}

static void
ignore_stack (gpointer self, guint64 id, const KpFrame *frames, guint n_frames)
{
}

static void
ignore_fact (gpointer self, const char *key, const char *value)
{
}

static void
ignore_loss (gpointer self, const char *label, guint64 count)
{
}

static KpProbe *
open_probe (const KpVm *vm, GError **error)
{
  g_autoptr (GError) failure = NULL;
  KpProbe *probe;

  if (!kp_vm_uses_kvm (vm) && geteuid () == 0) {
    kp_fail (
        error, KP_ERROR_UNSUPPORTED,
        "%s doesn't use KVM, so its guest can't be read; run ps inside it, or start it with KVM",
        kp_vm_get_name (vm));
    return NULL;
  }
  kp_bpf_quieten ();
  probe = kp_probe_new (1, &failure);
  if (probe == NULL)
    kp_fail (error, failure->code, "The guest can't be read: %s. %s", failure->message,
             failure->code == KP_ERROR_PERMISSION ? KP_UNLOCK_BPF
                                                  : kp_bpf_advise (TRUE, KP_REPORT_BPF));
  return probe;
}

static gboolean
read_guest (const KpVm *vm, KpSampleKind kind, gboolean with_arguments, Listing *listing,
            GError **error)
{
  static const KpGuestCallbacks callbacks = { ignore_stack, take_gap, ignore_fact, ignore_loss,
                                              .task = take_task };
  g_auto (KpGuestLinks) links = kp_vm_get_guest_links (vm);
  g_autoptr (KpProbe) probe = open_probe (vm, error);
  g_autoptr (KpGuest) guest = NULL;

  if (probe == NULL)
    return FALSE;
  guest = kp_guest_new (&(KpGuestConfig){ kp_vm_get_pid (vm), kp_vm_get_domain (vm) != NULL,
                                          links.is_encrypted, KP_GUEST_SYMBOLS_MEMORY,
                                          .with_arguments = with_arguments, .probe = probe },
                        &callbacks, listing, error);
  if (guest == NULL)
    return FALSE;
  kp_guest_submit (guest, 0, &(KpGuestSample){ .kind = kind });
  kp_guest_end (guest);
  while (kp_guest_get_phase (guest) < KP_GUEST_ENDED)
    g_main_context_iteration (NULL, TRUE);
  return TRUE;
}

static gboolean
show (const Listing *listing, gboolean as_json, GError **error)
{
  const GArray *gaps = kp_profile_get_gaps (listing->notes);
  const KpGap *gap = (const KpGap *) gaps->data;
  g_autoptr (GString) text = g_string_new (NULL);

  /* The listing's own gap comes last. */
  if (kp_task_table_is_empty (listing->table))
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "No process could be listed. %s. %s",
                    gaps->len > 0 ? gap[gaps->len - 1].summary : "The guest has none yet",
                    gaps->len > 0 ? gap[gaps->len - 1].remedy : "Try again once it has booted.");
  for (guint i = 0; i < gaps->len; i++)
    kp_terminal_say ("%s. %s", gap[i].summary, gap[i].remedy);

  if (as_json) {
    g_autoptr (JsonBuilder) json = kp_json_new ();

    kp_task_table_add_json (listing->table, json);
    kp_json_begin_array (json, "gaps");
    for (guint i = 0; i < gaps->len; i++)
      kp_json_add_gap (json, &gap[i]);
    json_builder_end_array (json);
    kp_json_finish (json, text);
  } else {
    kp_task_table_write_text (listing->table, text);
  }
  return kp_output_print (text, error);
}

gboolean
kp_command_ps (char **argv, GError **error)
{
  g_auto (KpTarget) target = { 0 };
  g_autofree char *format = NULL;
  gboolean with_stacks = FALSE, with_arguments = FALSE, as_json;
  const GOptionEntry entries[] = {
    KP_TARGET_OPTIONS (&target),
    { "stacks", 0, 0, G_OPTION_ARG_NONE, &with_stacks,
      "Also show each thread's stack, with equal ones grouped" },
    { "guest-arguments", 0, 0, G_OPTION_ARG_NONE, &with_arguments,
      "Also show the processes' arguments" },
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "text or json", "FORMAT" },
    { NULL },
  };
  g_auto (GStrv) strays = kp_options_parse (
      argv, NULL, "Lists a guest's processes, from its memory.", entries, NULL, error);
  g_autoptr (KpTaskTable) table = kp_task_table_new (with_stacks, with_arguments);
  g_autoptr (KpProfile) notes = kp_profile_new ();
  g_autoptr (KpVm) vm = NULL;
  Listing listing = { table, notes };

  if (strays == NULL || !kp_options_parse_plain_format (format, &as_json, error))
    return FALSE;
  if (strays[0] != NULL || !kp_target_is_given (&target))
    return kp_fail (error, KP_ERROR_USAGE,
                    "Name one running VM, with --domain NAME or its QEMU's --pid PID; 'kvmprof "
                    "list' shows them");
  if (!kp_target_check (&target, strays, TRUE, error) || !kp_target_check_host (error))
    return FALSE;
  vm = kp_target_open (&target, FALSE, error);
  return vm != NULL &&
         read_guest (vm, with_stacks ? KP_SAMPLE_LISTING_WITH_STACKS : KP_SAMPLE_LISTING,
                     with_arguments, &listing, error) &&
         show (&listing, as_json, error);
}
