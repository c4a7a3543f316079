/* Finds the cgroup's limit on I/O that a disk has run into. */
#pragma once

#include "src/analysis/disks.h"

/* One of the four figures in a line of io.max. */
typedef struct {
  const char *folder; /* NULL: there is no such limit. */
  char device[24];    /* Such as "8:0". */
  const char *key;    /* Such as "wbps". */
  guint64 value;
  const char *v1_file; /* (nullable): where cgroup v1 has it instead. */
} KpIoLimit;

/* It must be on a device beneath @disk, and the disk's traffic in @duration_ns must come near it.
 * With @n_hung requests, which are of @hung_ops, it is enough that it would hold those up. */
KpIoLimit kp_io_limit_find (const KpDiskUse *disk, guint64 duration_ns, guint hung_ops,
                            guint n_hung);
