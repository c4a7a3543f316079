#include "host/qemu/lookup.h"

#include "host/qemu/domain-search.h"
#include "host/qemu/proxmox.h"
#include "src/base/error.h"

#define MAX_LISTED_VMS 30

typedef gboolean (*Test) (const KpVm *vm, const char *key);

static gboolean
is_any (const KpVm *vm, const char *key)
{
  return TRUE;
}

static gboolean
has_id (const KpVm *vm, const char *key)
{
  const KpTenancy *tenancy = kp_vm_get_tenancy (vm);
  const char *uuid = kp_vm_get_uuid (vm);

  /* Only with libvirt is QEMU's name unique. */
  return g_strcmp0 (tenancy->id, key) == 0 ||
         (uuid != NULL &&
          (g_str_equal (uuid, key) ||
           g_strcmp0 (kp_qemu_args_get (kp_vm_get_args (vm), "name", "guest"), key) == 0));
}

static gboolean
has_name (const KpVm *vm, const char *key)
{
  return g_str_equal (kp_vm_get_name (vm), key) || g_str_equal (kp_vm_get_label (vm), key);
}

/* Returns: (transfer container): those of @vms that are a platform's, and pass @test. */
static GPtrArray *
choose (const GPtrArray *vms, Test test, const char *key)
{
  GPtrArray *chosen = g_ptr_array_new ();

  for (guint i = 0; i < vms->len; i++)
    if (kp_vm_get_tenancy (vms->pdata[i])->platform != NULL && test (vms->pdata[i], key))
      g_ptr_array_add (chosen, vms->pdata[i]);
  return chosen;
}

static char *
list_labels (const GPtrArray *vms, gboolean with_pids)
{
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < MIN (vms->len, MAX_LISTED_VMS); i++) {
    g_string_append_printf (text, "%s%s", i > 0 ? ", " : "", kp_vm_get_label (vms->pdata[i]));
    if (with_pids)
      g_string_append_printf (text, " with pid %d", kp_vm_get_pid (vms->pdata[i]));
  }
  if (vms->len > MAX_LISTED_VMS)
    g_string_append_printf (text, " and %u more", vms->len - MAX_LISTED_VMS);
  return g_string_free (text, FALSE);
}

/* On a platform's host, libvirt's advice would be to start a daemon or a domain behind its back. */
static void
fail_not_found (const GPtrArray *vms, const char *key, const GError *libvirts, GError **error)
{
  g_autoptr (GPtrArray) others = choose (vms, is_any, key);
  g_autofree char *labels = list_labels (others, FALSE);

  if (others->len > 0 && libvirts->code != KP_ERROR_PERMISSION)
    kp_fail (error, KP_ERROR_NOT_FOUND, "No VM '%s' runs on this host; choose one of: %s", key,
             labels);
  else if (g_file_test (KP_PROXMOX_CONFIGS, G_FILE_TEST_IS_DIR))
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "No VM '%s' runs on this host, nor any other of Proxmox's; 'qm list' shows its VMs",
             key);
  else
    g_propagate_error (error, g_error_copy (libvirts));
}

static KpVm *
search_platforms (const char *key, const GError *libvirts, GError **error)
{
  g_autoptr (GPtrArray) vms = kp_vm_find_all ();
  g_autoptr (GPtrArray) by_id = choose (vms, has_id, key);
  g_autoptr (GPtrArray) by_name = choose (vms, has_name, key);
  const GPtrArray *found = by_id->len > 0 ? by_id : by_name;
  g_autofree char *labels = list_labels (found, TRUE);

  if (found->len == 1)
    return kp_vm_ref (found->pdata[0]);
  if (found->len == 0)
    fail_not_found (vms, key, libvirts, error);
  else
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "More than one VM is called '%s'; give the id or the --pid of one of: %s", key,
             labels);
  return NULL;
}

KpVm *
kp_vm_look_up (const char *uri, const char *key, gboolean for_agent, GError **error)
{
  g_autoptr (GError) failure = NULL;
  KpDomain *domain = kp_domain_open (uri, key, for_agent, &failure);
  KpVm *vm;

  if (domain != NULL)
    return kp_vm_open_domain (domain, error);
  /* The URI is another host's, so a VM of that name here is not the one. */
  if (uri != NULL && failure->code == KP_ERROR_UNSUPPORTED) {
    g_propagate_error (error, g_steal_pointer (&failure));
    return NULL;
  }
  vm = search_platforms (key, failure, error);
  if (vm != NULL)
    kp_domain_search_await (vm, uri, for_agent);
  return vm;
}
