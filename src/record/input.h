/* What the collector tells a recording about one VM: named frames, threads and rows of counters,
 * but never stack bytes, guest memory or BPF's own structs. Times are on the collector's clock. */
#pragma once

#include <string.h>

#include "src/profile/frame.h"
#include "src/profile/gap.h"

/* The things that are measured. At a mark they are worked out in this order. */
typedef enum {
  KP_SUBJECT_PAUSES, /* Its question to libvirt must not queue behind one that can hang. */
  KP_SUBJECT_CPU,
  KP_SUBJECT_SCHEDULE,
  KP_SUBJECT_WAITS,
  KP_SUBJECT_EXITS,
  KP_SUBJECT_RIVALS,
  KP_SUBJECT_DISKS,
  KP_SUBJECT_LIMITS,
  KP_SUBJECT_MEMORY,
  KP_SUBJECT_GUEST_DISKS,
  KP_SUBJECT_SETTINGS,
  KP_SUBJECT_POLLS,
  KP_SUBJECT_COST,
  KP_SUBJECT_GUEST_COUNTERS,
  KP_SUBJECT_GUEST_WAITS,
  KP_SUBJECT_NET,
  KP_SUBJECT_OVERHEAD, /* It plans from what all the others have counted. */
  KP_N_SUBJECTS,
} KpSubjectId;

typedef enum {
  KP_INPUT_FACT,        /* The texts are its key and value. */
  KP_INPUT_GAP,         /* The texts are its id, summary and remedy. */
  KP_INPUT_LOST,        /* A label, and a KpCountRow of what was lost since the last. */
  KP_INPUT_THREAD,      /* @tid has begun, changed or ended: its name, and a KpThreadRow. */
  KP_INPUT_SAMPLE,      /* A subject's row, and as much of a stack as is known at once. */
  KP_INPUT_GUEST_STACK, /* The guest's frames of the sample @id, in place of those that it had. */
  KP_INPUT_USER_STACK,  /* Likewise QEMU's. */
  KP_INPUT_COUNTERS,    /* A subject's row, as of the next mark. */
  KP_INPUT_MARK,        /* All that came earlier is here. The first mark starts the recording, and
                         * each later one ends a chunk. */
  KP_INPUT_END,         /* No more names will come. */
  KP_INPUT_GUEST_NAME,  /* One frame, at the last byte of a function in a guest's program that
                         * earlier stacks had without its name. */
  KP_N_INPUT_KINDS,
} KpInputKind;

/* The parts of a sample's stack that are still to come. */
#define KP_AWAITS_GUEST 0x1
#define KP_AWAITS_USER 0x2

#define KP_INPUT_N_TEXTS 3

/* All that it points to is borrowed. */
typedef struct {
  KpInputKind kind;
  KpSubjectId subject;
  guint form; /* Which of its subject's rows it has, if there are several. */
  guint64 time_ns;
  guint32 tid;
  guint64 id; /* Of a sample. */
  guint awaits;
  const char *texts[KP_INPUT_N_TEXTS]; /* Those that don't apply are NULL. */
  const void *row;                     /* A struct from rows.h. */
  gsize row_size;
  const KpFrame *frames; /* Root first. */
  guint n_frames;
} KpInput;

/* For a KpInput's initialiser. */
#define KP_ROW(...) .row = &(__VA_ARGS__), .row_size = sizeof (__VA_ARGS__)

/* Whoever takes a VM's inputs. */
typedef struct {
  void (*take) (gpointer data, const KpInput *input);
  gpointer data;
} KpFeed;

static inline void
kp_feed_gap (KpFeed feed, const KpGap *gap)
{
  feed.take (feed.data,
             &(KpInput){ KP_INPUT_GAP, .texts = { gap->id, gap->summary, gap->remedy } });
}

/* What the input lacks of @row is zero, so a row can gain fields and leave old journals valid. */
static inline void
kp_input_read_row (const KpInput *self, void *row, gsize size)
{
  memset (row, 0, size);
  if (self->row_size > 0)
    memcpy (row, self->row, MIN (size, self->row_size));
}

/* Returns: the text at @index, or "". */
static inline const char *
kp_input_get_text (const KpInput *self, guint index)
{
  return self->texts[index] != NULL ? self->texts[index] : "";
}
