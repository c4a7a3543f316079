/* The VM's disks, and which of QEMU's descriptors lead to each. */
#pragma once

#include "host/qemu/disk-settings.h"
#include "host/qemu/vm.h"

/* It doesn't change once it is found, so threads may share it. */
typedef struct {
  char *name;  /* As its platform, its domain or the command line has it, such as "vda". */
  char *image; /* (nullable) */
  KpDiskSettings settings;
  GArray *fds;       /* Of int: for the image and then those behind it. None on a network. */
  GPtrArray *layers; /* The path of each of those. */
  dev_t device;      /* That the first is, or lies on; 0 if there is none. */
  char *target;      /* (nullable): its name in the domain. */
} KpDisk;

KpDisk *kp_disk_ref (KpDisk *self);
void kp_disk_unref (KpDisk *self);

/* Whether QEMU serves it by reading and writing files of the host's. */
gboolean kp_disk_has_host_io (const KpDisk *self);

/* @xml_text: the domain's, or NULL without libvirt.
 * @n_strays: how many of QEMU's images could be placed neither in a disk nor elsewhere.
 * Returns: (transfer full): of KpDisk pointers. */
GPtrArray *kp_disks_find (const KpVm *vm, const char *xml_text, guint *n_strays);
