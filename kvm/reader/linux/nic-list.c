#include "kvm/reader/linux/nic-list.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>

#include "kvm/reader/linux/cpus.h"
#include "kvm/reader/linux/layout.h"
#include "kvm/reader/linux/peek.h"
#include "kvm/reader/linux/virtio-net.h"

#define MAX_DEVICES 4096
#define MAX_BYTES_PER_SURVEY (32 << 20)
#define MAX_TRIPS 512
#define TRAIL_LINES 4096
#define MAX_IRQS (2 * KP_MAX_NIC_QUEUES + 1)
#define N_VECTORS 256
#define PRIVATE_ALIGNMENT 32

/* A driver may ask for its interrupts only when its interface is brought up. */
#define POLLS_PER_SURVEY 10

#define BOTH_WAYS(counter) (3ull << (counter))

typedef struct {
  guint64 gva;
  guint64 index;
  gboolean is_virtio;
  char driver[32];
  char parent[32];
  guint64 irq_gvas[MAX_IRQS];
  guint n_irqs;
  guint64 n_looks, n_full;
} Nic;

/* A guint32 named after a member is its offset. */
typedef struct {
  guint32 net_devices, net_version, net_udp, net_tcp;
  guint32 link, name, index, type, mac, own_mac, features, parent, state, private;
  guint32 stats[KP_NET_LIMIT_DROPS], missed;
  guint32 device_name, device_driver, driver_name;
  guint32 irq_action, irq_count, action_name, action_next;
  KpMember net_udp6, core_stats, core_drops[KP_N_WAYS];
  guint64 segments, checksums, received_segments; /* Features. */
  gint32 udp_drops, tcp_drops[3];
} Shape;

struct _KpNicList {
  const KpKernel *kernel;
  const KpGuestLayout *layout;
  KpGlance *glance;
  KpMemory *memory; /* For surveys. */
  KpTrail *trail;
  Shape shape;
  guint64 net_gva;
  KpVirtioNet *virtio; /* (nullable) */
  gboolean has_tried_virtio;

  Nic nics[KP_MAX_GUEST_NICS];
  guint n_nics;
  gboolean has_surveyed;
  guint64 first_indexes; /* The highest of the first survey. */
  guint32 version;
  guint n_polls_left; /* Until the next survey; 0 if none is planned. */
};

static guint64
find_feature (const KpKernelTypes *types, const char *name)
{
  gint32 bit;

  return kp_kernel_types_find_constant (types, NULL, name, &bit) ? 1ull << (bit & 63) : 0;
}

/* Drops that the core makes were counted in the device itself until Linux 5.17. */
static void
describe_details (Shape *self, const KpKernelTypes *types)
{
  static const char *const drops[KP_N_WAYS] = { "rx_dropped", "tx_dropped" };
  static const char *const tcp_drops[] = { "LINUX_MIB_LISTENOVERFLOWS", "LINUX_MIB_TCPBACKLOGDROP",
                                           "LINUX_MIB_TCPRCVQDROP" };
  const guint32 size = kp_kernel_types_get_size (types, "net_device");

  self->private = (size + PRIVATE_ALIGNMENT - 1) / PRIVATE_ALIGNMENT * PRIVATE_ALIGNMENT;
  kp_kernel_types_find_offsets (types, &(KpWantedMember){ &self->private, "net_device", "priv" },
                                1);
  self->core_stats = kp_kernel_types_find_member (types, "net_device", "core_stats");
  for (KpNetWay way = 0; way < KP_N_WAYS; way++)
    self->core_drops[way] = kp_kernel_types_find_member (
        types, self->core_stats.size > 0 ? "net_device_core_stats" : "net_device", drops[way]);

  self->segments = find_feature (types, "NETIF_F_TSO_BIT");
  self->checksums =
      find_feature (types, "NETIF_F_HW_CSUM_BIT") | find_feature (types, "NETIF_F_IP_CSUM_BIT");
  self->received_segments =
      find_feature (types, "NETIF_F_GRO_HW_BIT") | find_feature (types, "NETIF_F_LRO_BIT");

  self->net_udp6 = kp_kernel_types_find_member (types, "net", "mib.udp_stats_in6");
  kp_kernel_types_find_constant (types, NULL, "UDP_MIB_RCVBUFERRORS", &self->udp_drops);
  for (gsize i = 0; i < G_N_ELEMENTS (tcp_drops); i++)
    kp_kernel_types_find_constant (types, NULL, tcp_drops[i], &self->tcp_drops[i]);
}

static gboolean
describe (Shape *self, const KpKernelTypes *types)
{
  const KpWantedMember wanted[] = {
    { &self->net_devices, "net", "dev_base_head" },
    { &self->net_version, "net", "dev_base_seq" },
    { &self->net_udp, "net", "mib.udp_statistics" },
    { &self->net_tcp, "net", "mib.net_statistics" },
    { &self->link, "net_device", "dev_list" },
    { &self->name, "net_device", "name" },
    { &self->index, "net_device", "ifindex" },
    { &self->type, "net_device", "type" },
    { &self->mac, "net_device", "dev_addr" },
    { &self->own_mac, "net_device", "perm_addr" },
    { &self->features, "net_device", "features" },
    { &self->parent, "net_device", "dev.parent" },
    { &self->state, "net_device", "state" },
    { &self->stats[KP_NET_PACKETS + KP_RX], "net_device", "stats.rx_packets" },
    { &self->stats[KP_NET_PACKETS + KP_TX], "net_device", "stats.tx_packets" },
    { &self->stats[KP_NET_BYTES + KP_RX], "net_device", "stats.rx_bytes" },
    { &self->stats[KP_NET_BYTES + KP_TX], "net_device", "stats.tx_bytes" },
    { &self->stats[KP_NET_DROPS + KP_RX], "net_device", "stats.rx_dropped" },
    { &self->stats[KP_NET_DROPS + KP_TX], "net_device", "stats.tx_dropped" },
    { &self->missed, "net_device", "stats.rx_missed_errors" },
    { &self->device_name, "device", "kobj.name" },
    { &self->device_driver, "device", "driver" },
    { &self->driver_name, "device_driver", "name" },
    { &self->irq_action, "irq_desc", "action" },
    { &self->irq_count, "irq_desc", "tot_count" },
    { &self->action_name, "irqaction", "name" },
    { &self->action_next, "irqaction", "next" },
  };

  if (!kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)))
    return FALSE;
  describe_details (self, types);
  return TRUE;
}

KpNicList *
kp_nic_list_new (const KpMachine *machine, const KpKernel *kernel, KpGlance *glance)
{
  g_autofree KpNicList *self = g_new0 (KpNicList, 1);

  self->net_gva = kp_layout_find_symbol (kp_kernel_get_symbols (kernel), "init_net");
  if (self->net_gva == 0 || !describe (&self->shape, kp_kernel_get_types (kernel)))
    return NULL;
  self->kernel = kernel;
  self->layout = kp_kernel_get_layout (kernel);
  self->glance = glance;
  self->trail = kp_trail_new (TRAIL_LINES);
  self->memory = kp_memory_new (machine);
  kp_memory_set_paging (self->memory, self->layout->paging);
  return g_steal_pointer (&self);
}

void
kp_nic_list_free (KpNicList *self)
{
  if (self == NULL)
    return;
  g_free (self->virtio);
  kp_memory_free (self->memory);
  kp_trail_free (self->trail);
  g_free (self);
}

static void
copy_text (const KpNicList *self, guint64 pointer_gva, char *text, gsize size)
{
  g_autofree char *found =
      kp_memory_read_string (self->memory, kp_peek (self->memory, pointer_gva), size - 1);

  g_strlcpy (text, found != NULL ? found : "", size);
}

/* Bridges, tunnels and the like have no parent. Returns: whether it is an interface of the VM's. */
static gboolean
identify (KpNicList *self, guint64 gva, Nic *nic)
{
  const Shape *shape = &self->shape;
  const guint64 parent_gva = kp_peek (self->memory, gva + shape->parent);

  if (parent_gva == 0 ||
      kp_memory_read_number (self->memory, gva + shape->type, sizeof (guint16)) != ARPHRD_ETHER)
    return FALSE;
  *nic = (Nic){ gva, kp_memory_read_number (self->memory, gva + shape->index, sizeof (guint32)) };
  copy_text (self, parent_gva + shape->device_name, nic->parent, sizeof nic->parent);
  copy_text (self, kp_peek (self->memory, parent_gva + shape->device_driver) + shape->driver_name,
             nic->driver, sizeof nic->driver);
  nic->is_virtio = g_str_equal (nic->driver, KP_VIRTIO_NET);
  if (nic->is_virtio && !self->has_tried_virtio) {
    self->virtio = kp_virtio_net_describe (self->kernel, self->memory);
    self->has_tried_virtio = TRUE;
  }
  return !nic->is_virtio || self->virtio == NULL ||
         kp_virtio_net_owns (self->virtio, self->memory, gva, gva + shape->private);
}

/* Such as "virtio2-input.0" or "eth0", but not "virtio2-config" or "eth01". */
static gboolean
is_irq_of (const KpNicList *self, const Nic *nic, const char *irq)
{
  g_autofree char *own =
      nic->is_virtio ? g_strdup (nic->parent)
                     : kp_memory_read_string (self->memory, nic->gva + self->shape.name, IFNAMSIZ);

  return own != NULL && own[0] != '\0' && g_str_has_prefix (irq, own) &&
         strchr ("-", irq[strlen (own)]) != NULL && !g_str_has_suffix (irq, "-config");
}

/* A line that devices share has no count for each. */
static void
claim_irq (KpNicList *self, guint64 irq_gva)
{
  const guint64 action_gva = kp_peek (self->memory, irq_gva + self->shape.irq_action);
  char name[64];

  if (action_gva == 0 || kp_peek (self->memory, action_gva + self->shape.action_next) != 0)
    return;
  copy_text (self, action_gva + self->shape.action_name, name, sizeof name);
  for (Nic *nic = self->nics; nic < self->nics + self->n_nics; nic++)
    if (nic->n_irqs < MAX_IRQS && is_irq_of (self, nic, name))
      nic->irq_gvas[nic->n_irqs++] = irq_gva;
}

/* Each CPU's table of vectors has had the same form in all versions, unlike the tree of IRQs. */
static void
find_irqs (KpNicList *self)
{
  const guint64 table_gva =
      kp_layout_find_symbol (kp_kernel_get_symbols (self->kernel), "vector_irq");
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  guint64 irq_gvas[N_VECTORS];

  for (guint cpu = 0; cpu < self->layout->block.n_cpus && self->n_nics > 0; cpu++) {
    const guint64 base =
        kp_peek (self->memory, self->layout->block.cpu_bases_gva + cpu * sizeof base);

    if (!kp_memory_read (self->memory, base + table_gva, irq_gvas, sizeof irq_gvas))
      return;
    for (guint i = 0; i < N_VECTORS && g_hash_table_size (seen) < MAX_DEVICES; i++)
      if (irq_gvas[i] != 0 && g_hash_table_add (seen, GSIZE_TO_POINTER (irq_gvas[i])))
        claim_irq (self, irq_gvas[i]);
  }
}

static void
survey (KpNicList *self)
{
  const guint64 list_gva = self->net_gva + self->shape.net_devices;
  g_autofree Nic *before = g_memdup2 (self->nics, sizeof self->nics);
  const guint n_before = self->n_nics;
  guint64 link_gva;

  kp_memory_set_allowance (self->memory, MAX_BYTES_PER_SURVEY);
  link_gva = kp_peek (self->memory, list_gva);
  self->n_nics = 0;
  for (guint i = 0;
       i < MAX_DEVICES && self->n_nics < KP_MAX_GUEST_NICS && link_gva != list_gva && link_gva != 0;
       i++, link_gva = kp_peek (self->memory, link_gva)) {
    Nic *nic = &self->nics[self->n_nics];

    if (!identify (self, link_gva - self->shape.link, nic))
      continue;
    self->n_nics++;
    if (!self->has_surveyed)
      self->first_indexes = MAX (self->first_indexes, nic->index);
    for (const Nic *known = before; known < before + n_before; known++)
      if (known->index == nic->index) {
        nic->n_looks = known->n_looks;
        nic->n_full = known->n_full;
      }
  }
  find_irqs (self);
  self->has_surveyed = TRUE;
  kp_memory_forget (self->memory);
}

static gboolean
is_up (const KpNicList *self, const Nic *nic)
{
  return kp_glance_u8 (self->glance, nic->gva + self->shape.state) & 1;
}

/* An interface is on the list a moment before it is whole, so each change is surveyed twice. */
static void
survey_if_due (KpNicList *self)
{
  const guint32 version = kp_glance_u32 (self->glance, self->net_gva + self->shape.net_version);
  const gboolean has_changed = !self->has_surveyed || version != self->version;

  for (const Nic *nic = self->nics; nic < self->nics + self->n_nics; nic++)
    if (nic->n_irqs == 0 && self->n_polls_left == 0 && is_up (self, nic))
      self->n_polls_left = POLLS_PER_SURVEY;
  if (has_changed || self->n_polls_left == 1)
    survey (self);
  self->n_polls_left = has_changed ? 1 : MAX (self->n_polls_left, 1) - 1;
  self->version = version;
}

static guint64
read_mac (KpGlance *glance, guint64 gva)
{
  return kp_memory_read_number (kp_glance_get_memory (glance), gva, ETH_ALEN);
}

static guint64
count_core_drops (const KpNicList *self, const Nic *nic, KpNetWay way)
{
  const Shape *shape = &self->shape;
  guint64 stats_gva;

  if (shape->core_drops[way].size == 0)
    return 0;
  if (shape->core_stats.size == 0)
    return kp_glance_u64 (self->glance, nic->gva + shape->core_drops[way].offset);
  stats_gva = kp_glance_u64 (self->glance, nic->gva + shape->core_stats.offset);
  return stats_gva != 0 ? kp_cpus_sum (self->glance, self->layout,
                                       stats_gva + shape->core_drops[way].offset, sizeof (guint64))
                        : 0;
}

static void
read_offloads (const KpNicList *self, const Nic *nic, KpNicReading *reading)
{
  const Shape *shape = &self->shape;
  const guint64 features = kp_glance_u64 (self->glance, nic->gva + shape->features);

  if (shape->segments != 0 && !(features & shape->segments))
    reading->lacks |= KP_LACKS_TX_SEGMENTS;
  if (shape->checksums != 0 && !(features & shape->checksums))
    reading->lacks |= KP_LACKS_TX_CHECKSUMS;
  if (nic->is_virtio && shape->received_segments != 0 && !(features & shape->received_segments))
    reading->lacks |= KP_LACKS_RX_SEGMENTS;
}

static void
read_virtio (KpNicList *self, Nic *nic, KpNicReading *reading)
{
  kp_virtio_net_read (self->virtio, self->glance, nic->gva + self->shape.private, reading);
  if (reading->n_queues == 0 || reading->queues[0].rings[KP_RX].size == 0)
    return;
  if (is_up (self, nic)) {
    kp_memory_set_allowance (self->memory, MAX_BYTES_PER_SURVEY);
    nic->n_looks++;
    nic->n_full += kp_virtio_net_is_full (reading, self->memory);
  }
  reading->row.values[KP_NET_RING_LOOKS] = nic->n_looks;
  reading->row.values[KP_NET_RING_FULL] = nic->n_full;
  reading->row.known |= 1 << KP_NET_RING_LOOKS | 1 << KP_NET_RING_FULL;
}

/* A driver that has counted no packet in the common place may have a place of its own. */
static void
read_nic (KpNicList *self, Nic *nic, KpNicReading *reading)
{
  const Shape *shape = &self->shape;
  KpGlance *glance = self->glance;
  KpNicRow *row = &reading->row;

  kp_glance_take_failure (glance);
  row->serial = nic->index;
  row->is_new = nic->index > self->first_indexes;
  reading->own_mac = read_mac (glance, nic->gva + shape->own_mac);
  reading->mac = read_mac (glance, kp_glance_u64 (glance, nic->gva + shape->mac));
  kp_memory_read (kp_glance_get_memory (glance), nic->gva + shape->name, reading->name,
                  sizeof reading->name - 1);
  g_strlcpy (reading->driver, nic->driver, sizeof reading->driver);
  read_offloads (self, nic, reading);

  for (gsize i = 0; i < G_N_ELEMENTS (shape->stats); i++)
    row->values[i] = kp_glance_u64 (glance, nic->gva + shape->stats[i]);
  row->values[KP_NET_DROPS + KP_RX] += kp_glance_u64 (glance, nic->gva + shape->missed);
  for (KpNetWay way = 0; way < KP_N_WAYS; way++)
    row->values[KP_NET_DROPS + way] += count_core_drops (self, nic, way);
  for (guint i = 0; i < nic->n_irqs; i++)
    row->values[KP_NET_INTERRUPTS] += kp_glance_u32 (glance, nic->irq_gvas[i] + shape->irq_count);
  if (nic->is_virtio && self->virtio != NULL)
    read_virtio (self, nic, reading);

  row->known |= BOTH_WAYS (KP_NET_PACKETS) | BOTH_WAYS (KP_NET_BYTES) | BOTH_WAYS (KP_NET_DROPS) |
                (nic->n_irqs > 0) << KP_NET_INTERRUPTS;
  if (kp_glance_take_failure (glance) || (nic->is_virtio && self->virtio == NULL)) {
    row->known = reading->n_queues = 0;
  } else if (!nic->is_virtio &&
             row->values[KP_NET_PACKETS + KP_RX] + row->values[KP_NET_PACKETS + KP_TX] == 0) {
    row->known = 0;
    row->is_new = TRUE;
  }
}

static guint64
sum_statistic (const KpNicList *self, guint32 table, gint32 index)
{
  const guint64 table_gva = kp_glance_u64 (self->glance, self->net_gva + table);

  return table_gva != 0 && index > 0
             ? kp_cpus_sum (self->glance, self->layout, table_gva + index * sizeof (guint64),
                            sizeof (guint64))
             : 0;
}

/* Its packets are those that all the interfaces have received. */
static void
read_socket_drops (const KpNicList *self, KpNetReading *reading)
{
  const Shape *shape = &self->shape;
  guint64 *values = reading->sockets.values;

  kp_glance_take_failure (self->glance);
  values[KP_NET_DROPS] = sum_statistic (self, shape->net_udp, shape->udp_drops);
  if (shape->net_udp6.size > 0)
    values[KP_NET_DROPS] += sum_statistic (self, shape->net_udp6.offset, shape->udp_drops);
  for (gsize i = 0; i < G_N_ELEMENTS (shape->tcp_drops); i++)
    values[KP_NET_DROPS] += sum_statistic (self, shape->net_tcp, shape->tcp_drops[i]);
  for (guint i = 0; i < reading->n_nics; i++)
    values[KP_NET_PACKETS] += reading->nics[i].row.values[KP_NET_PACKETS];
  if (!kp_glance_take_failure (self->glance) && shape->udp_drops > 0)
    reading->sockets.known = 1 << KP_NET_PACKETS | 1 << KP_NET_DROPS;
}

void
kp_nic_list_read (KpNicList *self, KpNetReading *reading)
{
  kp_glance_begin (self->glance, self->trail, MAX_TRIPS);
  survey_if_due (self);
  reading->n_nics = self->n_nics;
  for (guint i = 0; i < self->n_nics; i++)
    read_nic (self, &self->nics[i], &reading->nics[i]);
  if (self->n_nics > 0)
    read_socket_drops (self, reading);
  kp_glance_leave_trail (self->glance, self->trail);
}
