#include "host/sampler/waits.h"

#include <bpf/bpf.h>

#include "host/sampler/bpf/schedule-abi.h"
#include "src/base/compare.h"
#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/unwind/stack-end.h"

/* A site that goes unused for this long makes room for others. */
#define UNUSED_SITE_NS (5 * KP_NS_PER_S)

/* By then a sleeper's stack would have come through the ring, if BPF had taken it. */
#define OVERDUE_NS (300 * KP_NS_PER_MS)

/* A site's totals at one moment, which may come with a new stack. */
typedef struct {
  KpWaits *waits;
  guint64 time_ns;
  guint64 total_ns;
  guint64 count;
  guint cpu;
  gboolean awaits_stack;
  GArray *frames;
} Reading;

typedef struct {
  guint64 id;
  KpWaitKey key;
  KpThread *thread;
  GQueue readings; /* Oldest first. */
  Reading written; /* The last one, with the stack that is in force. */
  gboolean has_any_stack;
  gboolean is_in_map;
  guint64 seen_total_ns;
  guint64 used_ns;
} Site;

struct _KpWaits {
  KpSession *session;
  const struct bpf_map *map;
  GHashTable *sites;
  GStringChunk *strings; /* Guest frames only lend theirs. */
  gboolean has_baseline;
  guint64 now_ns;
};

static void
reading_free (gpointer data)
{
  Reading *reading = data;

  g_clear_pointer (&reading->frames, g_array_unref);
  g_free (reading);
}

static void
site_free (gpointer data)
{
  Site *site = data;

  g_queue_clear_full (&site->readings, reading_free);
  g_clear_pointer (&site->written.frames, g_array_unref);
  kp_thread_unref (site->thread);
  g_free (site);
}

static gboolean
sites_equal (gconstpointer left, gconstpointer right)
{
  const Site *a = left;
  const Site *b = right;

  return a->id == b->id && a->key.tid == b->key.tid;
}

static Site *
get_site (KpWaits *self, const KpWaitKey *key, guint64 id, KpThread *thread)
{
  const Site wanted = { .id = id, .key = *key, .written.time_ns = id, .is_in_map = TRUE };
  Site *site = g_hash_table_lookup (self->sites, &wanted);

  if (site == NULL) {
    site = g_memdup2 (&wanted, sizeof wanted);
    site->thread = kp_thread_ref (thread);
    g_hash_table_add (self->sites, site);
  }
  return site;
}

static int
compare_readings (gconstpointer left, gconstpointer right, gpointer data)
{
  return kp_compare_falling (((const Reading *) right)->time_ns, ((const Reading *) left)->time_ns);
}

static Reading *
add_reading (Site *site, const Reading *reading)
{
  Reading *copy = g_memdup2 (reading, sizeof *reading);

  g_queue_insert_sorted (&site->readings, copy, compare_readings, NULL);
  return copy;
}

static void
keep_stack (gpointer data, const KpFrame *frames, guint n_frames)
{
  Reading *reading = data;

  /* Below the scheduler are only the frames that took the stack. */
  for (guint i = n_frames; i-- > 0 && frames[i].layer == KP_LAYER_HOST_KERNEL;) {
    if (g_strcmp0 (frames[i].name, "__schedule") == 0) {
      n_frames = i + 1;
      break;
    }
  }

  reading->frames = kp_frames_copy (frames, n_frames, reading->waits->strings);
  reading->awaits_stack = FALSE;
}

static void
take_capture (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  KpWaits *self = data;
  KpThread *thread = kp_session_get_sampled_thread (self->session, record);
  KpCursor raw = record->sample.raw;
  KpWaitCapture capture;
  Reading *reading;
  Site *site;

  if (thread == NULL || !kp_cursor_read_copy (&raw, &capture, sizeof capture, NULL))
    return;
  site = get_site (self, &capture.key, capture.site.id, thread);
  site->has_any_stack = TRUE;
  reading = add_reading (site, &(Reading){ self, capture.site.open_since_ns, capture.site.total_ns,
                                           capture.site.count, record->cpu, .awaits_stack = TRUE });
  kp_session_unwind (self->session, thread, record, snapshot, keep_stack, reading);
}

KpWaits *
kp_waits_new (KpSession *session, const struct bpf_map *sites, const struct bpf_map *outputs)
{
  KpWaits *self = g_new (KpWaits, 1);
  g_autoptr (GError) error = NULL;

  *self = (KpWaits){ session, sites,
                     g_hash_table_new_full (kp_hash_u64_key, sites_equal, site_free, NULL),
                     g_string_chunk_new (4096) };
  if (!kp_sampler_add_output (session->sampler, "wait-stacks", outputs, TRUE, take_capture, self,
                              &error))
    kp_writer_set_gap (session->writer,
                       &(KpGap){ "wait-stacks", "Only long waits have stacks", error->message });
  return self;
}

void
kp_waits_free (KpWaits *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->sites);
  g_string_chunk_free (self->strings);
  g_free (self);
}

/* For a thread that slept before BPF could see it, or whose stack was lost or over the rate. */
static void
unwind_sleeper (KpWaits *self, Site *site, const KpWaitSite *counts, Reading *reading)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  KpProcSyscall call;
  KpWaitSite after;

  if (!kp_host_stacks_unwind_sleeper (self->session->host, site->thread, &call, frames) ||
      bpf_map_lookup_elem (bpf_map__fd (self->map), &site->key, &after) != 0 ||
      after.open_since_ns != counts->open_since_ns)
    return;
  keep_stack (reading, (const KpFrame *) frames->data, frames->len);
  site->has_any_stack = TRUE;
}

static void
read_site (gpointer data, const void *key, const void *value)
{
  KpWaits *self = data;
  const KpWaitSite *counts = value;
  const gboolean is_open = counts->open_since_ns != 0;
  const guint64 open_ns = is_open ? self->now_ns - MIN (self->now_ns, counts->open_since_ns) : 0;
  KpThread *thread =
      kp_threads_find (self->session->threads, (pid_t) ((const KpWaitKey *) key)->tid);
  Reading *reading;
  Site *site;

  if (thread == NULL) {
    if (counts->id + UNUSED_SITE_NS < self->now_ns)
      kp_bpf_map_delete (self->map, key);
    return;
  }
  site = get_site (self, key, counts->id, thread);
  site->is_in_map = TRUE;
  if (kp_take_gain (counts->total_ns + open_ns, &site->seen_total_ns) > 0 || is_open)
    site->used_ns = self->now_ns;
  else if (site->used_ns + UNUSED_SITE_NS < self->now_ns)
    kp_bpf_map_delete (self->map, key);

  reading =
      add_reading (site, &(Reading){ self, self->now_ns, site->seen_total_ns, counts->count });
  if (!self->has_baseline)
    site->written = (Reading){ self, self->now_ns, site->seen_total_ns, counts->count - is_open };
  if (!site->has_any_stack && is_open && (!self->has_baseline || open_ns > OVERDUE_NS))
    unwind_sleeper (self, site, counts, reading);
}

static void
write_up_to (KpWaits *self, Site *site, const Reading *reading)
{
  const KpFrame no_stack =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_NOT_UNWOUND));
  const GArray *frames = site->written.frames;
  KpWriter *writer = self->session->writer;
  KpEvent event = {
    .kind = KP_EVENT_WAIT,
    .flags = site->key.is_idle ? KP_EVENT_IDLE : 0,
    .cpu = site->written.cpu,
    .time_ns = kp_session_elapsed_ns (self->session, site->written.time_ns),
    .span_ns = kp_take_gain (reading->time_ns, &site->written.time_ns),
    .weight_ns = kp_take_gain (reading->total_ns, &site->written.total_ns),
  };

  if (event.weight_ns == 0)
    return;
  event.count = kp_take_gain (reading->count, &site->written.count);
  event.stack = frames != NULL
                    ? kp_writer_add_stack (writer, (const KpFrame *) frames->data, frames->len)
                    : kp_writer_add_stack (writer, &no_stack, 1);
  kp_writer_add_event (writer, site->thread, &event);
}

/* Returns: whether nothing more can come of @site. */
static gboolean
write_site (KpWaits *self, Site *site, guint64 horizon_ns)
{
  const gboolean is_over = !site->is_in_map || horizon_ns == G_MAXUINT64;
  Reading *reading;

  while ((reading = g_queue_peek_head (&site->readings)) != NULL &&
         reading->time_ns <= horizon_ns && !reading->awaits_stack) {
    const gboolean is_last = is_over && site->readings.length == 1;

    /* Time from before a site's first stack waits for that stack. */
    if (site->written.frames == NULL && reading->frames != NULL)
      site->written.frames = g_array_ref (reading->frames);
    if (site->written.frames != NULL || is_last)
      write_up_to (self, site, reading);
    if (reading->frames != NULL) {
      g_array_unref (site->written.frames);
      site->written.frames = g_steal_pointer (&reading->frames);
      site->written.cpu = reading->cpu;
    }
    /* The last reading stays, in case no stack ever comes. */
    if (site->written.frames == NULL && site->readings.length == 1 && !is_over)
      break;
    reading_free (g_queue_pop_head (&site->readings));
  }
  return is_over && g_queue_is_empty (&site->readings);
}

static void
write_sites (KpWaits *self, guint64 horizon_ns)
{
  GHashTableIter sites;
  Site *site;

  g_hash_table_iter_init (&sites, self->sites);
  while (g_hash_table_iter_next (&sites, (gpointer *) &site, NULL)) {
    if (write_site (self, site, horizon_ns))
      g_hash_table_iter_remove (&sites);
    else
      site->is_in_map = FALSE; /* Until the next tick finds it there. */
  }
}

void
kp_waits_tick (KpWaits *self, guint64 now_ns)
{
  self->now_ns = now_ns;
  kp_bpf_map_foreach (self->map, read_site, self);
  write_sites (self, self->session->delivered_ns);
  self->has_baseline = TRUE;
}

void
kp_waits_finish (KpWaits *self)
{
  write_sites (self, G_MAXUINT64);
}
