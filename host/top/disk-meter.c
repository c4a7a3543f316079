#include "host/top/disk-meter.h"

#include "src/base/time.h"
#include "src/profile/histogram.h"

#define ALL_DISKS ""
#define RETRY_NS (30 * KP_NS_PER_S)

struct _KpDiskMeter {
  char *uri;
  char *uuid; /* (nullable) */
  GMutex lock;
  GCond answered;
  gboolean is_asking; /* While set, what follows belongs to the asking thread. */
  KpDomain *domain;
  guint64 failed_ns;
  guint64 time_ns; /* Of the totals; 0 without any. */
  guint64 span_ns; /* Of the gains; 0 without any. */
  KpDiskCounters totals;
  KpDiskCounters gains;
};

KpDiskMeter *
kp_disk_meter_new (const KpVm *vm, const char *uri)
{
  KpDiskMeter *self = g_atomic_rc_box_new0 (KpDiskMeter);

  self->uri = g_strdup (uri);
  self->uuid = g_strdup (kp_vm_get_uuid (vm));
  g_mutex_init (&self->lock);
  g_cond_init (&self->answered);
  return self;
}

static void
clear_meter (gpointer data)
{
  KpDiskMeter *self = data;

  kp_domain_free (self->domain);
  g_cond_clear (&self->answered);
  g_mutex_clear (&self->lock);
  g_free (self->uuid);
  g_free (self->uri);
}

void
kp_disk_meter_free (KpDiskMeter *self)
{
  g_atomic_rc_box_release_full (self, clear_meter);
}

static void
take_totals (KpDiskMeter *self, KpDiskCounters totals)
{
  const guint64 now_ns = kp_now_ns ();

  self->gains = (KpDiskCounters){ kp_take_gain (totals.count, &self->totals.count),
                                  kp_take_gain (totals.bytes, &self->totals.bytes),
                                  kp_take_gain (totals.time_ns, &self->totals.time_ns) };
  /* The totals fall when a disk is unplugged. */
  self->totals = totals;
  self->span_ns = self->time_ns > 0 ? now_ns - self->time_ns : 0;
  self->time_ns = now_ns;
}

static void
read_disks (KpDiskMeter *self)
{
  KpDiskCounters counters[KP_N_DISK_OPS];
  KpDiskCounters totals = { 0 };

  if (self->domain == NULL)
    self->domain = kp_domain_open (self->uri, self->uuid, FALSE, NULL);
  if (self->domain == NULL || !kp_domain_read_disk (self->domain, ALL_DISKS, counters)) {
    g_clear_pointer (&self->domain, kp_domain_free);
    self->failed_ns = kp_now_ns ();
    self->time_ns = self->span_ns = 0;
    return;
  }
  for (guint op = 0; op < KP_N_DISK_OPS; op++) {
    totals.count += counters[op].count;
    totals.bytes += counters[op].bytes;
    totals.time_ns += counters[op].time_ns;
  }
  take_totals (self, totals);
}

static gpointer
ask (gpointer data)
{
  KpDiskMeter *self = data;

  read_disks (self);
  g_mutex_lock (&self->lock);
  self->is_asking = FALSE;
  g_cond_signal (&self->answered);
  g_mutex_unlock (&self->lock);
  kp_disk_meter_free (self);
  return NULL;
}

void
kp_disk_meter_ask (KpDiskMeter *self, gboolean may_be_busy)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  if (self->is_asking || self->uuid == NULL ||
      (self->failed_ns > 0 && kp_now_ns () < self->failed_ns + RETRY_NS))
    return;
  if (self->time_ns > 0 && !may_be_busy) {
    take_totals (self, self->totals);
    return;
  }
  self->is_asking = TRUE;
  g_thread_unref (g_thread_new ("disk-meter", ask, g_atomic_rc_box_acquire (self)));
}

void
kp_disk_meter_collect (KpDiskMeter *self, gint64 deadline_us, KpLoad *load)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  double seconds;

  while (self->is_asking)
    if (!g_cond_wait_until (&self->answered, &self->lock, deadline_us))
      return;
  if (self->span_ns == 0)
    return;
  seconds = (double) self->span_ns / KP_NS_PER_S;
  load->values[KP_LOAD_DISK_REQUESTS] = (double) self->gains.count / seconds;
  load->values[KP_LOAD_DISK_BYTES] = (double) self->gains.bytes / seconds;
  if (self->gains.count > 0)
    load->values[KP_LOAD_DISK_LATENCY_NS] =
        (double) self->gains.time_ns / (double) self->gains.count;
}
