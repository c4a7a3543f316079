/* The two kinds of measurement in a profile. Times count from the start of the recording. */
#pragma once

#include "src/profile/disk-op.h"
#include "src/profile/histogram.h"
#include "src/profile/span.h"
#include "src/profile/stack-table.h"
#include "src/profile/tallies.h"

/* The numbers are part of the file format. */
typedef enum {
  KP_EVENT_CPU = 0,  /* A tick of the clock; its weight is the period. */
  KP_EVENT_WAIT = 1, /* A thread was blocked from @time_ns on. */
  KP_EVENT_IO = 2,   /* The host served a disk request from @time_ns on. */

  /* Tasks of the guest were seen off its CPUs. It has no thread, and its count is of samples. */
  KP_EVENT_GUEST_WAIT = 3,

  /* A thread could have run from @time_ns on, but was queued for a host CPU, or throttled. */
  KP_EVENT_QUEUE = 4,

  /* A tick in which the host worked for the network. It is a KP_EVENT_CPU too, but only this one's
   * stack has the guest's process that the packets were for. */
  KP_EVENT_NET = 5,
  KP_N_EVENT_KINDS,
} KpEventKind;

#define KP_MAX_PROFILE_DISKS 1024
#define KP_MAX_DISK_LAYERS 1024
#define KP_NO_OFFSET G_MAXUINT64

typedef struct {
  guint64 offset; /* In the host's file; KP_NO_OFFSET if the event is no one request. */
  guint32 disk;   /* Its number in the facts. */
  guint32 op;     /* KpDiskOp */
} KpRequestPlace;

/* One moment, with its stack. */
typedef struct {
  guint64 time_ns;
  guint64 span_ns;   /* How long it lasted; 0 for a tick. */
  guint64 weight_ns; /* The time that it stands for, taken as spread over the span. */
  guint32 count;     /* How many waits or requests it stands for; 1 for a tick. */
  KpStackId stack;
  guint32 thread_id;
  guint16 cpu;
  guint8 kind;            /* KpEventKind */
  guint8 flags;           /* KP_EVENT_* */
  KpRequestPlace request; /* Only for KP_EVENT_IO. */
  union {
    guint32 holder_tid; /* For a wait on a mutex, the thread that had it; or 0. */
    guint32 lock;       /* For a guest's wait, a number that tells its lock from others; or 0. */
  };
} KpEvent;

#define KP_EVENT_IDLE 0x1       /* The thread was waiting for work. */
#define KP_EVENT_METADATA 0x2   /* The request was for the image's own tables. */
#define KP_EVENT_GUEST_TIME 0x4 /* It is the guest's, with the guest's time and offset. */

/* A KP_EVENT_QUEUE has only this: a cgroup's quota held the thread back, and not other tasks. */
#define KP_EVENT_THROTTLED 0x2

/* A guest's wait has these in place of KP_EVENT_METADATA and KP_EVENT_GUEST_TIME. */
#define KP_TASK_RUNNABLE 0x2
#define KP_TASK_THROTTLED 0x4 /* Its cgroup has used up its quota. */
#define KP_TASK_UNINTERRUPTIBLE 0x8
#define KP_TASK_IN_IO 0x10
#define KP_TASK_SHORT_OF_MEMORY 0x20
#define KP_TASK_STUCK 0x40     /* It has been uninterruptible for KP_STUCK_NS, without a break. */
#define KP_TASK_OF_KERNEL 0x80 /* It is uninterruptible, and one of the kernel's own threads. */

/* A runnable task has this in place of KP_TASK_OF_KERNEL: it asks only for spare CPU time. */
#define KP_TASK_LOWEST_PRIORITY 0x80

#define KP_STUCK_NS 2000000000ull

/* What a counter or histogram counts. */
typedef struct {
  const char *name;
  const char *label; /* Such as an exit reason or a disk. Never NULL. */
  guint64 code;
  guint32 thread_id; /* 0: the whole VM. */
  KpStackId stack;
} KpTallyKey;

static inline gboolean
kp_event_kind_is_wait (KpEventKind kind)
{
  return kind == KP_EVENT_WAIT || kind == KP_EVENT_GUEST_WAIT || kind == KP_EVENT_QUEUE;
}

static inline gboolean
kp_event_kind_is_tick (KpEventKind kind)
{
  return kind == KP_EVENT_CPU || kind == KP_EVENT_NET;
}

static inline KpSpan
kp_event_get_span (const KpEvent *self)
{
  return (KpSpan){ self->time_ns, self->time_ns + MIN (self->span_ns, ~self->time_ns) };
}

/* For tables of KpTallyKey, or of anything that begins with one. */
guint kp_tally_key_hash (gconstpointer key);
gboolean kp_tally_keys_equal (gconstpointer key, gconstpointer other);

gboolean kp_tally_is_exit_place (const char *name);
