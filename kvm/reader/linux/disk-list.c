#include "kvm/reader/linux/disk-list.h"

#include <string.h>

#include "kvm/reader/linux/peek.h"

#define MAX_BACKING_DEVICES 4096
#define MAX_PARENTS 24
#define MAX_NAME_LENGTH 31
#define MAX_SCAN_STEPS 16384
#define MAX_BYTES_PER_REFRESH (8 << 20)

/* A disk is on the list a moment before it is whole, and may get other queues later. */
#define REFRESHES_PER_SURVEY 10

/* In the pointer of a per-CPU reference count, while its CPUs don't count by themselves. */
#define COUNT_IS_SHARED 3

typedef struct {
  KpGuestDisk disk;
  KpBlockDisk block;
  guint64 backing_gva;
} Entry;

struct _KpDiskList {
  KpMemory *memory;
  KpBlockLayout *layout;
  const KpKernelTypes *types;
  guint64 list_gva;
  guint64 last_id_gva;
  guint64 clock_gva;
  guint64 first_last_id;
  guint64 last_id;
  guint n_refreshes_left; /* Until the next survey. */
  Entry entries[KP_MAX_GUEST_DISKS];
};

static KpMember
member (const KpDiskList *self, const char *type, const char *path)
{
  return kp_kernel_types_find_member (self->types, type, path);
}

static guint64
read_member (const KpDiskList *self, guint64 gva, const char *type, const char *path)
{
  const KpMember found = member (self, type, path);

  return gva != 0 && found.size > 0
             ? kp_memory_read_number (self->memory, gva + found.offset, found.size)
             : 0;
}

static gboolean
is_numbered (const char *name, const char *prefix)
{
  return g_str_has_prefix (name, prefix) && g_ascii_isdigit (name[strlen (prefix)]);
}

/* From the disk upwards, the names are as in sysfs: 0:0:0:1, virtio2, 0000:00:05.0. */
static void
take_parent (KpDiskAddress *address, const char *name)
{
  g_autofree char *below = g_strdup (address->pci);
  const char *after_host = name + strcspn (name, ":");

  if (g_pattern_match_simple ("????:??:??.?", name)) {
    g_snprintf (address->pci, sizeof address->pci, "/%s%s", name + strlen ("0000:00:"), below);
  } else if (g_pattern_match_simple ("*:*:*:*", name)) {
    g_strlcpy (address->unit, after_host + 1, sizeof address->unit);
    address->bus = KP_BUS_SCSI;
  } else if (is_numbered (name, "virtio") && address->bus == KP_BUS_OTHER) {
    address->bus = KP_BUS_VIRTIO;
  } else if (is_numbered (name, "ata")) {
    address->bus = KP_BUS_ATA;
  } else if (is_numbered (name, "nvme")) {
    address->bus = KP_BUS_NVME;
  } else if (is_numbered (name, "session") || is_numbered (name, "usb")) {
    address->bus = KP_BUS_OTHER;
  }
}

/* CD drives count as no disks. */
static KpDiskAddress
read_address (const KpDiskList *self, guint64 device_gva)
{
  KpDiskAddress address = { KP_BUS_OTHER };

  for (guint i = 0; i < MAX_PARENTS && device_gva != 0; i++) {
    g_autofree char *name = kp_memory_read_string (
        self->memory, read_member (self, device_gva, "device", "kobj.name"), MAX_NAME_LENGTH);

    if (name == NULL || (i == 0 && is_numbered (name, "sr")))
      return (KpDiskAddress){ KP_BUS_OTHER };
    if (i > 0)
      take_parent (&address, name);
    device_gva = read_member (self, device_gva, "device", "parent");
  }
  return address;
}

/* Until Linux 5.10, the part that stands for the whole disk lay within its gendisk. */
static guint64
read_part (const KpDiskList *self, guint64 device_gva, Entry *entry)
{
  const KpMember inner = member (self, "gendisk", "part0.__dev");
  const guint64 part_gva = device_gva - member (self, "block_device", "bd_device").offset;
  const guint64 gendisk_gva = device_gva - inner.offset;

  if (inner.size > 0) {
    entry->block.stats_gva = read_member (self, gendisk_gva, "gendisk", "part0.dkstats");
    return gendisk_gva;
  }
  entry->block.stats_gva = read_member (self, part_gva, "block_device", "bd_stats");
  return read_member (self, part_gva, "block_device", "bd_disk");
}

/* Each disk has a backing_dev_info, whose owner is its device. Returns: whether this is one. */
static gboolean
read_entry (const KpDiskList *self, guint64 backing_gva, Entry *entry)
{
  const guint64 device_gva = read_member (self, backing_gva, "backing_dev_info", "owner");
  guint64 set_gva;

  *entry = (Entry){ { read_member (self, backing_gva, "backing_dev_info", "id"),
                      read_address (self, device_gva) },
                    .backing_gva = backing_gva };
  if (entry->disk.address.bus == KP_BUS_OTHER)
    return FALSE;
  entry->block.queue_gva =
      read_member (self, read_part (self, device_gva, entry), "gendisk", "queue");
  set_gva = read_member (self, entry->block.queue_gva, "request_queue", "tag_set");
  entry->block.tags_gva = read_member (self, set_gva, "blk_mq_tag_set", "tags");
  entry->block.n_queues = read_member (self, set_gva, "blk_mq_tag_set", "nr_hw_queues");
  entry->disk.is_new = entry->disk.id > self->first_last_id;
  return entry->block.n_queues > 0;
}

/* A disk keeps its index for as long as it is there. */
static void
enter (KpDiskList *self, const Entry *entry)
{
  Entry *place = NULL;

  for (guint i = KP_MAX_GUEST_DISKS; i-- > 0;) {
    if (self->entries[i].backing_gva == entry->backing_gva) {
      place = &self->entries[i];
      break;
    }
    if (self->entries[i].backing_gva == 0)
      place = &self->entries[i];
  }
  if (place != NULL)
    *place = *entry;
}

static void
survey (KpDiskList *self)
{
  const guint32 link_offset = member (self, "backing_dev_info", "bdi_list").offset;
  guint64 link_gva = kp_peek (self->memory, self->list_gva);

  for (guint i = 0; i < MAX_BACKING_DEVICES && link_gva != self->list_gva && link_gva != 0; i++) {
    Entry entry;

    if (read_entry (self, link_gva - link_offset, &entry))
      enter (self, &entry);
    link_gva = kp_peek (self->memory, link_gva);
  }
}

static gboolean
is_still_there (const KpDiskList *self, const Entry *entry)
{
  return read_member (self, entry->backing_gva, "backing_dev_info", "dev") != 0 &&
         read_member (self, entry->backing_gva, "backing_dev_info", "id") == entry->disk.id;
}

gboolean
kp_disk_list_refresh (KpDiskList *self)
{
  const KpBlockLayout before = *self->layout;
  guint64 last_id;

  kp_memory_forget (self->memory);
  kp_memory_set_allowance (self->memory, MAX_BYTES_PER_REFRESH);
  for (Entry *entry = self->entries; entry < self->entries + KP_MAX_GUEST_DISKS; entry++)
    if (entry->backing_gva != 0 && !is_still_there (self, entry))
      *entry = (Entry){ 0 };

  last_id = kp_peek (self->memory, self->last_id_gva);
  if (last_id != self->last_id || self->n_refreshes_left-- == 0) {
    self->n_refreshes_left = last_id != self->last_id ? 0 : REFRESHES_PER_SURVEY;
    self->last_id = last_id;
    survey (self);
  }

  self->layout->n_disks = 0;
  for (guint i = 0; i < KP_MAX_GUEST_DISKS; i++) {
    self->layout->disks[i] = self->entries[i].block;
    if (self->entries[i].backing_gva != 0)
      self->layout->n_disks = i + 1;
  }
  return memcmp (before.disks, self->layout->disks, sizeof before.disks) != 0;
}

KpDiskList *
kp_disk_list_new (const KpMachine *machine, KpGuestLayout *layout, const KpKallsyms *symbols,
                  const KpKernelTypes *types)
{
  KpDiskList *self = g_new0 (KpDiskList, 1);

  self->memory = kp_memory_new (machine);
  self->layout = &layout->block;
  self->types = types;
  kp_memory_set_paging (self->memory, layout->paging);
  kp_kallsyms_find (symbols, "bdi_list", &self->list_gva);
  kp_kallsyms_find (symbols, "bdi_id_cursor", &self->last_id_gva);
  kp_kallsyms_find (symbols, "last_jiffies_update", &self->clock_gva);
  self->first_last_id = self->last_id = kp_peek (self->memory, self->last_id_gva);
  kp_disk_list_refresh (self);
  return self;
}

void
kp_disk_list_free (KpDiskList *self)
{
  if (self == NULL)
    return;
  kp_memory_free (self->memory);
  g_free (self);
}

const KpGuestDisk *
kp_disk_list_get (const KpDiskList *self, guint index)
{
  return self->entries[index].backing_gva != 0 ? &self->entries[index].disk : NULL;
}

/* Adds up the words of a per-CPU variable. */
static gboolean
sum_cpus (const KpDiskList *self, guint64 gva, __u64 *sums, gsize n_words)
{
  guint64 words[sizeof (KpDiskStats) / sizeof (guint64)];

  memset (sums, 0, n_words * sizeof *sums);
  for (guint cpu = 0; cpu < self->layout->n_cpus; cpu++) {
    const guint64 base = kp_peek (self->memory, self->layout->cpu_bases_gva + cpu * sizeof base);

    if (!kp_memory_read (self->memory, base + gva, words, n_words * sizeof *words))
      return FALSE;
    for (gsize i = 0; i < n_words; i++)
      sums[i] += words[i];
  }
  return TRUE;
}

/* Each request holds a reference to its queue, so an idle disk's many tags need not be read. */
static gboolean
may_have_requests (const KpDiskList *self, const KpBlockDisk *disk)
{
  const guint64 count_gva =
      read_member (self, disk->queue_gva, "request_queue", "q_usage_counter.percpu_count_ptr");
  __u64 count;

  return (count_gva & COUNT_IS_SHARED) || !sum_cpus (self, count_gva, &count, 1) || count != 0;
}

/* In this order, a request that ends meanwhile is counted late rather than twice. */
gboolean
kp_disk_list_look (KpDiskList *self, guint index, KpQueueSight *sight)
{
  const KpBlockDisk *disk = &self->entries[index].block;
  KpQueueScan scan = { index, index + 1 };
  KpScanStep step = KP_SCAN_GOES_ON;

  sight->queue_gva = disk->queue_gva;
  sight->n_requests = 0;
  if (!sum_cpus (self, disk->stats_gva, (__u64 *) &sight->ended,
                 sizeof sight->ended / sizeof (guint64)))
    return FALSE;
  if (!may_have_requests (self, disk))
    return TRUE;
  for (guint i = 0; i < MAX_SCAN_STEPS && step != KP_SCAN_DONE; i++) {
    step = kp_scan_step (&scan, self->layout, self->memory);
    if (step == KP_SCAN_HAS_ONE && sight->n_requests < KP_MAX_SEEN_REQUESTS)
      sight->requests[sight->n_requests++] =
          (KpSeenRequest){ scan.request.start_ns, scan.request.size, scan.request.op };
  }
  return TRUE;
}

guint64
kp_disk_list_read_clock (KpDiskList *self)
{
  return kp_peek (self->memory, self->clock_gva);
}
