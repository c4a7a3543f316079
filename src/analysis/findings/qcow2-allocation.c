/* The first write to a cluster of qcow2's must allocate it, and fill what the guest didn't write.
 */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 20
#define USUAL_CLUSTER_SIZE 65536

/* Of the recording, in zeroing clusters, for a profile that has no count of those. */
#define LEAST_STACK_PERCENT 2

/* Returns: how many clusters were filled by writing more than the guest did. */
static guint64
count_copies (const KpDiskUse *disk)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_WRITES);
  const KpLoad extra = kp_disk_get_extra (disk, KP_DISK_WRITE);

  /* The extra requests are the tables', and counters are read at slightly different times. */
  return kp_excess (extra.bytes, extra.count * USUAL_CLUSTER_SIZE + asked.bytes / 5) /
         USUAL_CLUSTER_SIZE;
}

static guint64
count_allocations (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 n_zeroed = kp_excess (kp_disk_get_served (disk, KP_ZEROS).count,
                                      kp_disk_get_guest_load (disk, KP_ZEROS).count);

  if (!kp_disks_count_discards (vm->profile) &&
      kp_case_reaches (vm, kp_case_sum_work (vm, KP_WORK_ALLOCATING), LEAST_STACK_PERCENT))
    return kp_disk_count_data_writes (disk);
  return MAX (n_zeroed, count_copies (disk));
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 n_writes = kp_disk_count_data_writes (disk),
                n_allocations = count_allocations (vm, disk);

  if (!kp_disk_fact_is (disk, "format", "qcow2") || vm->is_disk_explained[disk->number] ||
      n_allocations < n_writes / 20)
    return 0;
  return kp_scale_down (MAX (kp_disk_get_overhead_ns (disk, KP_DISK_WRITE),
                             kp_disk_get_served (disk, KP_ZEROS).time_ns),
                        n_allocations, n_writes);
}

gboolean
kp_rule_qcow2_allocation (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  gboolean is_copied;
  KpLoad asked;

  if (disk == NULL)
    return FALSE;
  asked = kp_disk_get_asked (disk, KP_WRITES);
  is_copied = count_copies (disk) > 0 && kp_disk_get_extra (disk, KP_DISK_READ).bytes >
                                             kp_disk_get_extra (disk, KP_DISK_WRITE).bytes / 2;
  kp_finding_describe (
      finding, cost_ns, "Writes to disk %s pay for %s: %s writes took %s each.", disk->name,
      is_copied ? "copying clusters from its backing file" : "allocating qcow2's clusters",
      kp_figure_count (asked.count).text, kp_figure_each (asked.time_ns, asked.count).text);
  kp_finding_add_evidence (finding, "writes", asked.count);
  kp_finding_add_evidence (finding, "write_ns", asked.time_ns);
  kp_finding_add_evidence (finding, "extra_written_bytes",
                           kp_disk_get_extra (disk, KP_DISK_WRITE).bytes);
  if (kp_disks_count_discards (vm->profile))
    kp_finding_add_evidence (finding, "allocations", count_allocations (vm, disk));
  kp_finding_prove (finding, kp_case_match_requests (vm, disk, KP_WRITES | KP_ZEROS, cost_ns));
  kp_remedy_propose_in (
      vm, "Each cluster pays once. To avoid it, {}.",
      (KpVmChange){ is_copied ? KP_CHANGE_NO_CLUSTER_COPIES : KP_CHANGE_PREALLOCATE_IMAGE, disk },
      finding);
  finding->trade_off =
      is_copied
          ? "Subclusters double the tables' size and need QEMU 5.2; a copy takes the base's room again."
          : "The image then takes its whole size on the host.";
  return TRUE;
}
