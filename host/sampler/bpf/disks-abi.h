/* What disks.bpf.c keeps in its maps, and what it shares with its loader. */
#pragma once

#include <linux/types.h>

#include "src/profile/disk-op.h"
#include "src/profile/histogram-bucket.h"

#define KP_MAX_DISKS 64
#define KP_MAX_DISK_FILES 1024
#define KP_MAX_REQUESTS 4096

/* Laid out as a KpHistogram. */
typedef struct {
  __u64 count;
  __u64 sum;
  __u64 buckets[KP_HISTOGRAM_BUCKETS];
} KpSharedHistogram;

/* For one kind of request to one disk, at index disk * KP_N_DISK_OPS + op. */
typedef struct {
  KpSharedHistogram latency;
  KpSharedHistogram size;
  __s64 carried_ns; /* Of the requests that ended with no stack taken, since the last that had. */
  __s64 carried_count;
} KpDiskTotals;

/* Tells one request from all others. */
typedef struct {
  __u64 handle;
  __u64 start_ns;
} KpRequestId;

/* Follows the submitter's snapshot, in a sample that holds the host's stack. */
typedef struct {
  KpRequestId id;
  __u64 offset;
  __u64 carried_ns;
  __u64 carried_count;
  __u16 disk;
  __u16 op;
  __u32 has_submitter;
} KpRequestCapture;
