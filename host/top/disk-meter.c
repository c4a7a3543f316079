#include "host/top/disk-meter.h"

#include "host/qemu/kernel-file.h"
#include "src/base/time.h"
#include "src/profile/histogram.h"

#define ALL_DISKS ""
#define RETRY_NS (30 * KP_NS_PER_S)

/* A question is paid for with this many refreshes, and three can be saved up. */
#define REFRESHES_PER_QUESTION 4
#define MAX_CREDIT (3 * REFRESHES_PER_QUESTION)
#define MAX_ANSWER_AGE_NS (30 * KP_NS_PER_S)

/* The kernel's count takes in QEMU's other I/O too, such as that of its event descriptors. */
#define NOISE_BYTES_PER_S (32 << 10)
#define ALIKE_RATIO 1.5

struct _KpDiskMeter {
  pid_t pid;
  guint credit;
  gboolean may_be_busy;
  guint64 refreshed_ns;
  guint64 kernel_counts[4];
  guint64 kernel_bytes;
  double kernel_rate; /* Between the last two refreshes. */
  guint64 asked_ns;
  guint64 asked_kernel_bytes;
  double asked_kernel_rate; /* Between the last two questions. */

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

  self->pid = kp_vm_get_pid (vm);
  self->credit = MAX_CREDIT;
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

/* Asynchronous requests show only in the second of each pair, cached ones only in the first, and
 * the rest in both. Returns: the bytes that QEMU has moved so far. */
static guint64
read_kernel_bytes (KpDiskMeter *self)
{
  static const char *const keys[] = { "rchar", "read_bytes", "wchar", "write_bytes" };
  g_autofree char *folder = g_strdup_printf ("/proc/%d", self->pid);
  g_autofree char *text = kp_kernel_file_read (folder, "io");
  guint64 gains[G_N_ELEMENTS (keys)];

  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    gains[i] = kp_take_gain (kp_kernel_file_get_number (text, keys[i]), &self->kernel_counts[i]);
  return self->kernel_bytes + MAX (gains[0], gains[1]) + MAX (gains[2], gains[3]);
}

static double
take_rate (guint64 total, guint64 *last_total, guint64 now_ns, guint64 *last_ns)
{
  const guint64 span_ns = kp_take_gain (now_ns, last_ns);

  return (double) kp_take_gain (total, last_total) * KP_NS_PER_S / (double) MAX (span_ns, 1);
}

static gboolean
has_load_changed (const KpDiskMeter *self)
{
  return MAX (self->kernel_rate, self->asked_kernel_rate) >
         ALIKE_RATIO * MIN (self->kernel_rate, self->asked_kernel_rate) + NOISE_BYTES_PER_S;
}

static gboolean
is_question_due (const KpDiskMeter *self, guint64 now_ns)
{
  if (self->uuid == NULL || (self->failed_ns > 0 && now_ns < self->failed_ns + RETRY_NS))
    return FALSE;
  if (self->time_ns == 0)
    return TRUE;
  return self->may_be_busy &&
         (self->span_ns == 0 ||
          (self->credit >= REFRESHES_PER_QUESTION &&
           (has_load_changed (self) || now_ns >= self->asked_ns + MAX_ANSWER_AGE_NS)));
}

void
kp_disk_meter_refresh (KpDiskMeter *self, gboolean may_be_busy)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  const guint64 bytes = self->uuid != NULL ? read_kernel_bytes (self) : 0;
  const guint64 now_ns = kp_now_ns ();

  self->may_be_busy = may_be_busy;
  self->kernel_rate = take_rate (bytes, &self->kernel_bytes, now_ns, &self->refreshed_ns);
  self->credit = MIN (self->credit + 1, MAX_CREDIT);
  if (self->is_asking || !is_question_due (self, now_ns))
    return;
  self->credit -= MIN (self->credit, REFRESHES_PER_QUESTION);
  self->asked_kernel_rate = take_rate (bytes, &self->asked_kernel_bytes, now_ns, &self->asked_ns);
  self->is_asking = TRUE;
  g_thread_unref (g_thread_new ("disk-meter", ask, g_atomic_rc_box_acquire (self)));
}

/* Returns: how the load now compares with that between the last two answers. */
static double
compare_loads (const KpDiskMeter *self)
{
  const double answered_rate = (double) self->gains.bytes * KP_NS_PER_S / (double) self->span_ns;

  /* The kernel doesn't see a network disk's requests, and may see far more than the disks'. */
  if (answered_rate == 0 || self->asked_kernel_rate < answered_rate / ALIKE_RATIO ||
      self->asked_kernel_rate > 2 * answered_rate)
    return 1;
  return self->kernel_rate / self->asked_kernel_rate;
}

void
kp_disk_meter_collect (KpDiskMeter *self, gint64 deadline_us, KpLoad *load)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  double per_second;

  while (self->is_asking)
    if (!g_cond_wait_until (&self->answered, &self->lock, deadline_us))
      return;
  if (self->time_ns > 0 && !self->may_be_busy)
    load->values[KP_LOAD_DISK_REQUESTS] = load->values[KP_LOAD_DISK_BYTES] = 0;
  /* An answer of no requests says nothing of a load that has begun since. */
  if (self->span_ns == 0 || !self->may_be_busy ||
      (self->gains.count == 0 && self->asked_ns != self->refreshed_ns && has_load_changed (self)))
    return;
  per_second = compare_loads (self) * KP_NS_PER_S / (double) self->span_ns;
  load->values[KP_LOAD_DISK_REQUESTS] = (double) self->gains.count * per_second;
  load->values[KP_LOAD_DISK_BYTES] = (double) self->gains.bytes * per_second;
  if (self->gains.count > 0)
    load->values[KP_LOAD_DISK_LATENCY_NS] =
        (double) self->gains.time_ns / (double) self->gains.count;
}
