#include "src/analysis/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "src/analysis/activity.h"
#include "src/analysis/task-wait.h"
#include "src/base/compare.h"
#include "src/base/error.h"
#include "src/base/hash.h"
#include "src/profile/facts.h"
#include "src/profile/range.h"

#define MAX_LISTED_DISKS 20

struct _KpSelection {
  const KpProfile *profile;
  const KpProfile *counterpart;
  KpFunctions *functions;
  KpSpan range;
  char *thread_glob;
  guint roles;
  char *disk; /* (nullable) */
  guint disk_number;
  char *process; /* (nullable) */
  KpProcessTable *processes;
  GHashTable *chosen_processes; /* Set along with @process. */
  GPtrArray *threads;
  GHashTable *threads_by_id;
  GPtrArray *wait_threads; /* Those that a guest's waits stand under. */
  GHashTable *wait_kinds;  /* A stack above its flags, to its kind from 1. */
  GPtrArray *stacks[KP_N_EVENT_KINDS];
};

static gboolean
thread_passes (const KpThread *thread, const KpFilter *filter)
{
  char tid[16];

  g_snprintf (tid, sizeof tid, "%u", thread->tid);
  return (filter->roles == 0 || (filter->roles >> thread->role & 1) != 0) &&
         (filter->thread_glob == NULL || fnmatch (filter->thread_glob, thread->name, 0) == 0 ||
          g_str_equal (filter->thread_glob, tid));
}

static void
select_threads (KpSelection *self, const KpFilter *filter)
{
  const GArray *threads = kp_profile_get_threads (self->profile);

  for (guint i = 0; i < threads->len; i++) {
    KpThread *thread = &g_array_index (threads, KpThread, i);

    if (thread_passes (thread, filter)) {
      g_ptr_array_add (self->threads, thread);
      g_hash_table_insert (self->threads_by_id, GUINT_TO_POINTER (thread->id), thread);
    }
  }
  for (KpWaitKind kind = 0; kind < KP_N_WAIT_KINDS; kind++)
    if (filter->roles == 0 && thread_passes (kp_wait_kind_get_thread (kind), filter) &&
        kp_profile_get_fact (self->profile, KP_FACT_GUEST_WAITS) != NULL)
      g_ptr_array_add (self->wait_threads, (gpointer) kp_wait_kind_get_thread (kind));
}

static const KpThread *
find_thread (const KpSelection *self, guint32 id)
{
  return g_hash_table_lookup (self->threads_by_id, GUINT_TO_POINTER (id));
}

guint
kp_stack_total_hash (gconstpointer key)
{
  const KpStackTotal *total = key;

  return kp_hash_u64 ((guint64) total->thread->id << 32 | total->stack);
}

static gboolean
stack_totals_equal (gconstpointer left, gconstpointer right)
{
  const KpStackTotal *a = left;
  const KpStackTotal *b = right;

  return a->thread == b->thread && a->stack == b->stack && a->is_idle == b->is_idle &&
         a->disk == b->disk && a->op == b->op && a->flags == b->flags;
}

static int
compare_stack_totals (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpStackTotal *const *) left)->weight_ns,
                             (*(KpStackTotal *const *) right)->weight_ns);
}

static void
detect_polling (gpointer data, gpointer functions)
{
  KpStackTotal *total = data;
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (functions, total->stack, path);

  total->is_idle = kp_activity_is_polling (total->thread->role, path, depth);
}

static KpWaitKind
explain_guest_wait (const KpSelection *self, const KpEvent *event)
{
  gpointer key = GSIZE_TO_POINTER ((gsize) event->stack << 8 | event->flags);
  guint known = GPOINTER_TO_UINT (g_hash_table_lookup (self->wait_kinds, key));

  if (known == 0) {
    known = 1 + kp_task_wait_explain_stack (kp_profile_get_stacks (self->profile), event->stack,
                                            event->flags)
                    .kind;
    g_hash_table_insert (self->wait_kinds, key, GUINT_TO_POINTER (known));
  }
  return known - 1;
}

static KpStackTotal
make_guest_key (const KpSelection *self, const KpEvent *event)
{
  const KpWaitKind kind = explain_guest_wait (self, event);
  const KpThread *thread = kp_wait_kind_get_thread (kind);

  return (KpStackTotal){ g_ptr_array_find (self->wait_threads, thread, NULL) ? thread : NULL,
                         event->stack, .is_idle = kind == KP_WAIT_WORK, .flags = event->flags,
                         kp_process_table_find (self->processes, event->stack) };
}

/* Whether a tick is idle follows from its stack, so that is no part of its key. */
static KpStackTotal
make_key (const KpSelection *self, const KpEvent *event)
{
  return (KpStackTotal){ find_thread (self, event->thread_id),
                         event->stack,
                         .is_idle = (event->flags & KP_EVENT_IDLE) && event->kind != KP_EVENT_CPU,
                         event->request.disk,
                         event->request.op,
                         event->flags,
                         kp_process_table_find (self->processes, event->stack) };
}

/* A tick in a layer that the other profile couldn't sample has nothing to be compared with. */
static gboolean
is_comparable (const KpSelection *self, const KpEvent *event)
{
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);

  return self->counterpart == NULL || event->kind != KP_EVENT_CPU ||
         event->stack == KP_STACK_EMPTY ||
         !kp_profile_excludes_layer (
             self->counterpart,
             kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, event->stack))
                 ->layer);
}

/* Fetches the profile's event at @index. Returns: FALSE unless it is of @kind and passes. */
static gboolean
select_event (const KpSelection *self, KpCutter *cutter, guint index, KpEventKind kind,
              KpEvent *event, KpStackTotal *key)
{
  const KpEvent *stored = &g_array_index (kp_profile_get_events (self->profile), KpEvent, index);

  if (stored->kind != kind || !is_comparable (self, stored) ||
      (kind == KP_EVENT_IO && !kp_selection_has_disk (self, stored->request.disk)))
    return FALSE;
  *event = *stored;
  *key = (kind == KP_EVENT_GUEST_WAIT ? make_guest_key : make_key) (self, event);
  return kp_cutter_cut_event (cutter, event) && key->thread != NULL &&
         (self->process == NULL || g_hash_table_contains (self->chosen_processes, key->process));
}

static GPtrArray *
sum_events (const KpSelection *self, KpEventKind kind)
{
  const guint n_events = kp_profile_get_events (self->profile)->len;
  g_auto (KpCutter) cutter = kp_cutter_new (self->profile, self->range);
  g_autoptr (GHashTable) known = g_hash_table_new (kp_stack_total_hash, stack_totals_equal);
  GPtrArray *totals = g_ptr_array_new_with_free_func (g_free);

  for (guint i = 0; i < n_events; i++) {
    KpStackTotal key, *total;
    KpEvent event;

    if (!select_event (self, &cutter, i, kind, &event, &key))
      continue;
    total = g_hash_table_lookup (known, &key);
    if (total == NULL) {
      total = g_memdup2 (&key, sizeof key);
      g_hash_table_add (known, total);
      g_ptr_array_add (totals, total);
    }
    total->count += event.count;
    total->weight_ns += event.weight_ns;
  }
  if (kind == KP_EVENT_CPU)
    g_ptr_array_foreach (totals, detect_polling, self->functions);
  g_ptr_array_sort (totals, compare_stack_totals);
  return totals;
}

void
kp_selection_for_each_event (const KpSelection *self, KpEventKind kind, KpEventFunc func,
                             gpointer data)
{
  const guint n_events = kp_profile_get_events (self->profile)->len;
  g_auto (KpCutter) cutter = kp_cutter_new (self->profile, self->range);
  g_autoptr (GHashTable) totals =
      g_hash_table_new_full (kp_stack_total_hash, stack_totals_equal, g_free, NULL);
  KpStackTotal key;
  KpEvent event;

  for (guint i = 0; i < self->stacks[kind]->len; i++) {
    KpStackTotal *total = g_ptr_array_index (self->stacks[kind], i);

    key = *total;
    key.is_idle &= kind != KP_EVENT_CPU;
    g_hash_table_insert (totals, g_memdup2 (&key, sizeof key), total);
  }
  for (guint i = 0; i < n_events; i++)
    if (select_event (self, &cutter, i, kind, &event, &key))
      func (data, &event, g_hash_table_lookup (totals, &key));
}

static gboolean
select_disk (KpSelection *self, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);

  for (;; self->disk_number++) {
    const char *name = kp_profile_get_disk_fact (self->profile, self->disk_number, "name");

    if (name == NULL && names->len == 0)
      return kp_fail (error, KP_ERROR_NOT_FOUND, "It has no disks; leave out --disk");
    if (name == NULL)
      return kp_fail (error, KP_ERROR_NOT_FOUND, "It has no disk '%s'; choose one of:%s",
                      self->disk, names->str);
    if (g_str_equal (name, self->disk))
      return TRUE;
    if (self->disk_number < MAX_LISTED_DISKS)
      g_string_append_printf (names, " %s", name);
  }
}

static gboolean
select_processes (KpSelection *self, GError **error)
{
  const GPtrArray *all = kp_process_table_get_all (self->processes);

  self->chosen_processes = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < all->len; i++)
    if (kp_process_matches (all->pdata[i], self->process))
      g_hash_table_add (self->chosen_processes, all->pdata[i]);
  if (all->len == 0)
    return kp_fail (error, KP_ERROR_NOT_FOUND, "It has no guest's processes; leave out --process");
  return g_hash_table_size (self->chosen_processes) > 0 ||
         kp_fail (error, KP_ERROR_NOT_FOUND,
                  "No process matches '%s'; a report without --process lists them", self->process);
}

KpSelection *
kp_selection_new (const KpProfile *profile, const KpFilter *filter, GError **error)
{
  g_autoptr (KpSelection) self = g_new0 (KpSelection, 1);
  const guint64 duration_ns = kp_profile_get_duration_ns (profile);

  self->profile = profile;
  self->range = kp_range_new (profile, filter->from_ns, filter->to_ns);
  self->thread_glob = g_strdup (filter->thread_glob);
  self->roles = filter->roles;
  self->disk = g_strdup (filter->disk);
  self->process = g_strdup (filter->process);
  self->processes = kp_process_table_new (kp_profile_get_stacks (profile));
  self->counterpart = filter->counterpart;
  self->threads = g_ptr_array_new ();
  self->threads_by_id = g_hash_table_new (NULL, NULL);
  self->wait_threads = g_ptr_array_new ();
  self->wait_kinds = g_hash_table_new (NULL, NULL);
  select_threads (self, filter);

  if (self->range.from_ns > 0 && self->range.from_ns >= duration_ns) {
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "The recording lasted %.1f s; give --time a range within it",
             (double) duration_ns / 1e9);
    return NULL;
  }
  if (self->threads->len + self->wait_threads->len == 0 &&
      (filter->roles != 0 || filter->thread_glob != NULL)) {
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "No thread matches the filter; a report without --thread and --role lists them");
    return NULL;
  }
  if ((self->disk != NULL && !select_disk (self, error)) ||
      (self->process != NULL && !select_processes (self, error)))
    return NULL;

  self->functions = kp_functions_new (
      kp_profile_get_stacks (profile),
      self->counterpart != NULL ? kp_profile_get_stacks (self->counterpart) : NULL);
  for (KpEventKind kind = 0; kind < KP_N_EVENT_KINDS; kind++)
    self->stacks[kind] = sum_events (self, kind);
  return g_steal_pointer (&self);
}

void
kp_selection_free (KpSelection *self)
{
  if (self == NULL)
    return;
  for (KpEventKind kind = 0; kind < KP_N_EVENT_KINDS; kind++)
    g_clear_pointer (&self->stacks[kind], g_ptr_array_unref);
  g_hash_table_unref (self->threads_by_id);
  g_hash_table_unref (self->wait_kinds);
  g_ptr_array_unref (self->wait_threads);
  g_ptr_array_unref (self->threads);
  kp_functions_free (self->functions);
  g_clear_pointer (&self->chosen_processes, g_hash_table_unref);
  kp_process_table_free (self->processes);
  g_free (self->process);
  g_free (self->disk);
  g_free (self->thread_glob);
  g_free (self);
}

KpSelection *
kp_selection_new_widened (const KpSelection *self)
{
  return kp_selection_new (
      self->profile, &(KpFilter){ .from_ns = self->range.from_ns, .to_ns = self->range.to_ns },
      NULL);
}

KpSelection *
kp_selection_new_slice (const KpSelection *self, KpSpan slice)
{
  const KpFilter filter = { self->thread_glob, self->roles, slice.from_ns, slice.to_ns,
                            self->counterpart, self->disk,  self->process };

  return kp_selection_new (self->profile, &filter, NULL);
}

KpSelection *
kp_selection_new_matched (const KpSelection *self, const KpProfile *counterpart)
{
  const KpFilter filter = { self->thread_glob, self->roles, self->range.from_ns, self->range.to_ns,
                            counterpart,       self->disk,  self->process };

  return kp_selection_new (self->profile, &filter, NULL);
}

gboolean
kp_selection_has_all_threads (const KpSelection *self)
{
  return self->thread_glob == NULL && self->roles == 0 && self->process == NULL;
}

gboolean
kp_selection_has_whole_vm (const KpSelection *self)
{
  return kp_selection_has_all_threads (self) && self->disk == NULL;
}

gboolean
kp_selection_has_disk (const KpSelection *self, guint number)
{
  return self->disk == NULL || number == self->disk_number;
}

const char *
kp_selection_get_process (const KpSelection *self)
{
  return self->process;
}

const KpProfile *
kp_selection_get_profile (const KpSelection *self)
{
  return self->profile;
}

const KpFunctions *
kp_selection_get_functions (const KpSelection *self)
{
  return self->functions;
}

KpSpan
kp_selection_get_range (const KpSelection *self)
{
  return kp_span_clip (self->range, (KpSpan){ 0, kp_profile_get_duration_ns (self->profile) });
}

gboolean
kp_selection_has_all_time (const KpSelection *self)
{
  return self->range.from_ns == 0 && self->range.to_ns == G_MAXUINT64;
}

gboolean
kp_selection_cuts_chunk (const KpSelection *self)
{
  return kp_profile_find_chunk (self->profile, self->range.from_ns).from_ns < self->range.from_ns ||
         kp_profile_find_chunk (self->profile, self->range.to_ns).from_ns < self->range.to_ns;
}

guint64
kp_selection_get_duration_ns (const KpSelection *self)
{
  return kp_span_length (kp_selection_get_range (self));
}

guint64
kp_selection_get_measured_ns (const KpSelection *self)
{
  return kp_selection_get_duration_ns (self) -
         kp_profile_count_skipped_ns (self->profile, self->range);
}

const GPtrArray *
kp_selection_get_threads (const KpSelection *self)
{
  return self->threads;
}

const GPtrArray *
kp_selection_get_wait_threads (const KpSelection *self)
{
  return self->wait_threads;
}

const GPtrArray *
kp_selection_get_stacks (const KpSelection *self, KpEventKind kind)
{
  return self->stacks[kind];
}

guint64
kp_selection_count_events (const KpSelection *self, KpEventKind kind)
{
  guint64 count = 0;

  for (guint i = 0; i < self->stacks[kind]->len; i++)
    count += ((const KpStackTotal *) g_ptr_array_index (self->stacks[kind], i))->count;
  return count;
}

static gboolean
has_name (const KpTally *tally, const char *name)
{
  return g_str_has_prefix (tally->key.name, name) &&
         (tally->key.name[strlen (name)] == '\0' || g_str_has_suffix (name, "."));
}

void
kp_selection_for_each_tally (const KpSelection *self, const char *name, KpTallyFunc func,
                             gpointer data)
{
  const GArray *tallies = kp_profile_get_tallies (self->profile);
  g_auto (KpCutter) cutter = kp_cutter_new (self->profile, self->range);

  for (guint i = 0; i < tallies->len; i++) {
    KpTally tally = g_array_index (tallies, KpTally, i);
    const KpThread *thread;

    if (!has_name (&tally, name) || !kp_cutter_cut_tally (&cutter, &tally))
      continue;
    thread = find_thread (self, tally.key.thread_id);
    if (tally.key.thread_id == 0 || (thread != NULL && self->process == NULL))
      func (data, &tally, thread);
  }
}

typedef struct {
  GHashTable *known;
  GPtrArray *totals;
} TallySums;

static void
add_to_total (gpointer data, const KpTally *tally, const KpThread *thread)
{
  const TallySums *sums = data;
  KpTallyTotal *total = g_hash_table_lookup (sums->known, &tally->key);

  if (total == NULL) {
    total = g_new (KpTallyTotal, 1);
    *total = (KpTallyTotal){ tally->key, thread };
    g_hash_table_add (sums->known, total);
    g_ptr_array_add (sums->totals, total);
  }
  kp_tally_add_to (tally, &total->total);
}

GPtrArray *
kp_selection_sum_tallies (const KpSelection *self, const char *name)
{
  g_autoptr (GHashTable) known = g_hash_table_new (kp_tally_key_hash, kp_tally_keys_equal);
  TallySums sums = { known, g_ptr_array_new_with_free_func (g_free) };

  kp_selection_for_each_tally (self, name, add_to_total, &sums);
  return sums.totals;
}
