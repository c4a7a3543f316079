#include "host/collect/events.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "host/collect/drain.h"
#include "host/collect/perf-event.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/cpus.h"
#include "host/qemu/proc.h"
#include "src/base/compare.h"
#include "src/base/fd.h"
#include "src/base/time.h"
#include "src/profile/histogram.h"

#define MAX_BYTES_IN_ALL_RINGS (64 << 20)
#define MAX_RING_SIZE (8 << 20)
#define MIN_RING_SIZE (2 << 20) /* Where all the rings together allow it. */

/* The stacks of waits and requests come in bursts, whatever the rate of the clock. */
#define MIN_BYTES_IN_ALL_RINGS (4 << 20)

/* A sample takes its full stack size in the ring, however little is used. virtio-net's transmit
 * path needs the large one, and disk I/O the small. */
#define LARGE_STACK_SIZE (62 << 10)
#define SMALL_STACK_SIZE (32 << 10)
#define RING_HOLDS_MS 250

#define MAX_ATTACH_TRIES 10

/* The share of the ticks that the second of a clock's two events takes. */
#define LEAST_SECOND_SHARE 0.03
#define MOST_SECOND_SHARE 0.07

struct _KpEvents {
  guint n_slots;
  const KpArch *arch;
  guint frequency_hz;
  guint stack_size;
  gboolean sees_kernel;
  KpScope scope;
  int cgroup_fd; /* Only for KP_SCOPE_CGROUP. */
  GPtrArray *rings;
  KpCpus *online; /* Those that have the events which belong to a CPU. */
  GPtrArray *streams;
  KpStackTops *tops;
  KpDrain *drain;
};

static void
stream_free (gpointer data)
{
  KpStream *stream = data;

  g_debug ("The kernel copied %" G_GUINT64_FORMAT " bytes for %" G_GUINT64_FORMAT " records of %s",
           stream->copied_size, stream->n_samples, stream->label);
  g_array_unref (stream->fds);
  g_free (stream->n_dropped);
  g_free (stream);
}

static KpStream *
add_stream (KpEvents *self, const char *label, guint64 config, KpRecordFunc func, gpointer data)
{
  KpStream *stream = g_new (KpStream, 1);

  *stream = (KpStream){ label, kp_perf_attr_new (config), -1, func, data };
  stream->attr.exclude_kernel = !self->sees_kernel;
  stream->n_dropped = g_new0 (guint64, self->n_slots);
  stream->fds = g_array_new (FALSE, FALSE, sizeof (KpEventFd));
  g_array_set_clear_func (stream->fds, (GDestroyNotify) kp_clear_fd);
  g_ptr_array_add (self->streams, stream);
  return stream;
}

/* Returns: a power of two; the least that holds @needed, if the limits allow that. */
static gsize
choose_ring_size (gsize needed, guint n_rings)
{
  const gsize wanted = MAX (needed, MIN_BYTES_IN_ALL_RINGS / n_rings);
  /* Without privileges, all the rings together must fit the limit on locked memory. */
  const gsize most =
      MIN (MAX_BYTES_IN_ALL_RINGS / n_rings, geteuid () == 0 ? MAX_RING_SIZE : 512 << 10);
  gsize size = 128 << 10;

  while (size < MAX (wanted, MIN_RING_SIZE) && 2 * size <= most)
    size *= 2;
  return size;
}

static gboolean
open_rings (KpEvents *self, GError **error)
{
  g_autoptr (KpCpus) present = kp_cpus_list_present ();
  const gsize needed = (gsize) LARGE_STACK_SIZE * self->frequency_hz * RING_HOLDS_MS / 1000;
  gsize size = choose_ring_size (needed, present->len);

  for (guint i = 0; i < present->len; i++) {
    KpRing *ring = kp_ring_new (g_array_index (present, int, i), size, error);

    if (ring == NULL)
      return FALSE;
    g_ptr_array_add (self->rings, ring);
    size = kp_ring_get_size (ring);
  }
  self->stack_size = needed <= size ? LARGE_STACK_SIZE : SMALL_STACK_SIZE;
  return TRUE;
}

static gboolean
can_open_on (int cpu, pid_t target, gboolean is_cgroup, gboolean with_kernel)
{
  struct perf_event_attr attr = kp_perf_attr_new (PERF_COUNT_SW_CPU_CLOCK);
  kp_autofd int fd = -1;

  attr.exclude_kernel = !with_kernel;
  fd = kp_perf_event_open (&attr, target, is_cgroup, cpu);
  return fd >= 0;
}

static gboolean
can_open (const KpEvents *self, pid_t target, gboolean is_cgroup, gboolean with_kernel)
{
  return can_open_on (g_array_index (self->online, int, 0), target, is_cgroup, with_kernel);
}

static gboolean
choose_scope (KpEvents *self, pid_t pid, GError **error)
{
  g_autofree char *cgroup = pid != 0 ? kp_cgroup_find (pid, "perf_event") : NULL;

  if (cgroup != NULL)
    self->cgroup_fd = open (cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (self->cgroup_fd >= 0 && !can_open (self, self->cgroup_fd, TRUE, TRUE))
    kp_clear_fd (&self->cgroup_fd);

  self->sees_kernel = self->cgroup_fd >= 0 || can_open (self, pid, FALSE, TRUE);
  self->scope = self->cgroup_fd >= 0                                    ? KP_SCOPE_CGROUP
                : can_open (self, -1, FALSE, TRUE) && self->sees_kernel ? KP_SCOPE_CPUS
                                                                        : KP_SCOPE_THREADS;
  return self->sees_kernel || can_open (self, pid, FALSE, FALSE) || kp_perf_event_fail (error);
}

static void
allow_many_descriptors (void)
{
  struct rlimit limit;

  if (getrlimit (RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit (RLIMIT_NOFILE, &limit);
  }
}

KpEvents *
kp_events_new (pid_t only_pid, guint n_slots, const KpArch *arch, guint frequency_hz,
               GError **error)
{
  g_autoptr (KpEvents) self = g_new (KpEvents, 1);

  *self = (KpEvents){
    .n_slots = n_slots,
    .arch = arch,
    .frequency_hz = frequency_hz,
    .cgroup_fd = -1,
    .tops = g_new0 (KpStackTops, 1),
    .rings = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_ring_free),
    .online = kp_cpus_list_online (),
    .streams = g_ptr_array_new_with_free_func (stream_free),
  };
  allow_many_descriptors ();
  if (!open_rings (self, error) || !choose_scope (self, only_pid, error))
    return NULL;
  self->drain = kp_drain_new (self->rings, arch, self->tops, n_slots,
                              self->scope == KP_SCOPE_CGROUP ? 0 : KP_NO_SLOT);
  return g_steal_pointer (&self);
}

void
kp_events_free (KpEvents *self)
{
  if (self == NULL)
    return;
  kp_drain_free (self->drain);
  g_free (self->tops);
  g_ptr_array_unref (self->streams);
  kp_cpus_free (self->online);
  g_ptr_array_unref (self->rings);
  kp_clear_fd (&self->cgroup_fd);
  g_free (self);
}

KpScope
kp_events_get_scope (const KpEvents *self)
{
  return self->scope;
}

gboolean
kp_events_see_kernel (const KpEvents *self)
{
  return self->sees_kernel;
}

guint
kp_events_get_stack_size (const KpEvents *self)
{
  return self->stack_size;
}

KpStackTops *
kp_events_get_stack_tops (const KpEvents *self)
{
  return self->tops;
}

static void
ask_for_stacks (const KpEvents *self, struct perf_event_attr *attr)
{
  attr->sample_type |=
      PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr->exclude_callchain_user = 1;
  attr->exclude_callchain_kernel = !self->sees_kernel;
  attr->sample_regs_user = self->arch->perf_regs_mask;
  attr->sample_stack_user = self->stack_size;
}

/* @target: a thread of @pid, the cgroup's descriptor or -1.
 * Returns: (transfer none): the descriptor, or -1 and errno. */
static int
open_event (KpEvents *self, KpStream *stream, struct perf_event_attr *attr, pid_t pid, pid_t target,
            const KpRing *ring)
{
  kp_autofd int fd =
      kp_perf_event_open (attr, target, stream->scope == KP_SCOPE_CGROUP, kp_ring_get_cpu (ring));
  guint64 id;

  if (fd < 0 || ioctl (fd, PERF_EVENT_IOC_ID, &id) != 0 ||
      ioctl (fd, PERF_EVENT_IOC_SET_OUTPUT, kp_ring_get_fd (ring)) != 0 ||
      (stream->program_fd >= 0 && ioctl (fd, PERF_EVENT_IOC_SET_BPF, stream->program_fd) != 0))
    return -1;

  kp_drain_add_event (self->drain, id, stream);
  g_array_append_vals (stream->fds, &(KpEventFd){ fd, pid }, 1);
  ioctl (fd, PERF_EVENT_IOC_ENABLE, 0);
  return kp_steal_fd (&fd);
}

/* A thread that has ended is no failure. */
static gboolean
open_events (KpEvents *self, KpStream *stream, pid_t pid, pid_t target, const KpRing *ring,
             GError **error)
{
  int fd = open_event (self, stream, &stream->attr, pid, target, ring);
  struct perf_event_attr second = stream->attr;

  second.sample_period = stream->second_period_ns;
  if (fd >= 0 && stream->second_period_ns != 0)
    fd = open_event (self, stream, &second, pid, target, ring);
  if (fd < 0)
    return errno == ESRCH || kp_perf_event_fail (error);
  return stream->connect == NULL ||
         stream->connect (stream->connect_data, kp_ring_get_cpu (ring), fd, error);
}

/* Opens a stream whose events belong to the CPUs, on those of @cpus. */
static gboolean
open_on_cpus (KpEvents *self, KpStream *stream, const KpCpus *cpus, GError **error)
{
  const pid_t target = stream->scope == KP_SCOPE_CGROUP ? self->cgroup_fd : -1;

  for (guint i = 0; i < self->rings->len; i++)
    if (kp_cpus_contain (cpus, kp_ring_get_cpu (self->rings->pdata[i])) &&
        !open_events (self, stream, 0, target, self->rings->pdata[i], error))
      return FALSE;
  return TRUE;
}

static gboolean
start_stream (KpEvents *self, KpStream *stream, KpScope scope, GError **error)
{
  stream->scope = scope;
  stream->attr.inherit = scope == KP_SCOPE_THREADS;
  if (scope == KP_SCOPE_THREADS || open_on_cpus (self, stream, self->online, error))
    return TRUE;
  g_array_set_size (stream->fds, 0);
  return FALSE;
}

/* A round rate would run in step with the guest's timers, and see the same part of its work at each
 * tick. So the rate is split at random between two events, of which neither has a round one. */
gboolean
kp_events_add_clock (KpEvents *self, int program_fd, KpRecordFunc func, gpointer data,
                     GError **error)
{
  KpStream *stream = add_stream (self, "cpu", PERF_COUNT_SW_CPU_CLOCK, func, data);
  const double period_ns = (double) KP_NS_PER_S / self->frequency_hz;
  const double second_share = g_random_double_range (LEAST_SECOND_SHARE, MOST_SECOND_SHARE);

  stream->program_fd = program_fd;
  stream->attr.exclude_idle = self->scope == KP_SCOPE_CPUS;
  stream->attr.sample_period = (guint64) (period_ns / (1 - second_share));
  stream->second_period_ns = (guint64) (period_ns / second_share);
  ask_for_stacks (self, &stream->attr);
  return start_stream (self, stream, self->scope, error);
}

gboolean
kp_events_add_side_band (KpEvents *self, KpRecordFunc func, gpointer data, GError **error)
{
  KpStream *stream = add_stream (self, KP_SIDE_BAND, PERF_COUNT_SW_DUMMY, func, data);

  stream->attr.mmap = stream->attr.mmap2 = 1;
  stream->attr.comm = stream->attr.comm_exec = 1;
  stream->attr.task = 1;
  return start_stream (self, stream, self->scope, error);
}

static gboolean
start_outputs (KpEvents *self, KpStream *stream, KpConnectOutput connect, gpointer data,
               GError **error)
{
  stream->connect = connect;
  stream->connect_data = data;
  stream->attr.sample_type |= PERF_SAMPLE_RAW;
  stream->attr.sample_period = 1;
  return start_stream (self, stream, KP_SCOPE_CPUS, error);
}

gboolean
kp_events_add_output (KpEvents *self, const char *label, const struct bpf_map *outputs,
                      KpStackExtent extent, KpRecordFunc func, gpointer data, GError **error)
{
  KpStream *stream = add_stream (self, label, PERF_COUNT_SW_BPF_OUTPUT, func, data);

  if (extent != KP_NO_STACK)
    ask_for_stacks (self, &stream->attr);
  if (extent != KP_WHOLE_STACK)
    stream->attr.sample_type &= ~(guint64) (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
  return start_outputs (self, stream, kp_bpf_map_connect_output, (gpointer) outputs, error);
}

gboolean
kp_events_add_snapshots (KpEvents *self, KpConnectOutput connect, gpointer data, GError **error)
{
  return start_outputs (self,
                        add_stream (self, "guest-stacks", PERF_COUNT_SW_BPF_OUTPUT, NULL, NULL),
                        connect, data, error);
}

static gboolean
follow_thread (KpEvents *self, pid_t pid, pid_t tid, GError **error)
{
  for (guint i = 0; i < self->streams->len; i++) {
    KpStream *stream = g_ptr_array_index (self->streams, i);

    for (guint j = 0; j < self->rings->len && stream->scope == KP_SCOPE_THREADS; j++)
      if (!open_events (self, stream, pid, tid, self->rings->pdata[j], error))
        return FALSE;
  }
  return TRUE;
}

static void
close_thread_events (KpEvents *self, pid_t pid)
{
  for (guint i = 0; i < self->streams->len; i++) {
    KpStream *stream = g_ptr_array_index (self->streams, i);

    for (guint j = stream->fds->len; j-- > 0;) {
      const KpEventFd *event = &g_array_index (stream->fds, KpEventFd, j);

      if (event->pid != pid)
        continue;
      stream->n_told_lost = kp_excess (stream->n_told_lost, kp_perf_event_read_lost (event->fd));
      g_array_remove_index_fast (stream->fds, j);
    }
  }
}

void
kp_events_route (KpEvents *self, pid_t pid, guint slot)
{
  kp_drain_route (self->drain, pid, slot);
  if (slot == KP_NO_SLOT)
    close_thread_events (self, pid);
}

static gboolean
has_newcomer (const GArray *before, const GArray *after)
{
  g_autoptr (GHashTable) known = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i < before->len; i++)
    g_hash_table_add (known, GINT_TO_POINTER (g_array_index (before, pid_t, i)));
  for (guint i = 0; i < after->len; i++)
    if (!g_hash_table_contains (known, GINT_TO_POINTER (g_array_index (after, pid_t, i))))
      return TRUE;
  return FALSE;
}

/* A thread born meanwhile may or may not have inherited events, so then everything starts over. */
gboolean
kp_events_follow (KpEvents *self, pid_t pid, GError **error)
{
  for (guint n_tries = 1; self->scope == KP_SCOPE_THREADS; n_tries++) {
    g_autoptr (GArray) before = kp_proc_list_threads (pid);
    g_autoptr (GArray) after = NULL;

    for (guint i = 0; i < before->len; i++)
      if (!follow_thread (self, pid, g_array_index (before, pid_t, i), error))
        return FALSE;
    after = kp_proc_list_threads (pid);
    if (!has_newcomer (before, after) || n_tries == MAX_ATTACH_TRIES)
      break;
    close_thread_events (self, pid);
  }
  return TRUE;
}

static gboolean
has_ring (const KpEvents *self, int cpu)
{
  for (guint i = 0; i < self->rings->len; i++)
    if (kp_ring_get_cpu (self->rings->pdata[i]) == cpu)
      return TRUE;
  return FALSE;
}

/* The kernel drops a CPU's events when it goes offline, and doesn't bring them back with it. */
gboolean
kp_events_follow_cpus (KpEvents *self)
{
  g_autoptr (KpCpus) online = kp_cpus_list_online ();
  g_autoptr (KpCpus) newcomers = kp_cpus_subtract (online, self->online);
  gboolean is_covered = TRUE;

  for (guint i = 0; i < newcomers->len && self->scope != KP_SCOPE_THREADS; i++) {
    /* It is listed a moment before it takes events. */
    if (!can_open_on (g_array_index (newcomers, int, i), -1, FALSE, TRUE))
      return TRUE;
  }
  for (guint i = 0; i < newcomers->len; i++)
    is_covered &= has_ring (self, g_array_index (newcomers, int, i));
  kp_cpus_free (self->online);
  self->online = g_steal_pointer (&online);
  for (guint i = 0; i < self->streams->len && newcomers->len > 0; i++) {
    KpStream *stream = g_ptr_array_index (self->streams, i);

    if (stream->scope != KP_SCOPE_THREADS && stream->fds->len > 0)
      is_covered &= open_on_cpus (self, stream, newcomers, NULL);
  }
  return is_covered;
}

void
kp_events_deliver (KpEvents *self, gboolean is_urgent, guint64 deadline_ns)
{
  kp_drain_deliver (self->drain, is_urgent, deadline_ns);
}

/* An old kernel counts only by ring, where nearly all the room goes to the clock's samples. What
 * followed a broken record is not known, and so is counted as one tick. */
static guint64
count_lost (KpEvents *self, const KpStream *stream)
{
  guint64 n_lost = stream->attr.config == PERF_COUNT_SW_CPU_CLOCK
                       ? kp_drain_count_lost (self->drain, stream->attr.read_format == 0)
                       : 0;

  for (guint i = 0; i < stream->fds->len; i++)
    n_lost += kp_perf_event_read_lost (g_array_index (stream->fds, KpEventFd, i).fd);
  return n_lost;
}

void
kp_events_take_lost (KpEvents *self, KpLostFunc func, gpointer data)
{
  for (guint i = 0; i < self->streams->len; i++) {
    KpStream *stream = g_ptr_array_index (self->streams, i);

    if (stream->fds->len == 0)
      continue;
    func (data, KP_NO_SLOT, stream->label,
          kp_take_gain (count_lost (self, stream), &stream->n_told_lost));
    for (guint slot = 0; slot < self->n_slots; slot++)
      func (data, slot, stream->label, kp_drain_take_dropped (self->drain, stream, slot));
  }
}
