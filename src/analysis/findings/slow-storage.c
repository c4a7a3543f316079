/* The host's own storage is slow to read or write. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25
/* What a healthy hard disk manages. */
#define FAIR_SEEK_NS (10 * KP_NS_PER_MS)
#define FAIR_NS_PER_BYTE 10

/* Returns: the time of those kinds of request that were slow for their size. */
static KpHistogram
measure_slow_requests (const KpDiskUse *disk)
{
  KpHistogram slow = { 0 };

  for (KpDiskOp op = KP_DISK_READ; op <= KP_DISK_WRITE; op++) {
    const KpDiskTraffic *traffic = &disk->ops[op];

    if (traffic->latency.sum >
        traffic->latency.count * FAIR_SEEK_NS + traffic->size.sum * FAIR_NS_PER_BYTE)
      kp_histogram_merge (&slow, &traffic->latency);
  }
  return slow;
}

static void
advise (const KpCase *vm, const KpDiskUse *disk, KpFinding *finding)
{
  const KpLimit limit = kp_remedy_find_limit (vm, "io.max", NULL);
  const char *image = kp_disk_get_fact (vm->profile, disk->number, "image");

  if (limit.folder != NULL) {
    g_autofree char *no_limit = g_strdup_printf ("%.*s rbps=max wbps=max riops=max wiops=max",
                                                 (int) strcspn (limit.value, " "), limit.value);

    kp_finding_advise (finding, "A cgroup limits its I/O (%s). Raise that, %s.", limit.value,
                       kp_remedy_is_domain_limit (vm, &limit) ? "in <blkiotune>"
                                                              : "in whatever set it");
    finding->command = kp_remedy_write_limit (&limit, no_limit);
    finding->trade_off = "The VM can then crowd out others on the same storage.";
  } else {
    kp_finding_advise (
        finding,
        "See with 'iostat -x' what else loads the device behind %s, or move %s to faster storage.",
        image != NULL ? image : "the image",
        kp_remedy_pick (vm, "the disk's <source>", "the image"));
    finding->trade_off = "Copying the image loads both devices meanwhile.";
  }
}

/* A worker may also be slow for want of a CPU or a lock. Asynchronous requests block no thread. */
static gboolean
is_storage_to_blame (const KpCase *vm, const KpDiskUse *disk, guint64 slow_ns, guint64 blocked_ns)
{
  const char *aio = kp_disk_get_fact (vm->profile, disk->number, "aio");

  return g_strcmp0 (aio, "native") == 0 || g_strcmp0 (aio, "io_uring") == 0 ||
         blocked_ns >= slow_ns / 2;
}

gboolean
kp_rule_slow_storage (KpCase *vm, KpFinding *finding)
{
  static const char *const blocking[] = {
    "*iomap_dio_rw_[k]",     "submit_bio_wait_[k]", "*blockdev_direct_IO_[k]",
    "blkdev_direct_IO_[k]",  "filemap_read_[k]",    "nfs_direct_wait_[k]",
    "nfs_file_direct_*_[k]", "fuse_*_iter_[k]",     NULL
  };
  const KpMatch blocked = kp_case_match (vm, KP_EVENT_WAIT, ~KP_VCPUS, blocking);
  const KpDiskUse *worst = NULL;
  KpHistogram slow = { 0 };

  for (guint i = 0; i < vm->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (vm->disks, KpDiskUse, i);
    const KpHistogram own = measure_slow_requests (disk);

    if (own.sum > slow.sum && is_storage_to_blame (vm, disk, own.sum, blocked.weight_ns)) {
      slow = own;
      worst = disk;
    }
  }
  if (worst == NULL || !kp_case_reaches (vm, slow.sum, LEAST_PERCENT))
    return FALSE;
  if (slow.count == 0)
    kp_finding_describe (
        finding, slow.sum,
        "The host's storage is slow for disk %s: requests were under way for %s, and none ended.",
        worst->name, kp_figure_time (slow.sum).text);
  else
    kp_finding_describe (finding, slow.sum,
                         "The host's storage is slow for disk %s: %s requests took %s each.",
                         worst->name, kp_figure_count (slow.count).text,
                         kp_figure_time (slow.sum / slow.count).text);
  kp_finding_add_evidence (finding, "requests", slow.count);
  kp_finding_add_evidence (finding, "host_ns", slow.sum);
  kp_finding_add_evidence (finding, "blocked_ns", blocked.weight_ns);
  kp_finding_prove (finding, &blocked);
  advise (vm, worst, finding);
  return TRUE;
}
