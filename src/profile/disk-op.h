/* The kinds of disk request. The numbers are part of the file format, and are also the ones that
 * Linux's block layer uses. BPF programs include this file too. */
#pragma once

typedef enum {
  KP_DISK_READ = 0,
  KP_DISK_WRITE = 1,
  KP_DISK_FLUSH = 2,
  KP_N_DISK_OPS,
} KpDiskOp;
