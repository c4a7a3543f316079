/* Waits. BPF times every sleep and every wait for a CPU by its site, and takes a site's stack now
 * and then. */
#include "host/collect/schedule.h"

/* A site that goes unused for this long makes room for others. */
#define UNUSED_SITE_NS (5 * KP_NS_PER_S)

/* By then a sleeper's stack would have come through the ring, if BPF had taken it. */
#define OVERDUE_NS (300 * KP_NS_PER_MS)

#define MAX_SLEEPERS_AT_ONCE 256

typedef struct {
  GError *failure; /* Of the stacks' stream. */
} Waits;

/* Sets of sites' ids, for those that have had a stack. */
typedef struct {
  GHashTable *before; /* As of the last mark, so that sites which have gone drop out. */
  GHashTable *now;
} Stacked;

/* For a thread that slept before BPF could see it, or whose stack was lost or over the rate. */
typedef struct {
  KpSleeper sleeper;
  const KpArch *arch;
  KpWaitKey key;
  KpWaitSite site;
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
                      .throttled_ns = site->throttled.total_ns };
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
  g_hash_table_add (((Stacked *) vm->states[KP_SUBJECT_WAITS])->now, GSIZE_TO_POINTER (row.site));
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
  return g_memdup2 (&(Stacked){ g_hash_table_new (NULL, NULL), g_hash_table_new (NULL, NULL) },
                    sizeof (Stacked));
}

static void
remove_vm (gpointer data)
{
  Stacked *stacked = data;

  g_hash_table_unref (stacked->before);
  g_hash_table_unref (stacked->now);
  g_free (stacked);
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
  const struct bpf_map *sites = kp_collector_get_schedule (vm->collector)->maps.kp_wait_sites;
  const Stacked *stacked = vm->states[KP_SUBJECT_WAITS];
  const Visit *visit = data;
  KpWaitRow row = make_row (&visit->key, &visit->site);
  KpWaitSite after;

  row.holder_tid = visit->sleeper.holder_tid;
  if (visit->sleeper.stack != NULL &&
      bpf_map_lookup_elem (bpf_map__fd (sites), &visit->key, &after) == 0 &&
      after.open_since_ns == visit->site.open_since_ns)
    kp_collection_add_sleeper (
        vm, &(KpInput){ .subject = KP_SUBJECT_WAITS, .time_ns = after.open_since_ns, KP_ROW (row) },
        &visit->sleeper);
  else
    g_hash_table_remove (stacked->before, GSIZE_TO_POINTER (row.site));
}

static void
visit_free (gpointer visit)
{
  kp_sleeper_clear (&((Visit *) visit)->sleeper);
  g_free (visit);
}

static gboolean
take_site (KpCollection *vm, const void *key, const void *value)
{
  static const KpErrand visiting = { visit_sleeper, take_visit, visit_free };
  const Stacked *stacked = vm->states[KP_SUBJECT_WAITS];
  const guint64 now_ns = vm->collector->now_ns;
  const KpWaitSite *site = value;
  const guint32 tid = ((const KpWaitKey *) key)->tid;
  KpWaitRow row = make_row (key, site);
  const guint64 open_ns = row.is_open ? now_ns - MIN (now_ns, site->open_since_ns) : 0;
  gpointer id = GSIZE_TO_POINTER (site->id);

  row.total_ns += open_ns;
  if (site->runnable_since_ns != 0)
    *(site->is_throttled ? &row.throttled_ns : &row.queued_ns) +=
        now_ns - MIN (now_ns, site->runnable_since_ns);
  kp_collection_feed (vm,
                      &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_WAITS, .tid = tid, KP_ROW (row) });

  if (g_hash_table_contains (stacked->before, id)) {
    g_hash_table_add (stacked->now, id);
  } else if (row.is_open && (vm->phase == KP_COLLECTION_STARTING || open_ns > OVERDUE_NS) &&
             kp_errands_count (vm->errands) < MAX_SLEEPERS_AT_ONCE &&
             g_hash_table_add (stacked->now, id)) {
    const Visit visit = { { tid }, vm->collector->arch, *(const KpWaitKey *) key, *site };

    kp_errands_add (vm->errands, &visiting, g_memdup2 (&visit, sizeof visit));
  }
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
  Stacked *stacked = vm->states[KP_SUBJECT_WAITS];

  g_hash_table_remove_all (stacked->before);
  *stacked = (Stacked){ stacked->now, stacked->before };
  kp_collection_add_refused (vm, "waits", KP_ROOM_WAIT_SITES);
}

const KpCollectSubject kp_collect_waits = { open_subject, close_subject,          add,
                                            remove_vm,    .read_maps = read_maps, read_vm };
