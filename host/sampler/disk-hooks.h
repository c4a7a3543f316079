/* Attaches disks.bpf.c to the file systems that hold the VM's images. */
#pragma once

#include "host/qemu/disks.h"
#include "host/sampler/bpf-map.h"
#include "host/sampler/session.h"

typedef struct _KpDiskHooks KpDiskHooks;

/* Returns: (nullable): NULL if no disk at all could be hooked. */
KpDiskHooks *kp_disk_hooks_new (const KpSession *session, const GPtrArray *disks);
void kp_disk_hooks_free (KpDiskHooks *self);

gboolean kp_disk_hooks_cover (const KpDiskHooks *self, guint disk);

/* Returns: (transfer none) */
const struct bpf_map *kp_disk_hooks_get_map (const KpDiskHooks *self, const char *name);

/* Whether @function is one that the programs are attached to. */
gboolean kp_disk_hooks_are_on (const KpDiskHooks *self, const char *function);
