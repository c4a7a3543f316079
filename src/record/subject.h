/* The recording's half of a subject. It keeps the latest of its rows, and at each mark adds what
 * they have gained. To add one, write its file and list it in recording.c. */
#pragma once

#include "src/base/time.h"
#include "src/record/input.h"
#include "src/record/rows.h"
#include "src/record/share.h"
#include "src/record/stacks.h"

/* Whatever a subject keeps is dropped once no input has spoken of it for this long. */
#define KP_FORGET_AFTER_NS (3 * KP_NS_PER_S)

/* Counters are read one after another, so one may be this far ahead of another. */
#define KP_MAX_LEAD_NS (100 * KP_NS_PER_MS)

/* What the subjects of one recording share. */
typedef struct {
  KpWriter *writer;
  KpStacks *stacks;
  GHashTable *threads; /* A TID to its latest KpLiveThread. */
  guint32 n_threads;   /* So far. */
  guint64 start_ns;
  guint64 from_ns; /* The last two marks. */
  guint64 to_ns;
  gboolean has_begun; /* FALSE up to and during the first mark, which only sets the baselines. */
  gboolean has_network;
} KpRecordContext;

typedef struct {
  gpointer (*open) (KpRecordContext *context);
  void (*feed) (gpointer self, const KpInput *input); /* Its samples and counters. */
  void (*mark) (gpointer self);                       /* (nullable) */
  void (*close) (gpointer self);                      /* (nullable) */
} KpSubject;

extern const KpSubject kp_cpu_subject;
extern const KpSubject kp_schedule_subject;
extern const KpSubject kp_waits_subject;
extern const KpSubject kp_exits_subject;
extern const KpSubject kp_rivals_subject;
extern const KpSubject kp_disks_subject;
extern const KpSubject kp_guest_disks_subject;
extern const KpSubject kp_guest_counters_subject;
extern const KpSubject kp_guest_waits_subject;
extern const KpSubject kp_net_subject;
extern const KpSubject kp_counts_subject;

/* Returns: (transfer none): the thread last known as @tid; a nameless one if none was. */
KpLiveThread *kp_record_get_thread (KpRecordContext *self, guint32 tid);

/* Returns: (transfer none): the guest's text in @input, unless it has brought too many. */
static inline const char *
kp_record_admit_label (const KpRecordContext *self, const KpInput *input)
{
  const char *label = kp_input_get_text (input, 0);

  return kp_stacks_admit_name (self->stacks, label) ? label : "(too many names)";
}

/* Returns: @time_ns, counted from the start of the recording. */
static inline guint64
kp_record_elapsed_ns (const KpRecordContext *self, guint64 time_ns)
{
  return MAX (time_ns, self->start_ns) - self->start_ns;
}

/* Sets @event's time and span to the part of an interval that lies within the chunk. */
static inline void
kp_record_place_event (const KpRecordContext *self, KpEvent *event, guint64 from_ns, guint64 to_ns)
{
  from_ns = CLAMP (from_ns, self->from_ns, MAX (self->to_ns, self->from_ns + 1) - 1);
  event->time_ns = kp_record_elapsed_ns (self, from_ns);
  event->span_ns = MIN (MAX (to_ns, from_ns + 1), self->to_ns) - from_ns;
}

/* @seen_ns: the mark that was the latest when an input last spoke of something. */
static inline gboolean
kp_record_is_stale (const KpRecordContext *self, guint64 seen_ns)
{
  return self->has_begun && MAX (seen_ns, self->start_ns) + KP_FORGET_AFTER_NS < self->from_ns;
}
