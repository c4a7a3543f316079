/* The kinds of disk request. The numbers are part of the file format. BPF programs include this
 * file too. */
#pragma once

typedef enum {
  KP_DISK_READ = 0,
  KP_DISK_WRITE = 1,
  KP_DISK_FLUSH = 2,
  KP_DISK_DISCARD = 3,
  KP_DISK_ZERO = 4,
  KP_N_DISK_OPS,
} KpDiskOp;

/* A guest counts its zero writes among its writes, and a write of its waits for each flush.
 * Returns: the kind whose time, on the guest's side, takes in that of @op. */
static inline KpDiskOp
kp_disk_op_get_whole (KpDiskOp op)
{
  return op == KP_DISK_FLUSH || op == KP_DISK_ZERO ? KP_DISK_WRITE : op;
}
