/* How a disk is set up and where it is plugged in, from libvirt's XML or QEMU's command line. */
#pragma once

#include "host/qemu/qemu-args.h"
#include "host/qemu/xml.h"
#include "kvm/wire/disk-reading.h"

typedef struct {
  GTree *values; /* By the keys of a disk's facts. What isn't known is absent. */
  KpDiskAddress address;
  guint rank;        /* From 1, the order in which QEMU gives it a slot of the root bus; or 0. */
  gboolean is_drive; /* For CDs or floppies, which aren't timed in the guest. */
} KpDiskSettings;

KpDiskSettings kp_disk_settings_new (void);
void kp_disk_settings_clear (KpDiskSettings *self);

/* Returns: (transfer none) (nullable) */
const char *kp_disk_settings_get (const KpDiskSettings *self, const char *key);

/* @key: a literal. @value: (transfer full) (nullable): NULL if it is not known after all. */
void kp_disk_settings_replace (KpDiskSettings *self, const char *key, char *value);

/* @at: the XPath of its element. */
void kp_disk_settings_read_xml (KpDiskSettings *self, const KpXml *xml, const char *at);

/* @device: (nullable). @node: (nullable): its -drive or its -blockdev. */
void kp_disk_settings_read_args (KpDiskSettings *self, const KpQemuArgs *args, KpQemuOption *device,
                                 KpQemuOption *node);

/* Adds what the first bytes of its image tell, if they are qcow2's. */
void kp_disk_settings_read_header (KpDiskSettings *self, GBytes *header);
