/* A file that some process maps as code, held without being read. All who map the same contents get
 * the same object, on any thread. Only finding and opening one can block. */
#pragma once

#include <sys/types.h>

#include "src/base/maps.h"

typedef struct _KpBinary KpBinary;

/* @region: with a clean path. @shares_our_root: whether @pid did, while it lived.
 * Returns: (transfer full) (nullable): the very file that @region maps. */
KpBinary *kp_binary_find (pid_t pid, gboolean shares_our_root, const KpRegion *region);

/* Returns: (transfer full) (nullable): the perf-PID.map that @pid writes, which stands in for the
 * file that its generated code doesn't have. It is never trusted, and may be opened as it grows. */
KpBinary *kp_binary_find_jit_map (pid_t pid);

KpBinary *kp_binary_ref (KpBinary *self);
void kp_binary_unref (KpBinary *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpBinary, kp_binary_unref)

/* Returns: a number above 0 that no other has had. */
guint64 kp_binary_get_number (const KpBinary *self);

/* Whether only root or our own user can choose its bytes, or how long they take to come. */
gboolean kp_binary_is_trusted (const KpBinary *self);

/* Returns: a descriptor for reading; -1 if the file has been written to since it was found. */
int kp_binary_open (const KpBinary *self);
