#include "host/collect/ring.h"

#include <string.h>
#include <sys/mman.h>

#include "host/collect/perf-event.h"
#include "src/base/fd.h"

#define MIN_SIZE (128 << 10)

struct _KpRing {
  int cpu;
  int fd;
  struct perf_event_mmap_page *control;
  gsize size;
  guint8 *unwrapped; /* For a record that runs over the end. */
};

/* The ring hangs on an idle event of our own, which outlives any thread of the VM. */
static int
open_owner (int cpu, gsize size)
{
  struct perf_event_attr attr = kp_perf_attr_new (PERF_COUNT_SW_DUMMY);

  attr.exclude_kernel = 1;
  attr.watermark = 1;
  attr.wakeup_watermark = size / 4;
  return kp_perf_event_open (&attr, 0, FALSE, cpu);
}

KpRing *
kp_ring_new (int cpu, gsize size, GError **error)
{
  for (; size >= MIN_SIZE; size /= 2) {
    kp_autofd int fd = open_owner (cpu, size);
    void *control;

    if (fd < 0) {
      kp_perf_event_fail (error);
      return NULL;
    }
    control = mmap (NULL, getpagesize () + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control != MAP_FAILED) {
      KpRing *self = g_new (KpRing, 1);

      *self = (KpRing){ cpu, kp_steal_fd (&fd), control, size, g_malloc (G_MAXUINT16) };
      return self;
    }
  }
  kp_fail (error, KP_ERROR_PERMISSION,
           "Can't lock memory for the sample buffers; raise 'ulimit -l', or run kvmprof with sudo");
  return NULL;
}

void
kp_ring_free (KpRing *self)
{
  if (self == NULL)
    return;
  munmap (self->control, getpagesize () + self->size);
  kp_clear_fd (&self->fd);
  g_free (self->unwrapped);
  g_free (self);
}

int
kp_ring_get_cpu (const KpRing *self)
{
  return self->cpu;
}

gsize
kp_ring_get_size (const KpRing *self)
{
  return self->size;
}

int
kp_ring_get_fd (const KpRing *self)
{
  return self->fd;
}

gboolean
kp_ring_drain (KpRing *self, KpRingFunc func, gpointer data)
{
  const guint8 *bytes = (const guint8 *) self->control + self->control->data_offset;
  const guint64 head = __atomic_load_n (&self->control->data_head, __ATOMIC_ACQUIRE);

  for (guint64 tail = self->control->data_tail; tail < head;) {
    const gsize offset = tail % self->size;
    const gsize before_end = self->size - offset;
    /* Records are aligned to eight bytes, so a header never wraps. */
    const gsize size = ((const struct perf_event_header *) (bytes + offset))->size;

    if (size < sizeof (struct perf_event_header) || size > head - tail) {
      __atomic_store_n (&self->control->data_tail, head, __ATOMIC_RELEASE);
      return FALSE;
    }
    if (size <= before_end) {
      func (data, kp_cursor (bytes + offset, size));
    } else {
      memcpy (self->unwrapped, bytes + offset, before_end);
      memcpy (self->unwrapped + before_end, bytes, size - before_end);
      func (data, kp_cursor (self->unwrapped, size));
    }
    tail += size;
    __atomic_store_n (&self->control->data_tail, tail, __ATOMIC_RELEASE);
  }
  return TRUE;
}
