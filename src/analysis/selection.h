/* The part of a profile that passes a filter, summed up. Every analysis and report starts here. */
#pragma once

#include "src/analysis/functions.h"
#include "src/analysis/process-table.h"
#include "src/profile/profile.h"

typedef struct _KpSelection KpSelection;

/* All zero lets everything pass. */
typedef struct {
  const char *thread_glob; /* Matches a name or a TID. */
  guint roles;             /* One bit for each KpRole. */
  guint64 from_ns;
  guint64 to_ns;
  const KpProfile *counterpart; /* (nullable): as for kp_functions_new(). */
  const char *disk;             /* (nullable): the only one whose I/O passes. */
  const char *process;          /* (nullable): as for kp_process_matches(). */
} KpFilter;

/* The events of one kind that share a thread and a stack, and for I/O a kind of request. */
typedef struct {
  const KpThread *thread;
  KpStackId stack;
  guint64 count;
  guint64 weight_ns;
  gboolean is_idle;
  guint32 disk; /* These two are those of KP_EVENT_IO. */
  guint8 op;
  guint8 flags;
  const KpProcess *process; /* (nullable) */
} KpStackTotal;

/* A GHashFunc, of only its thread and its stack. */
guint kp_stack_total_hash (gconstpointer key);

typedef struct {
  KpTallyKey key;
  const KpThread *thread; /* (nullable) */
  KpHistogram total;
} KpTallyTotal;

/* Fails if @filter matches no thread, disk, process or time.
 * @profile must outlive the result, unchanged. */
KpSelection *kp_selection_new (const KpProfile *profile, const KpFilter *filter, GError **error);
void kp_selection_free (KpSelection *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSelection, kp_selection_free)

/* Returns: (transfer full): the same time, with all threads, disks and processes. */
KpSelection *kp_selection_new_widened (const KpSelection *self);

/* Returns: (transfer full): the same threads, over @slice of the recording. */
KpSelection *kp_selection_new_slice (const KpSelection *self, KpSpan slice);

/* Returns: (transfer full): the same, with functions that can be compared with @counterpart's. */
KpSelection *kp_selection_new_matched (const KpSelection *self, const KpProfile *counterpart);

/* Whether it has all that every thread did, for whichever process. */
gboolean kp_selection_has_all_threads (const KpSelection *self);
gboolean kp_selection_has_whole_vm (const KpSelection *self); /* All disks too. */
gboolean kp_selection_has_disk (const KpSelection *self, guint number);
gboolean kp_selection_has_all_time (const KpSelection *self);

/* Returns: (nullable): the pattern that its processes were chosen by. */
const char *kp_selection_get_process (const KpSelection *self);

/* Whether its range begins or ends inside a chunk, whose figures are then shared pro rata. */
gboolean kp_selection_cuts_chunk (const KpSelection *self);

const KpProfile *kp_selection_get_profile (const KpSelection *self);
const KpFunctions *kp_selection_get_functions (const KpSelection *self);
KpSpan kp_selection_get_range (const KpSelection *self);
guint64 kp_selection_get_duration_ns (const KpSelection *self);

/* Returns: the duration without what is damaged, which is what rates and shares are of. */
guint64 kp_selection_get_measured_ns (const KpSelection *self);

/* Returns: (transfer none): KpThread pointers. */
const GPtrArray *kp_selection_get_threads (const KpSelection *self);

/* Likewise those that a guest's waits stand under, which are no threads of the host's. */
const GPtrArray *kp_selection_get_wait_threads (const KpSelection *self);

/* Returns: (transfer none): KpStackTotal pointers, heaviest first. */
const GPtrArray *kp_selection_get_stacks (const KpSelection *self, KpEventKind kind);

guint64 kp_selection_count_events (const KpSelection *self, KpEventKind kind);

/* @event: clipped to the selection's time; it lives only during the call. */
typedef void (*KpEventFunc) (gpointer data, const KpEvent *event, const KpStackTotal *total);

/* In the profile's order, which is only roughly that of time. */
void kp_selection_for_each_event (const KpSelection *self, KpEventKind kind, KpEventFunc func,
                                  gpointer data);

/* @tally: clipped likewise. @thread: NULL if it is for the whole VM, which passes any filter.
 * A thread's tally belongs to no process, and so passes no filter for one. */
typedef void (*KpTallyFunc) (gpointer data, const KpTally *tally, const KpThread *thread);

/* A @name that ends in a dot stands for all that begin with it. */
void kp_selection_for_each_tally (const KpSelection *self, const char *name, KpTallyFunc func,
                                  gpointer data);

/* Returns: (transfer full): a KpTallyTotal pointer for each key with @name. */
GPtrArray *kp_selection_sum_tallies (const KpSelection *self, const char *name);
