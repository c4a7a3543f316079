/* One kind of record: the perf events that write it, on every CPU, and who reads it. */
#pragma once

#include "src/perfdata/record.h"

typedef struct _KpStream KpStream;

/* @snapshot: (nullable): the guest's state, which BPF wrote just ahead of the sample @record. */
typedef void (*KpRecordFunc) (gpointer data, const KpPerfRecord *record,
                              const KpPerfRecord *snapshot);

struct _KpStream {
  const char *name; /* The source, in the count of what was lost. */
  struct perf_event_attr attr;
  int program_fd;    /* A BPF program that runs first, or -1. */
  KpRecordFunc func; /* NULL for snapshots, which ride with the next sample. */
  gpointer data;

  GArray *fds;
  guint64 n_dropped; /* By us, for want of room in the queue. */
  guint64 n_reported_lost;
};
