/* Keeps up with a VM's network interfaces, and tells the recording their facts. Each keeps its
 * number, even after it has been unplugged. */
#pragma once

#include "host/collect/subject.h"
#include "host/collect/vhost.h"

typedef struct _KpNicRoster KpNicRoster;

typedef struct {
  KpNic *nic;
  guint64 tap_serial; /* It changes with its tap. */
  gboolean is_new;    /* It came during the recording. */
} KpRosterEntry;

/* The first search is an errand of @vm's. @vhost: (nullable) */
KpNicRoster *kp_nic_roster_new (KpCollection *vm, KpVhost *vhost);
void kp_nic_roster_free (KpNicRoster *self);

guint kp_nic_roster_count (const KpNicRoster *self);
const KpRosterEntry *kp_nic_roster_get (const KpNicRoster *self, guint number);

/* Has it search at the next few marks, since QEMU, libvirt and the guest change one by one. */
void kp_nic_roster_doubt (KpNicRoster *self);
void kp_nic_roster_mark (KpNicRoster *self);

/* Tells which interface each of the guest's is. One that the host doesn't describe, such as a PCI
 * device that is passed through, gets a number too.
 * @numbers: (out): KP_MAX_NICS for those that have none yet. */
void kp_nic_roster_match (KpNicRoster *self, const KpNetReading *reading,
                          guint numbers[KP_MAX_GUEST_NICS]);

/* A NULL @value is no fact. */
void kp_nic_roster_set_fact (const KpNicRoster *self, guint number, const char *key,
                             const char *value);
