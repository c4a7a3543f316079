/* What the reader tells of one of the guest's disks, each time that it is asked. */
#pragma once

#include "src/profile/disk-op.h"
#include "src/profile/histogram.h"

typedef enum {
  KP_BUS_OTHER,
  KP_BUS_VIRTIO,
  KP_BUS_SCSI,
  KP_BUS_ATA,
  KP_BUS_NVME,
} KpDiskBus;

/* What both the guest and the VM's configuration can tell of a disk. What isn't known is "". */
typedef struct {
  guint64 bus;   /* KpDiskBus */
  char pci[64];  /* The slot and function of each bridge and then the device: "/02.3/00.0". */
  char unit[32]; /* On a SCSI controller, its channel, target and LUN: "0:0:1". */
} KpDiskAddress;

typedef struct {
  /* The gains since the last reading. Time takes in the requests in flight. The buckets are of a
   * sample, and have no scale. */
  KpHistogram latency;
  KpHistogram size;

  guint64 ended_ns; /* The guest's own running totals. */
  guint64 n_ended;
  guint64 n_open;
  guint64 oldest_ns;
} KpOpReading;

typedef struct {
  guint64 index; /* In the layout. */
  KpDiskAddress address;
  guint64 has_submitters; /* BPF can follow this kernel's requests to their tasks. */
  guint64 is_uncounted;   /* The guest keeps no statistics for it. */
  guint64 is_idle;        /* Then all that follows is zero, and isn't sent. */
  KpOpReading ops[KP_N_DISK_OPS];
} KpDiskReading;
