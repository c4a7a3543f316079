/* The VM's disks, and which of QEMU's descriptors lead to each. */
#pragma once

#include "host/qemu/vm.h"

/* What isn't known is NULL. */
typedef struct {
  char *name; /* As in the domain, such as "vda"; without libvirt, as on the command line. */
  char *image;
  char *format;
  char *bus;
  char *aio;
  char *cache;
  char *iothread;
  char *limits; /* QEMU's own, such as "total_iops_sec=20". */
  GArray *fds; /* Of int: for the image and those behind it. None if it is no file of the host's. */
} KpDisk;

/* @n_strays: how many of QEMU's images could be placed neither in a disk nor elsewhere.
 * Returns: (transfer full): of KpDisk pointers. */
GPtrArray *kp_disks_find (const KpVm *vm, guint *n_strays);
