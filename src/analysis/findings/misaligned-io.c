/* The guest writes parts of the host's blocks, so QEMU reads each first. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15
#define MAX_BLOCK_SIZE 4096
#define SECTOR_SIZE 512

/* Such a write grows by less than a block at each end, and stays one request. qcow2's copies are
 * larger, and its tables are written apart. */
static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const KpLoad reads = kp_disk_get_extra (disk, KP_DISK_READ),
               writes = kp_disk_get_extra (disk, KP_DISK_WRITE);
  const guint64 n_writes = kp_disk_count_data_writes (disk);

  if (reads.count == 0 || reads.count < n_writes / 5 || writes.count > n_writes / 10 ||
      reads.bytes / reads.count > 2 * MAX_BLOCK_SIZE ||
      writes.bytes < reads.count * SECTOR_SIZE / 2 || writes.bytes > reads.bytes + reads.bytes / 4)
    return 0;
  return kp_scale_down (kp_disk_get_overhead_ns (disk, KP_DISK_WRITE), reads.count, n_writes);
}

gboolean
kp_rule_misaligned_io (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  KpLoad reads;

  if (disk == NULL)
    return FALSE;
  reads = kp_disk_get_extra (disk, KP_DISK_READ);
  kp_finding_describe (
      finding, cost_ns,
      "Writes to disk %s don't fit the host's blocks, so QEMU reads, changes and writes "
      "them: %s extra reads for %s writes.",
      disk->name, kp_figure_count (reads.count).text,
      kp_figure_count (kp_disk_count_data_writes (disk)).text);
  kp_finding_add_evidence (finding, "writes", kp_disk_count_data_writes (disk));
  kp_finding_add_evidence (finding, "extra_reads", reads.count);
  kp_finding_add_evidence (finding, "extra_written_bytes",
                           kp_disk_get_extra (disk, KP_DISK_WRITE).bytes);
  kp_finding_prove (finding, kp_case_match_requests (vm, disk, KP_TRANSFERS, cost_ns));
  kp_finding_advise (finding, "Align the guest's partitions and writes to 4 KiB.");
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_SUIT_SMALL_WRITES, .disk = disk }, finding);
  finding->trade_off =
      "A file system keeps its alignment until it is made anew. Leave the logical block "
      "size alone on a disk that has data. The cache takes the host's memory.";
  return TRUE;
}
