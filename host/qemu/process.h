/* Reads a live process from outside, without stopping it: its code and its stacks. */
#pragma once

#include <sys/types.h>

#include "src/unwind/address-space.h"

typedef struct _KpProcess KpProcess;

KpProcess *kp_process_new (pid_t pid, const KpArch *arch);
void kp_process_free (KpProcess *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProcess, kp_process_free)

KpAddressSpace *kp_process_get_space (const KpProcess *self);

/* Adds the code that is mapped now. */
gboolean kp_process_load_maps (KpProcess *self, GError **error);

/* @region's path is as the kernel gives it. */
void kp_process_map (KpProcess *self, const KpRegion *region);

/* Returns: (transfer full) (nullable): the very file that @region maps. */
KpElfFile *kp_process_open_region (const KpProcess *self, const KpRegion *region);

/* Returns: how many bytes, from the first on, could be read. */
gsize kp_process_read (const KpProcess *self, guint64 address, void *buffer, gsize size);

/* The kernel stops copying a stack at the first page that was never touched, and QEMU has frames
 * of over 24 KiB that mostly aren't. Reading a page maps the shared zero page there, which costs no
 * memory and mends later samples. This reads @size bytes from @sp, downwards if it is negative. */
void kp_process_touch_stack (const KpProcess *self, guint64 sp, gint64 size);
