/* The rows that inputs carry. Each is made of guint64 alone, and new fields go at its end.
 *
 * Counters run from whenever they began, and take in an interval that is still open. So a row that
 * is lost costs nothing, and a long interval is spread over the chunks that it covers. */
#pragma once

#include "src/profile/guest-counters.h"
#include "src/profile/histogram.h"
#include "src/profile/net-counters.h"
#include "src/record/thread-state.h"

typedef struct {
  guint64 serial; /* Tells it from an earlier thread with the same TID. */
  guint64 role;   /* KpRole */
  guint64 has_ended;
} KpThreadRow;

/* Also the counters of the plain subjects, whose texts are a tally's name and label. */
typedef struct {
  guint64 count;
  guint64 code;
  guint64 sum;
} KpCountRow;

/* CPU: a sample. */
typedef struct {
  guint64 period_ns; /* With that of the ticks that it stands for, */
  guint64 cpu;
  guint64 n_skipped; /* of which there are so many. */
} KpTickRow;

/* Schedule: a thread's counters. */
typedef struct {
  guint64 born_ns;
  guint64 died_ns; /* 0 while it lives. */
  guint64 spent_ns[KP_N_STATES];
} KpClockRow;

/* Waits: the counters of one place where a thread sleeps or is preempted. A sample has them as of
 * its wait's start. */
typedef struct {
  guint64 site;
  guint64 is_idle;
  guint64 count;
  guint64 total_ns;
  guint64 is_open;
  guint64 cpu;
  guint64 holder_tid;
  guint64 n_queued; /* These four are of the waits for a CPU there. */
  guint64 queued_ns;
  guint64 n_throttled;
  guint64 throttled_ns;
  guint64 is_thinned; /* Since the last mark, some of its thread's waits have stood for others. */
  /* The length of the last sleep whose stack was taken, over the chance that it had. 0 if that
   * stack stands for the time since, however short its own sleep was. */
  guint64 picked_ns;
  guint64 stall_since_ns; /* If not 0, the open sleep is about to get a stack of its own. */
} KpWaitRow;

/* Rivals: what the VM waited since the last mark, behind the process that the text names. */
typedef struct {
  guint64 pid;
  guint64 waited_ns;
  guint64 is_own;
} KpRivalRow;

enum {
  KP_EXITS_ENDED,  /* KpPlaceRow, for a vCPU's exits that have ended. A sample names its address. */
  KP_EXITS_OPEN,   /* KpPlaceRow, for the exit that it is in. */
  KP_EXITS_SPREAD, /* KpSpreadRow */
  KP_EXITS_VCPU,   /* KpVcpuRow */
};

typedef struct {
  guint64 code;
  guint64 access; /* KpExitAccess */
  guint64 address;
  guint64 guest_ip;
  guint64 born_ns; /* When these counters began. */
  guint64 count;
  guint64 time_ns; /* On a CPU. */
  guint64 context; /* Tells apart equal addresses in a guest's address spaces. */
} KpPlaceRow;

typedef struct {
  guint64 code;
  guint64 buckets[KP_HISTOGRAM_BUCKETS];
} KpSpreadRow;

typedef struct {
  guint64 isa;     /* KpIsa */
  guint64 n_exits; /* KVM's own count; 0 if it can't be read. */
  guint64 stride;  /* One exit in this many has been measured; 0 for all. */
} KpVcpuRow;

enum {
  KP_DISKS_TOTALS,     /* KpDiskRow, with the disk's name. */
  KP_DISKS_OPEN,       /* KpRequestRow, for each request in flight. A sample has one too. */
  KP_DISKS_DONE,       /* KpRequestRow, with the latency of one that was sampled in flight. */
  KP_DISKS_QEMU_FIRST, /* KpQemuDiskRow, with the disk's name, from before the first mark. */
  KP_DISKS_QEMU_LAST,  /* Likewise, from after the last. */
  KP_DISKS_LAYER,      /* KpLayerRow */
};

/* The requests that have ended. */
typedef struct {
  guint64 disk;
  guint64 op; /* KpDiskOp */
  KpHistogram latency;
  KpHistogram size;
} KpDiskRow;

typedef struct {
  guint64 disk;
  guint64 op;
  guint64 start_ns; /* With the next, tells it from all others. */
  guint64 handle;
  guint64 latency_ns; /* 0 unless it is known. */
  guint64 offset;
  guint64 cpu;
  guint64 carried_ns; /* Of the unsampled requests that it stands for. */
  guint64 carried_count;
  guint64 is_metadata;
} KpRequestRow;

typedef struct {
  guint64 disk;
  guint64 op;
  guint64 count;
  guint64 bytes;
  guint64 time_ns;
} KpQemuDiskRow;

/* The reads that have ended, of one of the files that make up a disk. */
typedef struct {
  guint64 disk;
  guint64 op;
  guint64 layer;
  guint64 count;
  guint64 bytes;
  guint64 time_ns;
} KpLayerRow;

/* The guest's side of its disks. These come after the mark that they belong to. */
enum {
  KP_GUEST_DISKS_GAIN,   /* KpGuestDiskRow, with the disk's name. */
  KP_GUEST_DISKS_POLLED, /* No row: the gains up to the input's time have come. */
  KP_GUEST_DISKS_LAST,   /* The same, after the last mark. */
};

typedef struct {
  guint64 disk;
  guint64 op;
  guint64 has_stacks; /* No host I/O is timed for it, so the I/O view has the guest's time. */
  guint64 ended_ns;   /* The guest's own running totals. */
  guint64 n_ended;
  guint64 n_open;
  guint64 oldest_ns;
  KpHistogram latency; /* Gains. Their buckets are of a sample, and have no scale. */
  KpHistogram size;
} KpGuestDiskRow;

/* A sample: one request that was in flight, and those totals as they then stood. */
typedef struct {
  guint64 disk;
  guint64 op;
  guint64 position;
  guint64 ended_ns;
  guint64 n_ended;
} KpGuestRequestRow;

/* The guest's own counters. An answer comes after the mark that it belongs to, and is followed by
 * its cgroups and its tasks. */
enum {
  KP_GUEST_COUNTERS_ANSWER, /* KpGuestCountersRow */
  KP_GUEST_COUNTERS_CGROUP, /* KpGuestCgroupRow, with its path. */
  KP_GUEST_COUNTERS_TASK,   /* KpNotedTaskRow, with its name. */
};

typedef struct {
  guint64 known;                       /* A bit for each. */
  guint64 values[KP_N_GUEST_COUNTERS]; /* Levels, and gains since the last answer. */
} KpGuestCountersRow;

/* A limit that it doesn't have is 0. */
typedef struct {
  guint64 quota_ns_per_s;
  guint64 limit_pages; /* The lower of memory.max and memory.high. */
  guint64 used_pages;
  guint64 n_throttlings; /* From here on, they are gains. */
  guint64 throttled_ns;
  guint64 n_limit_hits;
  guint64 n_oom_kills;
} KpGuestCgroupRow;

typedef struct {
  guint64 kind; /* KpNotedKind */
  guint64 pid;
  guint64 pages; /* That a holder has, in RAM and in swap. */
} KpNotedTaskRow;

/* The guest's tasks. Likewise an answer is followed by its waits. */
enum {
  KP_GUEST_WAITS_ANSWER, /* KpCountRow, of the rounds in which they were sampled. */
  KP_GUEST_WAITS_WAIT,   /* KpGuestWaitRow, with frames unless the last answer had its site too. */
};

#define KP_WHOLE_TASK 1000000

typedef struct {
  guint64 site;  /* It stands for one stack. */
  guint64 flags; /* The event's, as is the next. */
  guint64 lock;
  guint64 tasks; /* How many waited there on average, in parts of KP_WHOLE_TASK. */
  guint64 n_samples;
} KpGuestWaitRow;

/* The network. The forms below these are those of KpNetSide, each with a KpNicRow. */
enum {
  KP_NET_QDISCS_READ =
      KP_N_NET_SIDES, /* No row: that side's rows up to the input's time have come. */
  KP_NET_GUEST_READ,
  KP_NET_FULL_SOCKET, /* KpCountRow, with a process's name: its drops since the last, and its PID.
                       */
  KP_NET_MOVER,       /* No row: the input's thread does nothing but move packets. */
};

typedef struct {
  guint64 nic;
  guint64 queue;  /* From 1; 0 for the whole interface. */
  guint64 serial; /* It changes when the counters begin again from zero. */
  guint64 is_new; /* They began during the recording. */
  guint64 held;   /* A bit for each direction in which a limit is holding packets back. */
  guint64 known;  /* A bit for each of the next. */
  guint64 values[KP_N_NET_COUNTERS];
} KpNicRow;
