#include "host/cli/commands.h"
#include "host/cli/output.h"
#include "host/cli/target.h"
#include "host/cli/terminal.h"
#include "host/collect/role-probe.h"
#include "host/qemu/domain-search.h"
#include "src/base/error.h"
#include "src/report/json-builder.h"
#include "src/report/layout.h"

typedef struct {
  const KpVm *vm;
  const KpDomain *domain; /* (nullable) */
  char *pause;            /* (nullable) */
  KpThreads *known;
  GPtrArray *threads;
} Entry;

static void
entry_clear (Entry *self)
{
  g_ptr_array_unref (self->threads);
  kp_threads_free (self->known);
  g_free (self->pause);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Entry, entry_clear)

static Entry
inspect (KpVm *vm, KpUnwinders *unwinders)
{
  Entry entry = { vm };

  entry.domain = kp_vm_get_domain (vm);
  entry.pause = kp_vm_explain_pause (vm);
  entry.known = kp_role_probe (unwinders, kp_vm_get_pid (vm));
  entry.threads = kp_threads_list (entry.known);
  return entry;
}

static void
append_text (const Entry *entry, GString *out)
{
  g_autofree char *domain = entry->domain != NULL
                                ? g_strdup_printf (", domain %u", kp_domain_get_id (entry->domain))
                                : NULL;
  g_autofree char *tenancy = kp_tenancy_describe (kp_vm_get_tenancy (entry->vm));

  if (out->len > 0)
    g_string_append_c (out, '\n');
  kp_layout_paragraph (
      out, "%s: pid %d%s, %s, %s%s", kp_vm_get_name (entry->vm), kp_vm_get_pid (entry->vm),
      domain != NULL ? domain : "", kp_vm_uses_kvm (entry->vm) ? "KVM" : "emulated",
      entry->pause != NULL ? "paused: " : "running", entry->pause != NULL ? entry->pause : "");
  if (tenancy != NULL)
    kp_layout_paragraph (out, "%s", tenancy);
  g_string_append_printf (out, "%9s  %-8s  %s\n", "TID", "Role", "Thread");
  for (guint i = 0; i < entry->threads->len; i++) {
    const KpThread *thread = g_ptr_array_index (entry->threads, i);

    kp_layout_paragraph (out, "%9u  %-8s  %s", thread->tid, kp_role_name (thread->role),
                         thread->name);
  }
}

static void
add_json (const Entry *entry, JsonBuilder *json)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "name", kp_vm_get_name (entry->vm));
  kp_json_add_tenancy_members (json, kp_vm_get_tenancy (entry->vm));
  kp_json_add_text (json, "uuid", kp_vm_get_uuid (entry->vm));
  kp_json_add_number (json, "pid", kp_vm_get_pid (entry->vm));
  kp_json_add_measure (json, "domain_id", entry->domain != NULL,
                       entry->domain != NULL ? kp_domain_get_id (entry->domain) : 0);
  kp_json_add_boolean (json, "kvm", kp_vm_uses_kvm (entry->vm));
  kp_json_add_text (json, "paused", entry->pause);
  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < entry->threads->len; i++) {
    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, g_ptr_array_index (entry->threads, i));
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  json_builder_end_object (json);
}

static void
list_vms (const char *uri, gboolean as_json, GString *out)
{
  g_autoptr (GPtrArray) vms = kp_vm_find_all ();
  g_autoptr (JsonBuilder) json = kp_json_new ();
  KpUnwinders *unwinders = kp_unwinders_new (kp_arch_native ());

  /* libvirt only adds to what /proc tells, so a VM is listed whether or not it answers. */
  for (guint i = 0; i < vms->len; i++)
    if (!kp_domain_search_await (vms->pdata[i], uri, FALSE))
      break;

  kp_json_begin_array (json, "vms");
  for (guint i = 0; i < vms->len; i++) {
    g_auto (Entry) entry = inspect (g_ptr_array_index (vms, i), unwinders);

    if (as_json)
      add_json (&entry, json);
    else
      append_text (&entry, out);
  }
  json_builder_end_array (json);
  kp_unwinders_free (unwinders);

  if (as_json)
    kp_json_finish (json, out);
  else if (vms->len == 0)
    kp_terminal_say ("No VM is running on this host");
}

gboolean
kp_command_list (char **argv, GError **error)
{
  g_autofree char *format = NULL;
  g_autofree char *uri = NULL;
  const GOptionEntry entries[] = {
    { "format", 0, 0, KP_OPTION_ARG_TEXT, &format, "text or json", "FORMAT" },
    { "connect", 'c', 0, KP_OPTION_ARG_TEXT, &uri, "The libvirt to ask for ids and states", "URI" },
    { NULL },
  };
  g_auto (GStrv) strays = kp_options_parse (argv, NULL, "Shows the running VMs and their threads.",
                                            entries, NULL, error);
  g_autoptr (GString) text = g_string_new (NULL);
  gboolean as_json;

  if (strays == NULL || !kp_options_parse_plain_format (format, &as_json, error))
    return FALSE;
  if (strays[0] != NULL)
    return kp_fail (error, KP_ERROR_USAGE, "Unexpected '%s'; 'kvmprof list' shows every VM",
                    strays[0]);
  if (!kp_target_check_host (error))
    return FALSE;

  list_vms (uri, as_json, text);
  return kp_output_print (text, error);
}
