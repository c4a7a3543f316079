/* Waits. BPF times every sleep and every wait for a CPU by its site, and takes a site's stack now
 * and then. */
#include "host/collect/schedule.h"
#include "src/base/compare.h"

/* A site that goes unused for this long makes room for others. */
#define UNUSED_SITE_NS (5 * KP_NS_PER_S)

#define MAX_SLEEPERS_AT_ONCE 256

typedef struct {
  GError *failure; /* Of the stacks' stream. */
} Waits;

typedef struct {
  GHashTable *before; /* The ids of the sites and stalls that had had a stack at the last mark, */
  GHashTable *now;    /* and since. Those which have gone thus drop out. */
  GHashTable *last_clocks; /* Each thread's, by TID; likewise. */
  GHashTable *clocks;
} Sites;

/* For a thread that slept before BPF could see it, or whose stack was lost or over the rate. */
typedef struct {
  KpSleeper sleeper;
  const KpArch *arch;
  KpWaitKey key;
  KpWaitSite site;
  gpointer id; /* Of the site, or of the stall. */
} Visit;

static KpWaitRow
make_row (const KpWaitKey *key, const KpWaitSite *site)
{
  return (KpWaitRow){ site->id,
                      key->is_idle,
                      site->count,
                      site->total_ns,
                      site->open_since_ns != 0,
                      .holder_tid = key->holder_tid,
                      .n_queued = site->queued.count,
                      .queued_ns = site->queued.total_ns,
                      .n_throttled = site->throttled.count,
                      .throttled_ns = site->throttled.total_ns,
                      .picked_ns = site->picked_ns };
}

static gboolean
is_scheduler (KpCollector *collector, const char *function)
{
  return g_str_equal (function, "__schedule");
}

static void
take_capture (gpointer collector, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  KpCollection *vm = kp_collector_find_sampled (collector, record);
  KpCursor raw = record->sample.raw;
  KpWaitCapture capture;
  KpWaitRow row;
  guint64 time_ns;

  if (vm == NULL || !kp_cursor_read_copy (&raw, &capture, sizeof capture, NULL))
    return;
  row = make_row (&capture.key, &capture.site);
  row.cpu = record->cpu;
  time_ns = row.is_open ? capture.site.open_since_ns : capture.site.runnable_since_ns;
  vm->work.n_events[KP_SHED_WAIT_STACKS] += vm->strides[KP_SHED_WAIT_STACKS];
  g_hash_table_add (((Sites *) vm->states[KP_SUBJECT_WAITS])->now, GSIZE_TO_POINTER (row.site));
  kp_collection_add_sample (
      vm, (KpInput){ .subject = KP_SUBJECT_WAITS, .time_ns = time_ns, KP_ROW (row) }, record,
      snapshot, is_scheduler);
}

static gpointer
open_subject (KpCollector *collector)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (collector);
  Waits *self = bpf != NULL ? g_new0 (Waits, 1) : NULL;

  if (self != NULL)
    kp_events_add_output (collector->events, "wait-stacks", bpf->maps.kp_wait_outputs,
                          KP_WHOLE_STACK, take_capture, collector, &self->failure);
  return self;
}

static void
close_subject (gpointer self)
{
  g_clear_error (&((Waits *) self)->failure);
  g_free (self);
}

static gpointer
add (KpCollection *vm)
{
  const Waits *self = vm->collector->states[KP_SUBJECT_WAITS];

  if (self == NULL)
    return NULL;
  if (self->failure != NULL)
    kp_feed_gap (vm->feed,
                 &(KpGap){ "wait-stacks", "Only long waits have stacks", self->failure->message });
  return g_memdup2 (&(Sites){ g_hash_table_new (NULL, NULL), g_hash_table_new (NULL, NULL),
                              g_hash_table_new_full (NULL, NULL, NULL, g_free),
                              g_hash_table_new_full (NULL, NULL, NULL, g_free) },
                    sizeof (Sites));
}

static void
remove_vm (gpointer data)
{
  Sites *known = data;

  g_hash_table_unref (known->before);
  g_hash_table_unref (known->now);
  g_hash_table_unref (known->last_clocks);
  g_hash_table_unref (known->clocks);
  g_free (known);
}

static void
ask (KpCollection *vm)
{
  if (vm->phase == KP_COLLECTION_STARTING)
    kp_vm_table_get (vm->collector->table, vm->slot)->start_ns = kp_now_ns ();
}

static gboolean
is_asleep (const KpThreadClock *clock)
{
  return clock->state == KP_STATE_IDLE || clock->state == KP_STATE_BLOCKED;
}

static gboolean
is_in_long_skipped_wait (const KpThreadClock *clock, guint64 now_ns)
{
  return clock->is_wait_skipped && clock->since_ns + KP_LONG_WAIT_NS <= now_ns &&
         (is_asleep (clock) || clock->state == KP_STATE_RUN_QUEUE ||
          clock->state == KP_STATE_THROTTLED);
}

/* A stall may begin with a wait that BPF has skipped, which must then get a site. */
void
kp_waits_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock)
{
  const struct bpf_map *sites = kp_collector_get_schedule (vm->collector)->maps.kp_wait_sites;
  const Sites *known = vm->states[KP_SUBJECT_WAITS];
  const KpThreadClock *last = g_hash_table_lookup (known->last_clocks, GUINT_TO_POINTER (tid));

  vm->work.n_events[KP_SHED_WAITS] += kp_excess (clock->n_waits, last != NULL ? last->n_waits : 0);
  g_hash_table_insert (known->clocks, GUINT_TO_POINTER (tid), g_memdup2 (clock, sizeof *clock));
  if (is_in_long_skipped_wait (clock, vm->collector->now_ns))
    bpf_map_update_elem (bpf_map__fd (sites), &clock->wait,
                         &(KpWaitSite){ vm->slot, clock->since_ns }, BPF_NOEXIST);
}

/* Makes a copy of a site show the skipped wait that is going on there, as BPF would have.
 * @clock: (nullable): read before the site. */
static void
add_skipped_wait (KpWaitSite *site, const KpWaitKey *key, const KpThreadClock *clock,
                  guint64 now_ns)
{
  if (clock == NULL || !is_in_long_skipped_wait (clock, now_ns) ||
      site->closed_ns > clock->since_ns || memcmp (key, &clock->wait, sizeof *key) != 0)
    return;
  *(is_asleep (clock) ? &site->open_since_ns : &site->runnable_since_ns) = clock->since_ns;
  site->count += is_asleep (clock);
  site->is_throttled = clock->state == KP_STATE_THROTTLED;
}

/* Whether the thread still sleeps as it did when @visit was planned. */
static gboolean
has_slept_on (const KpCollection *vm, const Visit *visit)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (vm->collector);
  KpThreadClock clock;

  return bpf_map_lookup_elem (bpf_map__fd (bpf->maps.kp_clocks), &visit->key.tid, &clock) == 0 &&
         is_asleep (&clock) && clock.since_ns == visit->site.open_since_ns;
}

static void
visit_sleeper (gpointer data)
{
  Visit *visit = data;

  kp_sleeper_read (&visit->sleeper, visit->arch);
}

static void
take_visit (gpointer data, gpointer owner)
{
  KpCollection *vm = owner;
  const Sites *known = vm->states[KP_SUBJECT_WAITS];
  const Visit *visit = data;
  KpWaitRow row = make_row (&visit->key, &visit->site);

  row.holder_tid = visit->sleeper.holder_tid;
  if (visit->sleeper.stack != NULL && has_slept_on (vm, visit))
    kp_collection_add_sleeper (vm,
                               &(KpInput){ .subject = KP_SUBJECT_WAITS,
                                           .time_ns = visit->site.open_since_ns,
                                           KP_ROW (row) },
                               &visit->sleeper);
  else
    g_hash_table_remove (known->before, visit->id);
}

static void
visit_free (gpointer visit)
{
  kp_sleeper_clear (&((Visit *) visit)->sleeper);
  g_free (visit);
}

/* Another caller may have left the site's stack. A vCPU keeps that one, for its guest's part. */
static gboolean
is_stall_without_stack (const KpCollection *vm, const KpWaitKey *key, const KpWaitSite *site)
{
  const KpThread *thread = kp_threads_find (vm->threads, (pid_t) key->tid);

  return !key->is_idle && site->captured_ns != 0 && site->captured_ns != site->open_since_ns &&
         !(vm->uses_kvm && thread != NULL && thread->role == KP_ROLE_VCPU);
}

/* Returns: whether it has been planned. */
static gboolean
plan_visit (KpCollection *vm, const KpWaitKey *key, const KpWaitSite *site, gpointer id)
{
  static const KpErrand visiting = { visit_sleeper, take_visit, visit_free };
  const Sites *known = vm->states[KP_SUBJECT_WAITS];
  const Visit visit = { { key->tid }, vm->collector->arch, *key, *site, id };

  if (kp_errands_count (vm->errands) >= MAX_SLEEPERS_AT_ONCE || !g_hash_table_add (known->now, id))
    return FALSE;
  kp_errands_add (vm->errands, &visiting, g_memdup2 (&visit, sizeof visit));
  return TRUE;
}

/* Returns: whether @id had had a stack at the last mark, which then holds at the next. */
static gboolean
carry_over (const Sites *known, gpointer id)
{
  if (!g_hash_table_contains (known->before, id))
    return FALSE;
  g_hash_table_add (known->now, id);
  return TRUE;
}

static gboolean
take_site (KpCollection *vm, const void *key, const void *value)
{
  const Sites *known = vm->states[KP_SUBJECT_WAITS];
  const guint64 now_ns = vm->collector->now_ns;
  const guint32 tid = ((const KpWaitKey *) key)->tid;
  const KpThreadClock *clock = g_hash_table_lookup (known->clocks, GUINT_TO_POINTER (tid));
  KpWaitSite copy = *(const KpWaitSite *) value, *site = &copy;
  gpointer id = GSIZE_TO_POINTER (site->id), stall_id;
  guint64 open_ns;
  KpWaitRow row;

  add_skipped_wait (site, key, clock, now_ns);
  row = make_row (key, site);
  row.is_thinned = clock != NULL && clock->thinned_ns > vm->last_mark_ns;
  open_ns = row.is_open ? kp_excess (now_ns, site->open_since_ns) : 0;
  row.total_ns += open_ns;
  if (open_ns > KP_OVERDUE_STACK_NS || site->open_since_ns == site->captured_ns)
    row.picked_ns = 0;
  if (site->runnable_since_ns != 0)
    *(site->is_throttled ? &row.throttled_ns : &row.queued_ns) +=
        kp_excess (now_ns, site->runnable_since_ns);

  stall_id = GSIZE_TO_POINTER (site->open_since_ns);
  if (!carry_over (known, id) && row.is_open &&
      (vm->phase == KP_COLLECTION_STARTING || open_ns > KP_OVERDUE_STACK_NS) &&
      plan_visit (vm, key, site, id))
    g_hash_table_add (known->now, stall_id);
  else if (open_ns > KP_OVERDUE_STACK_NS && is_stall_without_stack (vm, key, site) &&
           !carry_over (known, stall_id) && plan_visit (vm, key, site, stall_id))
    row.stall_since_ns = site->open_since_ns;

  kp_collection_feed (vm,
                      &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = tid, KP_ROW (row) });
  return row.is_open || site->runnable_since_ns != 0 ||
         MAX (site->closed_ns, site->id) + UNUSED_SITE_NS > now_ns;
}

static void
read_maps (KpCollector *collector)
{
  kp_collector_read_map (collector, kp_collector_get_schedule (collector)->maps.kp_wait_sites,
                         KP_ROOM_WAIT_SITES, take_site);
}

static void
read_vm (KpCollection *vm)
{
  Sites *known = vm->states[KP_SUBJECT_WAITS];

  g_hash_table_remove_all (known->before);
  g_hash_table_remove_all (known->last_clocks);
  *known = (Sites){ known->now, known->before, known->clocks, known->last_clocks };
  kp_collection_add_refused (vm, "waits", KP_ROOM_WAIT_SITES);
}

const KpCollectSubject kp_collect_waits = { open_subject, close_subject, add,    remove_vm,
                                            ask,          read_maps,     read_vm };
