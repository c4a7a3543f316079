#include "host/sampler/exits.h"

#include <math.h>

#include "host/sampler/bpf/schedule-abi.h"
#include "src/base/compare.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/tallies.h"

/* Each costs a question to the guest reader. The others keep their gain for a later chunk. */
#define MAX_SITES_PER_TICK 256

#define MOST_STANDARD_ERRORS 4

G_STATIC_ASSERT (sizeof (KpExitTotal) == sizeof (KpHistogram));

static const char *const site_tallies[KP_N_ACCESSES] = {
  [KP_ACCESS_NONE] = KP_TALLY_EXIT_SITE,
  [KP_ACCESS_MSR] = KP_TALLY_EXIT_MSR,
  [KP_ACCESS_PORT] = KP_TALLY_EXIT_PORT,
  [KP_ACCESS_MMIO] = KP_TALLY_EXIT_MMIO,
};

struct _KpExits {
  KpSession *session;
  KpExitHooks *hooks;
  const struct bpf_map *totals;
  const struct bpf_map *sites;
  GHashTable *reported; /* A key of either map, as GBytes, to as much of its value as was told. */
  KpIsa isa;
  gboolean has_baseline;
  guint64 now_ns;
  guint64 n_unshared; /* Exits that KVM counted while none was sampled. */

  /* Of this tick. */
  GArray *total_gains;
  GArray *gains; /* Of SiteGain. */
};

typedef struct {
  KpExitKey key;
  KpHistogram gain;
} TotalGain;

typedef struct {
  KpExits *exits;
  KpExitSiteKey key;
  KpExitSite gain;
} SiteGain;

KpExits *
kp_exits_new (KpSession *session, KpExitHooks *hooks, const struct bpf_map *totals,
              const struct bpf_map *sites)
{
  KpExits *self = g_new (KpExits, 1);

  *self = (KpExits){ session, hooks, totals, sites,
                     g_hash_table_new_full (g_bytes_hash, g_bytes_equal,
                                            (GDestroyNotify) g_bytes_unref, g_free) };
  self->gains = g_array_new (FALSE, FALSE, sizeof (SiteGain));
  self->total_gains = g_array_new (FALSE, FALSE, sizeof (TotalGain));
  return self;
}

void
kp_exits_free (KpExits *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->reported);
  g_array_unref (self->total_gains);
  g_array_unref (self->gains);
  g_free (self);
}

static gpointer
get_reported (KpExits *self, const struct bpf_map *map, const void *key)
{
  g_autoptr (GBytes) bytes = g_bytes_new (key, bpf_map__key_size (map));
  gpointer reported = g_hash_table_lookup (self->reported, bytes);

  if (reported == NULL) {
    reported = g_malloc0 (bpf_map__value_size (map));
    g_hash_table_insert (self->reported, g_steal_pointer (&bytes), reported);
  }
  return reported;
}

static void
take_total (gpointer data, const void *key, const void *value)
{
  KpExits *self = data;
  const KpExitKey *exit = key;
  KpThread *thread = kp_threads_find (self->session->threads, (pid_t) exit->tid);
  TotalGain total = { *exit };

  if (thread == NULL)
    return;
  kp_thread_set_role (thread, KP_ROLE_VCPU);
  total.gain = kp_histogram_take_gain (value, get_reported (self, self->totals, key));
  if (self->has_baseline && (total.gain.count > 0 || total.gain.sum > 0))
    g_array_append_val (self->total_gains, total);
}

static void
take_site (gpointer data, const void *key, const void *value)
{
  KpExits *self = data;
  const KpExitSite *site = value;
  KpExitSite *reported = get_reported (self, self->sites, key);
  const SiteGain gain = { self,
                          *(const KpExitSiteKey *) key,
                          { site->count - reported->count, site->total_ns - reported->total_ns } };

  if (!self->has_baseline) {
    *reported = *site;
  } else if (gain.gain.count > 0) {
    g_array_append_val (self->gains, gain);
  } else if (g_hash_table_size (self->reported) > KP_MAX_EXIT_SITES / 2) {
    /* Deleting can race with one exit, so it waits until room is short. */
    g_autoptr (GBytes) bytes = g_bytes_new (key, sizeof gain.key);

    kp_bpf_map_delete (self->sites, key);
    g_hash_table_remove (self->reported, bytes);
  }
}

static void
write_site (gpointer data, const KpFrame *frames, guint n_frames)
{
  g_autofree SiteGain *site = data;
  KpWriter *writer = site->exits->session->writer;
  g_autofree char *reason = kp_exit_reason_name (site->exits->isa, site->key.code);
  KpTallyKey key = { site_tallies[site->key.access], reason, site->key.address };

  if (n_frames > 0 && frames[n_frames - 1].kind == KP_FRAME_CODE)
    key.stack = kp_writer_add_stack (writer, &frames[n_frames - 1], 1);
  kp_writer_add_tally (writer, NULL, &key, &(KpHistogram){ site->gain.count, site->gain.total_ns });
}

static int
compare_gains (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const SiteGain *) left)->gain.count,
                             ((const SiteGain *) right)->gain.count);
}

static guint64
scale (guint64 value, double factor)
{
  return kp_figure_round ((double) value * factor);
}

static void
write_gains (KpExits *self, double factor)
{
  for (guint i = 0; i < self->total_gains->len; i++) {
    TotalGain total = g_array_index (self->total_gains, TotalGain, i);
    const KpThread *thread = kp_threads_find (self->session->threads, (pid_t) total.key.tid);
    g_autofree char *reason = kp_exit_reason_name (self->isa, total.key.code);

    total.gain.count = scale (total.gain.count, factor);
    total.gain.sum = scale (total.gain.sum, factor);
    for (guint bucket = 0; bucket < KP_HISTOGRAM_BUCKETS; bucket++)
      total.gain.buckets[bucket] = scale (total.gain.buckets[bucket], factor);
    if (thread != NULL)
      kp_writer_add_tally (self->session->writer, thread,
                           &(KpTallyKey){ KP_TALLY_EXIT, reason, total.key.code }, &total.gain);
  }
  for (guint i = 0; i < self->gains->len; i++) {
    SiteGain *site = g_memdup2 (&g_array_index (self->gains, SiteGain, i), sizeof *site);

    site->gain =
        (KpExitSite){ scale (site->gain.count, factor), scale (site->gain.total_ns, factor) };
    if (site->key.guest_ip == KP_UNKNOWN_IP)
      write_site (site, NULL, 0);
    else
      kp_session_ask_guest (self->session, &(KpGuestSample){ TRUE, site->key.guest_ip }, NULL,
                            write_site, site);
  }
}

static guint64
count_busiest (const KpExits *self)
{
  g_autoptr (GHashTable) counts = g_hash_table_new (NULL, NULL);
  gsize most = 0;

  for (guint i = 0; i < self->total_gains->len; i++) {
    const TotalGain *total = &g_array_index (self->total_gains, TotalGain, i);
    gpointer tid = GUINT_TO_POINTER (total->key.tid);
    const gsize count = GPOINTER_TO_SIZE (g_hash_table_lookup (counts, tid)) + total->gain.count;

    g_hash_table_insert (counts, tid, GSIZE_TO_POINTER (count));
    most = MAX (most, count);
  }
  return most;
}

/* Each sampled exit already stands for those that were skipped, so this is near 1.
 * Returns: what makes the gains add up to KVM's count. */
static double
fit_to_counter (KpExits *self, gboolean is_counted, guint64 n_counted)
{
  const guint stride = kp_exit_hooks_get_stride (self->hooks);
  double n_measured = 0;

  for (guint i = 0; i < self->total_gains->len; i++)
    n_measured += (double) g_array_index (self->total_gains, TotalGain, i).gain.count;

  /* Some kernels, such as 6.1, leave the exits of their fast paths out of the count. */
  if (stride == 0 || !is_counted ||
      n_measured - MOST_STANDARD_ERRORS * sqrt (n_measured * stride) > (double) n_counted)
    n_counted = (guint64) n_measured;
  n_counted += self->n_unshared;
  self->n_unshared = n_measured > 0 ? 0 : n_counted;
  return n_measured > 0 ? (double) n_counted / n_measured : 1;
}

guint64
kp_exits_tick (KpExits *self, KpIsa isa, guint64 now_ns)
{
  const guint64 span_ns = kp_take_gain (now_ns, &self->now_ns);
  gboolean is_counted;
  guint64 n_counted;
  double factor;

  if (isa != self->isa)
    kp_writer_set_fact (self->session->writer, KP_FACT_EXITS_ISA, "%s", kp_isa_name (isa));
  self->isa = isa;
  g_array_set_size (self->total_gains, 0);
  g_array_set_size (self->gains, 0);
  kp_bpf_map_foreach (self->totals, take_total, self);
  is_counted = kp_exit_hooks_count (self->hooks, &n_counted);
  kp_bpf_map_foreach (self->sites, take_site, self);
  self->has_baseline = TRUE;

  g_array_sort (self->gains, compare_gains);
  g_array_set_size (self->gains, MIN (self->gains->len, MAX_SITES_PER_TICK));
  for (guint i = 0; i < self->gains->len; i++) {
    const SiteGain *site = &g_array_index (self->gains, SiteGain, i);
    KpExitSite *reported = get_reported (self, self->sites, &site->key);

    reported->count += site->gain.count;
    reported->total_ns += site->gain.total_ns;
  }
  factor = fit_to_counter (self, is_counted, n_counted);
  write_gains (self, factor);
  /* A moment is too short to judge a rate by. */
  return scale (count_busiest (self), factor) * KP_NS_PER_S / MAX (span_ns, KP_NS_PER_S / 2);
}
