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

/* One kind of request to one disk. */
typedef struct {
  __u64 slot;
  __u32 disk;
  __u32 op; /* KpDiskOp */
} KpLane;

/* What is known of a KpDiskFile. */
typedef struct {
  __u64 slot;
  __u32 disk;
  __u32 layer; /* 0 for the disk's own image, and counting on through those behind it. */
  __u32 is_qcow2;
  __u32 is_encrypted;
  __u64 n_reads; /* That have ended. */
  __u64 read_bytes;
  __u64 read_ns;
} KpImageFile;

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
  __u64 buffer_size;
  __u64 next_buffer_hva; /* QEMU may put one of its own ahead of the guest's. */
  KpDiskFile file;
  __u32 tid;        /* 0 unless it is QEMU's. */
  __u16 is_awaited; /* Its thread stays in the call until it ends. */
  __u16 is_hasty;   /* It is a first try, which may not wait. */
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
  __u32 has_submitter;
  __u32 is_metadata; /* The image's own. */
} KpRequestCapture;

/* Likewise follows the snapshot, for a request of the guest's to a disk with no host I/O. */
typedef struct {
  __u32 disk;
  __u32 op; /* KpDiskOp */
  __u64 position;
  __u64 ended_ns; /* The guest's running totals, for the kind that takes in @op. */
  __u64 n_ended;
  __u64 has_submitter;
} KpGuestCapture;
