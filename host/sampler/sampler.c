#include "host/sampler/sampler.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "host/sampler/drain.h"
#include "host/sampler/perf-event.h"
#include "host/target/cgroup.h"
#include "host/target/proc.h"
#include "host/target/threads.h"
#include "src/base/fd.h"
#include "src/base/time.h"

#define MAX_BYTES_IN_ALL_RINGS (64 << 20)
#define MAX_RING_SIZE (8 << 20)

/* A sample takes its full stack size in the ring, however little is used. virtio-net's transmit
 * path needs the large one, and disk I/O the small. */
#define LARGE_STACK_SIZE (62 << 10)
#define SMALL_STACK_SIZE (32 << 10)
#define RING_HOLDS_MS 250

#define MAX_ATTACH_TRIES 10

struct _KpSampler {
  pid_t pid;
  const KpArch *arch;
  guint frequency_hz;
  guint stack_size;
  gboolean sees_kernel;
  int cgroup_fd;       /* -1 if the threads are followed one by one. */
  GHashTable *helpers; /* The kernel threads among those. */
  GPtrArray *rings;
  GPtrArray *followers; /* Streams whose events follow the VM. */
  GPtrArray *streams;   /* All, those that BPF writes too. */
  KpStackTops *tops;
  KpDrain *drain;
};

static void
stream_free (gpointer data)
{
  KpStream *stream = data;

  g_array_unref (stream->fds);
  g_free (stream);
}

static KpStream *
add_stream (KpSampler *self, const char *name, guint64 config, KpRecordFunc func, gpointer data)
{
  KpStream *stream = g_new (KpStream, 1);

  *stream = (KpStream){ name, kp_perf_attr_new (config), -1, func, data };
  stream->fds = g_array_new (FALSE, FALSE, sizeof (int));
  g_array_set_clear_func (stream->fds, (GDestroyNotify) kp_clear_fd);
  g_ptr_array_add (self->streams, stream);
  return stream;
}

static gboolean
open_rings (KpSampler *self, GError **error)
{
  const gsize share = MAX (MAX_BYTES_IN_ALL_RINGS / get_nprocs (), 128 << 10);
  gsize size = MIN ((gsize) 1 << g_bit_nth_msf (share, -1), MAX_RING_SIZE);

  /* Without privileges, all the rings together must fit the limit on locked memory. */
  if (geteuid () != 0)
    size = MIN (size, 512 << 10);

  for (int cpu = 0; cpu < get_nprocs_conf (); cpu++) {
    g_autoptr (GError) ring_error = NULL;
    KpRing *ring = kp_ring_new (cpu, size, &ring_error);

    if (ring != NULL) {
      g_ptr_array_add (self->rings, ring);
      size = kp_ring_get_size (ring);
    } else if (ring_error->code != KP_ERROR_NOT_FOUND) {
      g_propagate_error (error, g_steal_pointer (&ring_error));
      return FALSE;
    }
  }
  if (self->rings->len == 0)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "This kernel has no software perf events");

  self->stack_size = (guint64) LARGE_STACK_SIZE * self->frequency_hz * RING_HOLDS_MS / 1000 <= size
                         ? LARGE_STACK_SIZE
                         : SMALL_STACK_SIZE;
  return TRUE;
}

static gboolean
can_open (const KpSampler *self, pid_t target, gboolean is_cgroup, gboolean with_kernel)
{
  struct perf_event_attr attr = kp_perf_attr_new (PERF_COUNT_SW_CPU_CLOCK);
  kp_autofd int fd = -1;

  attr.exclude_kernel = !with_kernel;
  fd = kp_perf_event_open (&attr, target, is_cgroup, kp_ring_get_cpu (self->rings->pdata[0]));
  return fd >= 0;
}

static gboolean
choose_scope (KpSampler *self, GError **error)
{
  g_autofree char *cgroup = kp_cgroup_find (self->pid);

  if (cgroup != NULL)
    self->cgroup_fd = open (cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (self->cgroup_fd >= 0 && !can_open (self, self->cgroup_fd, TRUE, TRUE))
    kp_clear_fd (&self->cgroup_fd);

  self->sees_kernel = self->cgroup_fd >= 0 || can_open (self, self->pid, FALSE, TRUE);
  return self->sees_kernel || can_open (self, self->pid, FALSE, FALSE) ||
         kp_perf_event_fail (error);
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

KpSampler *
kp_sampler_new (pid_t pid, const KpArch *arch, guint frequency_hz, GError **error)
{
  g_autoptr (KpSampler) self = g_new (KpSampler, 1);

  *self = (KpSampler){
    .pid = pid,
    .arch = arch,
    .frequency_hz = frequency_hz,
    .cgroup_fd = -1,
    .tops = g_new0 (KpStackTops, 1),
    .helpers = g_hash_table_new (NULL, NULL),
    .rings = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_ring_free),
    .followers = g_ptr_array_new (),
    .streams = g_ptr_array_new_with_free_func (stream_free),
  };
  allow_many_descriptors ();
  if (!open_rings (self, error) || !choose_scope (self, error))
    return NULL;
  self->drain = kp_drain_new (self->rings, arch, self->tops);
  return g_steal_pointer (&self);
}

void
kp_sampler_free (KpSampler *self)
{
  if (self == NULL)
    return;
  kp_drain_free (self->drain);
  g_free (self->tops);
  g_ptr_array_unref (self->followers);
  g_ptr_array_unref (self->streams);
  g_ptr_array_unref (self->rings);
  g_hash_table_unref (self->helpers);
  kp_clear_fd (&self->cgroup_fd);
  g_free (self);
}

gboolean
kp_sampler_follows_cgroup (const KpSampler *self)
{
  return self->cgroup_fd >= 0;
}

gboolean
kp_sampler_sees_kernel (const KpSampler *self)
{
  return self->sees_kernel;
}

guint
kp_sampler_get_stack_size (const KpSampler *self)
{
  return self->stack_size;
}

KpStackTops *
kp_sampler_get_stack_tops (const KpSampler *self)
{
  return self->tops;
}

static void
ask_for_stacks (const KpSampler *self, struct perf_event_attr *attr)
{
  attr->sample_type |=
      PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr->exclude_callchain_user = 1;
  attr->sample_regs_user = self->arch->perf_regs_mask;
  attr->sample_stack_user = self->stack_size;
}

static KpStream *
add_follower (KpSampler *self, const char *name, guint64 config, KpRecordFunc func, gpointer data)
{
  KpStream *stream = add_stream (self, name, config, func, data);

  stream->attr.exclude_kernel = !self->sees_kernel;
  stream->attr.inherit = self->cgroup_fd < 0;
  g_ptr_array_add (self->followers, stream);
  return stream;
}

void
kp_sampler_add_clock (KpSampler *self, int program_fd, KpRecordFunc func, gpointer data)
{
  KpStream *stream = add_follower (self, "cpu", PERF_COUNT_SW_CPU_CLOCK, func, data);

  stream->program_fd = program_fd;
  stream->attr.sample_period = KP_NS_PER_S / self->frequency_hz;
  ask_for_stacks (self, &stream->attr);
}

void
kp_sampler_add_side_band (KpSampler *self, KpRecordFunc func, gpointer data)
{
  KpStream *stream = add_follower (self, KP_SOURCE_SIDE_BAND, PERF_COUNT_SW_DUMMY, func, data);

  stream->attr.mmap = stream->attr.mmap2 = 1;
  stream->attr.comm = stream->attr.comm_exec = 1;
  stream->attr.task = 1;
}

/* Returns: (transfer none): the descriptor, or -1 and errno. */
static int
open_event (KpSampler *self, KpStream *stream, pid_t target, gboolean is_cgroup, const KpRing *ring)
{
  kp_autofd int fd = kp_perf_event_open (&stream->attr, target, is_cgroup, kp_ring_get_cpu (ring));
  guint64 id;

  if (fd < 0 || ioctl (fd, PERF_EVENT_IOC_ID, &id) != 0 ||
      ioctl (fd, PERF_EVENT_IOC_SET_OUTPUT, kp_ring_get_fd (ring)) != 0 ||
      (stream->program_fd >= 0 && ioctl (fd, PERF_EVENT_IOC_SET_BPF, stream->program_fd) != 0))
    return -1;
  kp_drain_route (self->drain, id, stream);
  g_array_append_val (stream->fds, fd);
  return kp_steal_fd (&fd);
}

static gboolean
open_outputs (KpSampler *self, KpStream *stream, KpConnectOutput connect, gpointer data,
              GError **error)
{
  stream->attr.sample_type |= PERF_SAMPLE_RAW;
  stream->attr.sample_period = 1;
  for (guint i = 0; i < self->rings->len; i++) {
    const KpRing *ring = g_ptr_array_index (self->rings, i);
    const int fd = open_event (self, stream, -1, FALSE, ring);

    if (fd < 0 ? !kp_perf_event_fail (error) : !connect (data, kp_ring_get_cpu (ring), fd, error)) {
      g_array_set_size (stream->fds, 0);
      return FALSE;
    }
  }
  return TRUE;
}

gboolean
kp_sampler_add_output (KpSampler *self, const char *name, const struct bpf_map *outputs,
                       gboolean with_user_stack, KpRecordFunc func, gpointer data, GError **error)
{
  KpStream *stream = add_stream (self, name, PERF_COUNT_SW_BPF_OUTPUT, func, data);

  ask_for_stacks (self, &stream->attr);
  if (!with_user_stack)
    stream->attr.sample_type &= ~(guint64) (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
  return open_outputs (self, stream, kp_bpf_map_connect_output, (gpointer) outputs, error);
}

gboolean
kp_sampler_add_snapshots (KpSampler *self, KpConnectOutput connect, gpointer data, GError **error)
{
  return open_outputs (self,
                       add_stream (self, "guest-stacks", PERF_COUNT_SW_BPF_OUTPUT, NULL, NULL),
                       connect, data, error);
}

static gboolean
follow (KpSampler *self, pid_t target, gboolean is_cgroup, GError **error)
{
  for (guint i = 0; i < self->followers->len; i++)
    for (guint j = 0; j < self->rings->len; j++)
      if (open_event (self, self->followers->pdata[i], target, is_cgroup, self->rings->pdata[j]) <
          0)
        return errno == ESRCH || kp_perf_event_fail (error);
  return TRUE;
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
static gboolean
follow_threads (KpSampler *self, GError **error)
{
  for (guint n_tries = 1;; n_tries++) {
    g_autoptr (GArray) before = kp_proc_list_threads (self->pid);
    g_autoptr (GArray) after = NULL;

    for (guint i = 0; i < before->len; i++)
      if (!follow (self, g_array_index (before, pid_t, i), FALSE, error))
        return FALSE;
    after = kp_proc_list_threads (self->pid);
    if (!has_newcomer (before, after) || n_tries == MAX_ATTACH_TRIES)
      return TRUE;
    for (guint i = 0; i < self->followers->len; i++)
      g_array_set_size (((KpStream *) self->followers->pdata[i])->fds, 0);
  }
}

static void
control (const GPtrArray *streams, unsigned long request)
{
  for (guint i = 0; i < streams->len; i++) {
    const KpStream *stream = g_ptr_array_index (streams, i);

    for (guint j = 0; j < stream->fds->len; j++)
      ioctl (g_array_index (stream->fds, int, j), request, 0);
  }
}

gboolean
kp_sampler_start (KpSampler *self, GError **error)
{
  if (self->cgroup_fd >= 0 ? !follow (self, self->cgroup_fd, TRUE, error)
                           : !follow_threads (self, error))
    return FALSE;
  control (self->streams, PERF_EVENT_IOC_ENABLE);
  for (guint i = 0; i < self->followers->len; i++)
    ((KpStream *) self->followers->pdata[i])->attr.disabled = 0;
  kp_sampler_follow_helpers (self);
  return TRUE;
}

void
kp_sampler_follow_helpers (KpSampler *self)
{
  g_autoptr (GArray) tids = NULL;

  if (self->cgroup_fd >= 0 || !self->sees_kernel || !kp_proc_has_open (self->pid, "/dev/vhost-"))
    return;
  tids = kp_threads_find_helpers (self->pid);
  for (guint i = 0; i < tids->len; i++)
    if (g_hash_table_add (self->helpers, GINT_TO_POINTER (g_array_index (tids, pid_t, i))))
      follow (self, g_array_index (tids, pid_t, i), FALSE, NULL);
}

guint64
kp_sampler_deliver (KpSampler *self, guint64 deadline_ns)
{
  return kp_drain_deliver (self->drain, deadline_ns);
}

void
kp_sampler_stop (KpSampler *self)
{
  control (self->followers, PERF_EVENT_IOC_DISABLE);
  control (self->streams, PERF_EVENT_IOC_DISABLE);
  kp_drain_stop (self->drain);
}

static guint64
count_lost (KpSampler *self, const KpStream *stream)
{
  guint64 n_lost = kp_drain_count_lost (self->drain, stream);

  /* An old kernel counts only by ring, where nearly all the room goes to the clock's samples. */
  if (stream->attr.read_format == 0 && stream->attr.config == PERF_COUNT_SW_CPU_CLOCK)
    return n_lost + kp_drain_count_lost (self->drain, NULL);
  for (guint i = 0; i < stream->fds->len; i++)
    n_lost += kp_perf_event_read_lost (g_array_index (stream->fds, int, i));
  return n_lost;
}

void
kp_sampler_report_lost (KpSampler *self, KpLostFunc func, gpointer data)
{
  for (guint i = 0; i < self->streams->len; i++) {
    KpStream *stream = g_ptr_array_index (self->streams, i);
    const guint64 n_lost = count_lost (self, stream);

    if (stream->fds->len > 0)
      func (data, stream->name, n_lost - stream->n_reported_lost);
    stream->n_reported_lost = n_lost;
  }
}
