#include "host/qemu/domain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/qemu/libvirt.h"
#include "src/base/error.h"
#include "src/profile/facts.h"

#define AGENT_TIMEOUT_S 20
#define MAX_LISTED_DOMAINS 30
#define MAX_DISK_ERRORS 16
#define MAX_DISK_STATISTICS 16

struct _KpDomain {
  virConnect *connection;
  virDomain *domain;
  char *uri;
  char *xml;
  GMutex io_error_lock;
  char *io_error; /* Why it is paused, for as long as that is why. */
  char uuid[VIR_UUID_STRING_BUFLEN];
};

static void
keep_error_quiet (void *data, virError *error)
{
}

static gboolean
check_is_local (const char *uri, GError **error)
{
  g_autofree char *host = NULL;

  if (uri == NULL ||
      !g_uri_split (uri, G_URI_FLAGS_PARSE_RELAXED, NULL, NULL, &host, NULL, NULL, NULL, NULL,
                    NULL) ||
      host == NULL || host[0] == '\0' || g_str_equal (host, "localhost"))
    return TRUE;
  return kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "%s is on another host, and kvmprof samples only its own; run it on %s", uri,
                  host);
}

static gboolean
connect_to (KpDomain *self, const char *uri, gboolean for_agent, GError **error)
{
  const char *reason;

  if (!check_is_local (uri != NULL ? uri : g_getenv ("LIBVIRT_DEFAULT_URI"), error) ||
      !kp_libvirt_load (error))
    return FALSE;
  kp_libvirt.virSetErrorFunc (NULL, keep_error_quiet);
  self->connection =
      for_agent ? kp_libvirt.virConnectOpen (uri) : kp_libvirt.virConnectOpenReadOnly (uri);
  if (self->connection != NULL) {
    self->uri = kp_libvirt.virConnectGetURI (self->connection);
    if (self->uri != NULL)
      return check_is_local (self->uri, error);
  }

  reason = kp_libvirt.virGetLastErrorMessage ();
  if (strstr (reason, g_strerror (EACCES)) != NULL ||
      kp_libvirt.virGetLastErrorCode () == VIR_ERR_AUTH_FAILED ||
      kp_libvirt.virGetLastErrorCode () == VIR_ERR_AUTH_UNAVAILABLE)
    return kp_fail (error, KP_ERROR_PERMISSION,
                    "No permission to talk to libvirt (%s); run kvmprof with sudo", reason);
  return kp_fail (error, KP_ERROR_NOT_FOUND,
                  "Can't reach libvirt (%s); start the one daemon that 'systemctl is-enabled "
                  "virtqemud libvirtd' shows as enabled, or find the VM with 'kvmprof list' and "
                  "give its --pid",
                  reason);
}

static virDomain *
look_up (virConnect *connection, const char *key)
{
  virDomain *domain = NULL;
  guint64 id;

  if (g_ascii_string_to_unsigned (key, 10, 0, G_MAXINT, &id, NULL))
    domain = kp_libvirt.virDomainLookupByID (connection, (int) id);
  if (domain == NULL && strlen (key) == VIR_UUID_STRING_BUFLEN - 1)
    domain = kp_libvirt.virDomainLookupByUUIDString (connection, key);
  return domain != NULL ? domain : kp_libvirt.virDomainLookupByName (connection, key);
}

static gboolean
fail_not_found (const KpDomain *self, const char *key, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);
  virDomain **domains = NULL;
  const int n_domains = kp_libvirt.virConnectListAllDomains (self->connection, &domains, 0);

  for (int i = 0; i < n_domains; i++) {
    if (i < MAX_LISTED_DOMAINS)
      g_string_append_printf (
          names, "%s%s%s", i > 0 ? ", " : "", kp_libvirt.virDomainGetName (domains[i]),
          kp_libvirt.virDomainGetID (domains[i]) == G_MAXUINT ? " (shut off)" : "");
    kp_libvirt.virDomainFree (domains[i]);
  }
  free (domains);
  if (n_domains > MAX_LISTED_DOMAINS)
    g_string_append_printf (names, " and %d more", n_domains - MAX_LISTED_DOMAINS);

  if (n_domains > 0)
    return kp_fail (error, KP_ERROR_NOT_FOUND, "There is no domain '%s' on %s; choose one of: %s",
                    key, self->uri, names->str);
  return kp_fail (error, KP_ERROR_NOT_FOUND, "There is no domain '%s' on %s, nor any other; %s",
                  key, self->uri,
                  geteuid () != 0 ? "for the system's domains, run kvmprof with sudo"
                                  : "'kvmprof list' shows the VMs that run here");
}

KpDomain *
kp_domain_open (const char *uri, const char *key, gboolean for_agent, GError **error)
{
  g_autoptr (KpDomain) self = g_atomic_rc_box_new0 (KpDomain);

  if (!connect_to (self, uri, for_agent, error))
    return NULL;
  self->domain = look_up (self->connection, key);
  if (self->domain == NULL) {
    fail_not_found (self, key, error);
    return NULL;
  }
  if (kp_libvirt.virDomainIsActive (self->domain) == 0) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "Domain '%s' is shut off; start it with 'virsh start %s'",
             kp_domain_get_name (self), kp_domain_get_name (self));
    return NULL;
  }

  self->xml = kp_libvirt.virDomainGetXMLDesc (self->domain, 0);
  if (self->xml == NULL || kp_libvirt.virDomainGetUUIDString (self->domain, self->uuid) != 0) {
    kp_fail (error, KP_ERROR_FAILED, "libvirt can't describe domain '%s' (%s); give its --pid", key,
             kp_libvirt.virGetLastErrorMessage ());
    return NULL;
  }
  return g_steal_pointer (&self);
}

KpDomain *
kp_domain_reconnect (const KpDomain *self)
{
  g_autoptr (KpDomain) again = kp_libvirt.virConnectIsAlive (self->connection) != 1
                                   ? kp_domain_open (self->uri, self->uuid, FALSE, NULL)
                                   : NULL;

  /* With another id, it has been started anew. */
  return again != NULL && kp_domain_get_id (again) == kp_domain_get_id (self)
             ? g_steal_pointer (&again)
             : NULL;
}

static void
clear_domain (gpointer data)
{
  KpDomain *self = data;

  g_clear_pointer (&self->domain, kp_libvirt.virDomainFree);
  g_clear_pointer (&self->connection, kp_libvirt.virConnectClose);
  g_free (self->io_error);
  free (self->uri);
  free (self->xml);
}

KpDomain *
kp_domain_ref (KpDomain *self)
{
  return g_atomic_rc_box_acquire (self);
}

void
kp_domain_free (KpDomain *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear_domain);
}

const char *
kp_domain_get_name (const KpDomain *self)
{
  return kp_libvirt.virDomainGetName (self->domain);
}

const char *
kp_domain_get_uuid (const KpDomain *self)
{
  return self->uuid;
}

guint
kp_domain_get_id (const KpDomain *self)
{
  return kp_libvirt.virDomainGetID (self->domain);
}

const char *
kp_domain_get_xml (const KpDomain *self)
{
  return self->xml;
}

char *
kp_domain_fetch_xml (const KpDomain *self)
{
  g_autoptr (KpDomain) again = kp_domain_reconnect (self);

  return again != NULL ? g_strdup (again->xml) : kp_libvirt.virDomainGetXMLDesc (self->domain, 0);
}

char *
kp_domain_get_uri (const KpDomain *self)
{
  return kp_libvirt.virConnectGetURI (self->connection);
}

char *
kp_domain_get_pid_file (const KpDomain *self)
{
  if (strstr (self->uri, "/session") != NULL)
    return g_strdup_printf ("%s/libvirt/qemu/run/%s.pid", g_get_user_runtime_dir (),
                            kp_domain_get_name (self));
  return g_strdup_printf ("/run/libvirt/qemu/%s.pid", kp_domain_get_name (self));
}

static char *
explain_io_error (const KpDomain *self)
{
  virDomainDiskError errors[MAX_DISK_ERRORS];
  const int n_errors = kp_libvirt.virDomainGetDiskErrors (self->domain, errors, MAX_DISK_ERRORS, 0);
  GString *text = g_string_new (KP_PAUSED_BY_DISK);

  for (int i = 0; i < n_errors; i++) {
    g_string_append_printf (text, "%s%s%s", i == 0 ? " (" : ", ", errors[i].disk,
                            errors[i].error == VIR_DOMAIN_DISK_ERROR_NO_SPACE ? ": no space" : "");
    free (errors[i].disk);
  }
  if (n_errors > 0)
    g_string_append_c (text, ')');
  return g_string_free (text, FALSE);
}

char *
kp_domain_explain_pause (KpDomain *self)
{
  static const char *const reasons[] = {
    [VIR_DOMAIN_PAUSED_USER] = KP_PAUSED_BY_USER,
    [VIR_DOMAIN_PAUSED_MIGRATION] = "it was being migrated",
    [VIR_DOMAIN_PAUSED_SAVE] = "it was being saved",
    [VIR_DOMAIN_PAUSED_DUMP] = "its memory was being dumped",
    [VIR_DOMAIN_PAUSED_WATCHDOG] = "its watchdog fired",
    [VIR_DOMAIN_PAUSED_FROM_SNAPSHOT] = "it was restored from a paused snapshot",
    [VIR_DOMAIN_PAUSED_SHUTTING_DOWN] = "it was shutting down",
    [VIR_DOMAIN_PAUSED_SNAPSHOT] = "a snapshot was being taken",
    [VIR_DOMAIN_PAUSED_CRASHED] = "the guest crashed",
    [VIR_DOMAIN_PAUSED_STARTING_UP] = KP_PAUSED_TO_START,
    [VIR_DOMAIN_PAUSED_POSTCOPY] = "it was in post-copy migration",
    [VIR_DOMAIN_PAUSED_POSTCOPY_FAILED] = "its post-copy migration failed",
  };
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->io_error_lock);
  int state, reason;

  if (kp_libvirt.virDomainGetState (self->domain, &state, &reason, 0) != 0)
    return NULL;
  /* Only this takes a question to QEMU's monitor, and top comes here every second. */
  if (state != VIR_DOMAIN_PAUSED || reason != VIR_DOMAIN_PAUSED_IOERROR)
    g_clear_pointer (&self->io_error, g_free);
  else if (self->io_error == NULL)
    self->io_error = explain_io_error (self);

  if (state == VIR_DOMAIN_PMSUSPENDED)
    return g_strdup ("the guest suspended itself ('virsh dompmwakeup' wakes it)");
  if (state == VIR_DOMAIN_CRASHED)
    return g_strdup (reasons[VIR_DOMAIN_PAUSED_CRASHED]);
  if (state != VIR_DOMAIN_PAUSED)
    return NULL;
  if (reason == VIR_DOMAIN_PAUSED_IOERROR)
    return g_strdup (self->io_error);
  if ((gsize) reason < G_N_ELEMENTS (reasons) && reasons[reason] != NULL)
    return g_strdup (reasons[reason]);
  return g_strdup ("libvirt gives no reason; see the domain's log");
}

static guint64
get_statistic (virTypedParameter *values, int n_values, const char *op, const char *what)
{
  g_autofree char *name = g_strconcat (op, "_", what, NULL);
  long long value = 0;

  kp_libvirt.virTypedParamsGetLLong (values, n_values, name, &value);
  return MAX (value, 0);
}

gboolean
kp_domain_read_disk (const KpDomain *self, const char *disk, KpDiskCounters counters[KP_N_DISK_OPS])
{
  static const char *const ops[KP_N_DISK_OPS] = { "rd", "wr", "flush" };
  virTypedParameter values[MAX_DISK_STATISTICS];
  int n_values = G_N_ELEMENTS (values);

  if (kp_libvirt.virDomainBlockStatsFlags (self->domain, disk, values, &n_values, 0) != 0)
    return FALSE;
  for (guint op = 0; op < KP_N_DISK_OPS; op++)
    counters[op] =
        ops[op] == NULL
            ? (KpDiskCounters){ 0 }
            : (KpDiskCounters){ get_statistic (values, n_values, ops[op], "operations"),
                                get_statistic (values, n_values, ops[op], "bytes"),
                                get_statistic (values, n_values, ops[op], "total_times") };
  return TRUE;
}

char *
kp_domain_run_agent_command (gpointer domain, const char *request, GError **error)
{
  const KpDomain *self = domain;
  char *reply = kp_libvirt.virDomainQemuAgentCommand (self->domain, request, AGENT_TIMEOUT_S, 0);

  if (reply == NULL)
    kp_fail (error,
             kp_libvirt.virGetLastErrorCode () == VIR_ERR_AGENT_UNRESPONSIVE ? KP_ERROR_NOT_FOUND
                                                                             : KP_ERROR_FAILED,
             "%s", kp_libvirt.virGetLastErrorMessage ());
  return reply;
}
