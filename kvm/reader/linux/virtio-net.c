#include "kvm/reader/linux/virtio-net.h"

#include "kvm/reader/linux/module-types.h"
#include "kvm/reader/linux/peek.h"

#define MAX_RING_SIZE 32768

/* A guest that keeps up refills a ring long before only this part of it is left. */
#define SCARCE_PART 8

/* Offsets in a receive_queue or a send_queue. */
typedef struct {
  guint32 in_device, size, ring, packets, bytes, kicks;
} Queue;

struct _KpVirtioNet {
  guint32 device, n_queues, n_used_queues, header_size, rx_drops;
  Queue queues[KP_N_WAYS];

  gboolean has_rings;
  guint32 ring_size, ring_descriptors, ring_available, ring_used;
  KpMember ring_layout; /* 0 for the usual one. */
};

static gboolean
describe_queues (KpVirtioNet *self, const KpKernelTypes *types)
{
  static const char *const names[KP_N_WAYS] = { "receive_queue", "send_queue" };
  const KpWantedMember wanted[] = {
    { &self->device, "virtnet_info", "dev" },
    { &self->n_queues, "virtnet_info", "max_queue_pairs" },
    { &self->n_used_queues, "virtnet_info", "curr_queue_pairs" },
    { &self->header_size, "virtnet_info", "hdr_len" },
    { &self->queues[KP_RX].in_device, "virtnet_info", "rq" },
    { &self->queues[KP_TX].in_device, "virtnet_info", "sq" },
    { &self->rx_drops, names[KP_RX], "stats.drops" },
  };

  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    Queue *queue = &self->queues[way];
    const KpWantedMember members[] = {
      { &queue->ring, names[way], "vq" },
      { &queue->packets, names[way], "stats.packets" },
      { &queue->bytes, names[way], "stats.bytes" },
      { &queue->kicks, names[way], "stats.kicks" },
    };

    queue->size = kp_kernel_types_get_size (types, names[way]);
    if (!kp_kernel_types_find_offsets (types, members, G_N_ELEMENTS (members)))
      return FALSE;
  }
  return kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

/* A vring_virtqueue begins with the virtqueue that its driver knows. */
static gboolean
describe_rings (KpVirtioNet *self, const KpKernelTypes *types)
{
  const KpWantedMember wanted[] = {
    { &self->ring_size, "vring_virtqueue", "split.vring.num" },
    { &self->ring_descriptors, "vring_virtqueue", "split.vring.desc" },
    { &self->ring_available, "vring_virtqueue", "split.vring.avail" },
    { &self->ring_used, "vring_virtqueue", "split.vring.used" },
  };

  self->ring_layout = kp_kernel_types_find_member (types, "vring_virtqueue", "packed_ring");
  if (self->ring_layout.size == 0)
    self->ring_layout = kp_kernel_types_find_member (types, "vring_virtqueue", "layout");
  return self->ring_layout.size > 0 &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

static gboolean
describe_from (KpVirtioNet *self, const KpKernel *kernel, KpMemory *memory, const char *module,
               gboolean (*describe) (KpVirtioNet *, const KpKernelTypes *))
{
  g_autoptr (KpKernelTypes) types = kp_module_types_read (kernel, memory, module);

  return describe (self, types != NULL ? types : kp_kernel_get_types (kernel));
}

KpVirtioNet *
kp_virtio_net_describe (const KpKernel *kernel, KpMemory *memory)
{
  KpVirtioNet self = { 0 };

  if (!describe_from (&self, kernel, memory, KP_VIRTIO_NET, describe_queues))
    return NULL;
  self.has_rings = describe_from (&self, kernel, memory, "virtio_ring", describe_rings);
  return g_memdup2 (&self, sizeof self);
}

gboolean
kp_virtio_net_owns (const KpVirtioNet *self, KpMemory *memory, guint64 device_gva,
                    guint64 private_gva)
{
  return kp_peek (memory, private_gva + self->device) == device_gva;
}

static KpVirtRing
read_ring (const KpVirtioNet *self, KpGlance *glance, guint64 ring_gva)
{
  const guint32 parts[] = { self->ring_descriptors, self->ring_available, self->ring_used };
  const guint32 size = kp_glance_u32 (glance, ring_gva + self->ring_size);
  guint64 gpas[G_N_ELEMENTS (parts)];

  if (!self->has_rings || kp_glance_u8 (glance, ring_gva + self->ring_layout.offset) != 0 ||
      size > MAX_RING_SIZE)
    return (KpVirtRing){ 0 };
  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    if (!kp_memory_translate (kp_glance_get_memory (glance),
                              kp_glance_u64 (glance, ring_gva + parts[i]), &gpas[i]))
      return (KpVirtRing){ 0 };
  return (KpVirtRing){ gpas[0], gpas[1], gpas[2], size };
}

static guint
read_u16 (KpGlance *glance, guint64 gva)
{
  return (guint16) kp_glance_u32 (glance, gva);
}

/* Queues that are no longer used still have their part in the totals. */
void
kp_virtio_net_read (const KpVirtioNet *self, KpGlance *glance, guint64 private_gva,
                    KpNicReading *reading)
{
  const guint n_queues = MIN (read_u16 (glance, private_gva + self->n_queues), G_MAXUINT8 + 1);
  guint64 *values = reading->row.values;

  reading->n_queues = MIN (read_u16 (glance, private_gva + self->n_used_queues), KP_MAX_NIC_QUEUES);
  reading->header_size = kp_glance_u8 (glance, private_gva + self->header_size);
  reading->row.known |= 1 << KP_NET_KICKS;
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    const Queue *queue = &self->queues[way];
    guint64 gva = kp_glance_u64 (glance, private_gva + queue->in_device);

    for (guint i = 0; i < n_queues; i++, gva += queue->size) {
      const guint64 n_packets = kp_glance_u64 (glance, gva + queue->packets);

      values[KP_NET_PACKETS + way] += n_packets;
      values[KP_NET_BYTES + way] += kp_glance_u64 (glance, gva + queue->bytes);
      values[KP_NET_KICKS] += kp_glance_u64 (glance, gva + queue->kicks);
      if (way == KP_RX)
        values[KP_NET_DROPS] += kp_glance_u64 (glance, gva + self->rx_drops);
      if (i >= reading->n_queues)
        continue;
      reading->queues[i].packets[way] = n_packets;
      reading->queues[i].rings[way] =
          read_ring (self, glance, kp_glance_u64 (glance, gva + queue->ring));
    }
  }
}

/* The host's index is read first, so a ring can only seem to have more room than it has. */
gboolean
kp_virtio_net_is_full (const KpNicReading *reading, KpMemory *memory)
{
  for (guint i = 0; i < reading->n_queues; i++) {
    const KpVirtRing *ring = &reading->queues[i].rings[KP_RX];
    guint16 used, available;

    if (ring->size > 0 &&
        kp_memory_fetch (memory, ring->used_gpa + KP_RING_INDEX, &used, sizeof used) &&
        kp_memory_fetch (memory, ring->available_gpa + KP_RING_INDEX, &available,
                         sizeof available) &&
        (guint16) (available - used) < ring->size / SCARCE_PART)
      return TRUE;
  }
  return FALSE;
}
