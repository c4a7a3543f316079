/* One kind of record: the perf events that write it, on every CPU, and who reads it. */
#pragma once

#include "src/perfdata/record.h"

typedef struct _KpStream KpStream;

/* What a stream's events are opened on. */
typedef enum {
  KP_SCOPE_CGROUP,
  KP_SCOPE_CPUS,    /* Whatever runs on them. */
  KP_SCOPE_THREADS, /* Each that there is. Those that they start inherit the events. */
} KpScope;

/* Gives a BPF program the event through which it writes on @cpu. */
typedef gboolean (*KpConnectOutput) (gpointer data, int cpu, int event_fd, GError **error);

/* @snapshot: (nullable): the guest's state, which BPF wrote just ahead of the sample @record. */
typedef void (*KpRecordFunc) (gpointer data, const KpPerfRecord *record,
                              const KpPerfRecord *snapshot);

#define KP_NO_SLOT G_MAXUINT

typedef struct {
  int fd;
  pid_t pid; /* With KP_SCOPE_THREADS, the process whose thread it follows. */
} KpEventFd;

struct _KpStream {
  const char *label; /* In the count of what was lost. */
  struct perf_event_attr attr;
  int program_fd;    /* A BPF program that runs first, or -1. */
  KpRecordFunc func; /* NULL for snapshots, which ride with the next sample. */
  gpointer data;
  KpScope scope;
  guint64 second_period_ns; /* Of a clock, which is two events; or 0. */
  KpConnectOutput connect;  /* (nullable) */
  gpointer connect_data;

  GArray *fds;         /* Of KpEventFd. */
  guint64 *n_dropped;  /* By slot: for want of room in the queue, since that was last told. */
  guint64 n_told_lost; /* By the kernel. */
  guint64 n_samples;
  guint64 copied_size; /* What the kernel has written of those. */
};
