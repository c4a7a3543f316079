/* A running libvirt domain. Only kp_domain_run_agent_command() taints it. */
#pragma once

#include <glib.h>

#include "src/profile/disk-op.h"

typedef struct _KpDomain KpDomain;

/* @uri: (nullable): libvirt's default. @key: a name, a UUID or an id, as for virsh.
 * The connection is read-only unless it is @for_agent commands. */
KpDomain *kp_domain_open (const char *uri, const char *key, gboolean for_agent, GError **error);
KpDomain *kp_domain_ref (KpDomain *self);
void kp_domain_free (KpDomain *self); /* Drops one reference. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpDomain, kp_domain_free)

/* Returns: (transfer full) (nullable): the same running domain, if libvirt was restarted. */
KpDomain *kp_domain_reconnect (const KpDomain *self);

const char *kp_domain_get_name (const KpDomain *self);
const char *kp_domain_get_uuid (const KpDomain *self);
guint kp_domain_get_id (const KpDomain *self);

/* Returns: (transfer none): the live XML as it was at opening, without secrets. */
const char *kp_domain_get_xml (const KpDomain *self);

/* Returns: (transfer full) (nullable): the same as it is now. QEMU's monitor isn't asked. */
char *kp_domain_fetch_xml (const KpDomain *self);

/* Returns: (transfer full) (nullable) */
char *kp_domain_get_uri (const KpDomain *self);

/* Returns: (transfer full): where libvirt would keep QEMU's pid. */
char *kp_domain_get_pid_file (const KpDomain *self);

/* Returns: (transfer full) (nullable): why the domain is paused, if it is now. */
char *kp_domain_explain_pause (KpDomain *self);

/* What QEMU has counted of one kind of request since the disk was plugged in. */
typedef struct {
  guint64 count;
  guint64 bytes;
  guint64 time_ns;
} KpDiskCounters;

/* libvirt has no counts of discards and zero writes.
 * Waits for QEMU's monitor, which may be for ever. Any thread may call it. */
gboolean kp_domain_read_disk (const KpDomain *self, const char *disk,
                              KpDiskCounters counters[KP_N_DISK_OPS]);

/* A KpQemuGaCommand. */
char *kp_domain_run_agent_command (gpointer domain, const char *request, GError **error);
