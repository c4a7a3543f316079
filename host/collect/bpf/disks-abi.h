/* What disks.bpf.c keeps in its maps, and what it shares with its loader. */
#pragma once

#include <linux/types.h>

#include "src/profile/disk-op.h"
#include "src/profile/histogram-bucket.h"

/* A file of one QEMU's. The workqueues that flush for Linux AIO have the pid 0. */
typedef struct {
  __u64 inode;
  __u64 pid;
} KpDiskFile;

/* One kind of request to one disk. A file's has no operation. */
typedef struct {
  __u64 slot;
  __u32 disk;
  __u32 op; /* KpDiskOp */
} KpLane;

/* Laid out as a KpHistogram. */
typedef struct {
  __u64 count;
  __u64 sum;
  __u64 buckets[KP_HISTOGRAM_BUCKETS];
} KpSharedHistogram;

typedef struct {
  __u64 slot;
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

typedef struct _KpRequest {
  KpLane lane;
  KpRequestId id;
  __u64 latency_ns; /* 0 while it is in flight. */
  __u64 offset;
  __u64 size;
  __u64 buffer_hva;
  __u32 tid;        /* 0 unless it is QEMU's. */
  __u32 is_awaited; /* Its thread stays in the call until it ends. */
} KpRequest;

/* Of a request whose stack was taken while it was in flight. */
typedef struct {
  KpLane lane;
  __u64 latency_ns; /* 0 until it ends. */
} KpLatency;

/* Follows the submitter's snapshot, in a sample that holds the host's stack. */
typedef struct {
  KpRequest request;
  __u64 carried_ns;
  __u64 carried_count;
  __u64 has_submitter;
} KpRequestCapture;
