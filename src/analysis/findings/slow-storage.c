/* The guest waits for the storage behind a disk to read or write. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25

/* Storage that is quicker than this isn't slow, however long a guest keeps it busy. */
#define QUICK_NS KP_NS_PER_MS
#define QUICK_NS_PER_BYTE 2

/* It must have most of the guest's time, unless it takes so many times that. */
#define LEAST_SHARE 0.6
#define SLOW_IN_ANY_CASE 10

static KpMatch
match_blocking (const KpCase *vm)
{
  static const char *const blocking[] = {
    "*iomap_dio_rw_[k]",     "submit_bio_wait_[k]", "*blockdev_direct_IO_[k]",
    "blkdev_direct_IO_[k]",  "filemap_read_[k]",    "nfs_direct_wait_[k]",
    "nfs_file_direct_*_[k]", "fuse_*_iter_[k]",     NULL
  };

  return kp_case_match (vm, KP_EVENT_WAIT, ~KP_VCPUS, blocking);
}

/* Where the host has no I/O, that is what QEMU's thread leaves of the guest's time. */
static KpLoad
get_storage_load (const KpCase *vm, const KpDiskUse *disk, KpDiskOp op)
{
  const KpDiskTime *time = kp_case_get_disk_time (vm, disk);
  KpLoad load = kp_disk_get_asked (disk, 1u << op);

  if (disk->has_host_side)
    return kp_disk_get_served (disk, 1u << op);
  if (time->is_known)
    load.time_ns = kp_scale_down (load.time_ns, time->storage_ns,
                                  kp_disk_get_asked (disk, KP_ALL_OPS).time_ns);
  return load;
}

/* Returns: those kinds of request that were slow for their size. */
static KpLoad
measure_slow_requests (const KpCase *vm, const KpDiskUse *disk)
{
  KpLoad slow = { 0 };

  for (KpDiskOp op = KP_DISK_READ; op <= KP_DISK_WRITE; op++) {
    const KpLoad load = get_storage_load (vm, disk, op);
    const guint64 quick_ns = load.count * QUICK_NS + load.bytes * QUICK_NS_PER_BYTE;
    const gboolean is_most =
        (disk->has_guest_side || disk->has_qemu_side) &&
        (double) load.time_ns >= LEAST_SHARE * (double) kp_disk_get_asked (disk, 1u << op).time_ns;

    if (load.time_ns > quick_ns * (is_most ? 2 : SLOW_IN_ANY_CASE))
      kp_load_add (&slow, load);
  }
  return slow;
}

/* A worker may also be slow for want of a CPU or a lock. Asynchronous requests block no thread. */
static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 slow_ns = measure_slow_requests (vm, disk).time_ns;

  if (!disk->has_host_side)
    return vm->is_disk_explained[disk->number] ? 0 : slow_ns;
  return kp_disk_fact_is (disk, "aio", "native") || kp_disk_fact_is (disk, "aio", "io_uring") ||
                 match_blocking (vm).weight_ns >= slow_ns / 2
             ? slow_ns
             : 0;
}

static void
advise (const KpCase *vm, const KpDiskUse *disk, KpFinding *finding)
{
  const KpIoLimit limit = kp_io_limit_find (disk, vm->duration_ns, 0, 0);
  const char *image = kp_disk_get_fact (disk, "image");

  if (kp_disk_writes_through (disk) &&
      kp_disk_get_asked (disk, KP_WRITES).time_ns > kp_disk_get_asked (disk, KP_READS).time_ns)
    kp_finding_advise (
        finding,
        "With cache=%s, each write waits until it is durable; cache=none waits only at the guest's flushes.",
        kp_disk_get_fact (disk, "cache"));
  if (kp_disk_get_fact (disk, "backend") != NULL) {
    kp_finding_advise (
        finding,
        "Check the latency of the server behind it, and of the way there; or move the disk to nearer storage.");
    finding->trade_off = "On local storage, the VM can't migrate without copying its disk.";
  } else if (limit.folder != NULL) {
    kp_remedy_lift_io_limit (vm, &limit, finding);
  } else {
    kp_remedy_propose_in (
        vm,
        "See with 'iostat -x' what else loads the device behind {value}, or move {} to faster storage.",
        (KpVmChange){ KP_CHANGE_DISK_PLACE, .disk = disk,
                      .value = image != NULL ? image : "the image" },
        finding);
    finding->trade_off = "Copying the image loads both devices meanwhile.";
  }
}

gboolean
kp_rule_slow_storage (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  g_autofree char *storage = NULL;
  KpLoad slow;

  if (disk == NULL)
    return FALSE;
  slow = measure_slow_requests (vm, disk);
  storage = kp_disk_get_fact (disk, "backend") != NULL
                ? g_strdup_printf ("The storage (%s)", kp_disk_get_fact (disk, "backend"))
                : g_strdup ("The host's storage");
  if (slow.count == 0)
    kp_finding_describe (finding, cost_ns,
                         "%s is slow for disk %s: requests were under way for %s, and none ended.",
                         storage, disk->name, kp_figure_time (slow.time_ns).text);
  else
    kp_finding_describe (finding, cost_ns,
                         "%s is slow for disk %s: %s requests took %s each there.", storage,
                         disk->name, kp_figure_count (slow.count).text,
                         kp_figure_each (slow.time_ns, slow.count).text);
  kp_finding_add_evidence (finding, "requests", slow.count);
  kp_finding_add_evidence (finding, disk->has_host_side ? "host_ns" : "storage_ns", slow.time_ns);
  if (disk->has_guest_side)
    kp_finding_add_evidence (finding, "guest_ns", kp_disk_get_asked (disk, KP_TRANSFERS).time_ns);
  if (disk->has_host_side)
    kp_finding_add_evidence (finding, "blocked_ns", match_blocking (vm).weight_ns);
  kp_finding_prove (finding, kp_case_match_requests (vm, disk, KP_TRANSFERS, cost_ns));
  advise (vm, disk, finding);
  return TRUE;
}
