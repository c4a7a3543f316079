/* Reads of a compressed image unpack a whole cluster each. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

/* The samples don't say which disk they are for. Only an image with a format can be compressed, so
 * those share the time, by what the guest read. */
static gboolean
may_be_compressed (const KpDiskUse *disk)
{
  return !kp_disk_fact_is (disk, "format", "raw") && !kp_disk_fact_is (disk, "format", "luks");
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 work_ns = kp_case_sum_work (vm, KP_WORK_DECOMPRESSING);
  const KpLoad served = kp_disk_get_served (disk, KP_READS);
  guint64 n_reads = 0;

  if (!may_be_compressed (disk) || !kp_case_reaches (vm, work_ns, 2))
    return 0;
  for (guint i = 0; i < vm->disks->len; i++)
    if (may_be_compressed (&g_array_index (vm->disks, KpDiskUse, i)))
      n_reads += kp_disk_get_asked (&g_array_index (vm->disks, KpDiskUse, i), KP_READS).count;
  return kp_case_weigh_work (
             vm, disk, KP_READS,
             kp_scale_down (work_ns, kp_disk_get_asked (disk, KP_READS).count, n_reads)) +
         kp_scale_down (served.time_ns, kp_disk_get_extra (disk, KP_DISK_READ).bytes, served.bytes);
}

gboolean
kp_rule_compressed_image (KpCase *vm, KpFinding *finding)
{
  const KpMatch work = kp_case_match_work (vm, KP_WORK_DECOMPRESSING);
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  const char *image;
  KpLoad asked;

  if (disk == NULL)
    return FALSE;
  image = kp_disk_get_fact (disk, "layer.1") != NULL ? "the compressed file of its backing chain"
                                                     : "the image";
  asked = kp_disk_get_asked (disk, KP_READS);
  kp_finding_describe (
      finding, cost_ns,
      "Disk %s has compressed clusters, and a read unpacks a whole one: QEMU spent %s of "
      "CPU time on that, for %s reads of %s each.",
      disk->name, kp_figure_time (work.weight_ns).text, kp_figure_count (asked.count).text,
      kp_figure_bytes (asked.bytes / MAX (asked.count, 1)).text);
  kp_finding_add_evidence (finding, "decompressing_ns", work.weight_ns);
  kp_finding_add_evidence (finding, "reads", asked.count);
  kp_finding_prove_by_work (finding, work, work.weight_ns);
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_UNPACK_IMAGE, .disk = disk, .value = image },
                     finding);
  finding->trade_off = "The copy takes more room on the host.";
  return TRUE;
}
