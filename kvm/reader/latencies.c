#include "kvm/reader/latencies.h"

/* More than this between two interrupts means that the counters are another disk's, or garbage. */
#define MAX_BATCH 4096

static gboolean
has_request (const KpQueueSight *sight, const KpSeenRequest *request)
{
  for (guint i = 0; i < sight->n_requests; i++)
    if (sight->requests[i].start_ns == request->start_ns && sight->requests[i].op == request->op)
      return TRUE;
  return FALSE;
}

static void
add_sample (KpOpReading *reading, guint64 latency_ns, guint64 size, guint64 weight)
{
  reading->latency.buckets[kp_histogram_bucket (latency_ns)] += weight;
  reading->size.buckets[kp_histogram_bucket (size)] += weight;
}

static void
add_zero_write (KpOpReading *reading, guint64 latency_ns, guint64 size, guint64 weight)
{
  add_sample (reading, latency_ns, size, weight);
  reading->latency.count += weight;
  reading->latency.sum += weight * latency_ns;
  reading->size.count += weight;
  reading->size.sum += weight * size;
}

/* Returns: how many of that kind have gone. */
static guint
sample_kind (const KpQueueSight *before, const KpQueueSight *after, KpDiskOp op, KpOpReading *ops)
{
  const guint group = kp_get_stat_group (op);
  const guint64 count = after->ended.count[group] - before->ended.count[group];
  const guint64 time_ns = after->ended.time_ns[group] - before->ended.time_ns[group];
  const guint64 size = (after->ended.sectors[group] - before->ended.sectors[group])
                       << KP_SECTOR_SHIFT;
  const KpSeenRequest *gone[KP_MAX_SEEN_REQUESTS];
  guint64 newest_ns = 0, leads_ns = 0;
  gboolean is_whole;
  guint n_gone = 0;

  for (const KpSeenRequest *one = before->requests; one < before->requests + before->n_requests;
       one++) {
    if (kp_get_stat_group (one->op) == group && !has_request (after, one)) {
      gone[n_gone++] = one;
      newest_ns = MAX (newest_ns, one->start_ns);
    }
  }
  if (count == 0 || count > MAX_BATCH)
    return n_gone;
  for (guint i = 0; i < n_gone; i++)
    leads_ns += newest_ns - gone[i]->start_ns;

  /* If others came and went unseen, only the mean is known. */
  is_whole = n_gone == count && leads_ns <= time_ns;
  if (!is_whole)
    add_sample (&ops[op], time_ns / count, size / count, count * before->stride);
  for (guint i = 0; i < n_gone; i++) {
    const guint64 latency_ns =
        is_whole ? (time_ns - leads_ns) / count + (newest_ns - gone[i]->start_ns) : time_ns / count;

    if (is_whole)
      add_sample (&ops[op], latency_ns, gone[i]->size, before->stride);
    if (gone[i]->op == KP_DISK_ZERO)
      add_zero_write (&ops[KP_DISK_ZERO], latency_ns, gone[i]->size, before->stride);
  }
  return n_gone;
}

guint
kp_latencies_sample (const KpQueueSight *before, const KpQueueSight *after,
                     KpOpReading ops[KP_N_DISK_OPS])
{
  guint n_gone = 0;

  for (KpDiskOp op = 0; op < KP_DISK_ZERO; op++)
    n_gone += sample_kind (before, after, op, ops);
  return n_gone;
}
