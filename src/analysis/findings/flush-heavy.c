/* Most of a disk's time goes to making writes durable. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15

static guint64
get_flush_ns (const KpDiskUse *disk)
{
  const guint64 flush_ns = disk->ops[KP_DISK_FLUSH].latency.sum;

  return flush_ns > kp_disk_get_transfer_ns (disk) ? flush_ns : 0;
}

gboolean
kp_rule_flush_heavy (KpCase *vm, KpFinding *finding)
{
  static const char *const flushes[] = { "*_fdatasync_[k]", "vfs_fsync_range_[k]",
                                         "*_sync_file_[k]", NULL };
  const KpDiskUse *worst = NULL;
  const KpHistogram *latency;
  const char *process;
  KpMatch match;

  for (guint i = 0; i < vm->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (vm->disks, KpDiskUse, i);

    if (worst == NULL || get_flush_ns (disk) > get_flush_ns (worst))
      worst = disk;
  }
  if (worst == NULL || !kp_case_reaches (vm, get_flush_ns (worst), LEAST_PERCENT))
    return FALSE;
  latency = &worst->ops[KP_DISK_FLUSH].latency;
  match = kp_case_match (vm, KP_EVENT_IO, KP_ANY_ROLE, flushes);
  process =
      match.heaviest != NULL ? kp_submitter_find (vm->selection, match.heaviest->stack) : NULL;
  if (latency->count == 0)
    kp_finding_describe (finding, latency->sum, "Disk %s spent %s on flushes, and none ended.",
                         worst->name, kp_figure_time (latency->sum).text);
  else
    kp_finding_describe (finding, latency->sum,
                         "Disk %s spends most of its time on flushes: %s of them, at %s each%s%s.",
                         worst->name, kp_figure_count (latency->count).text,
                         kp_figure_time (latency->sum / latency->count).text,
                         process != NULL ? ", for " : "", process != NULL ? process : "");
  kp_finding_add_evidence (finding, "flushes", latency->count);
  kp_finding_add_evidence (finding, "flush_ns", latency->sum);
  kp_finding_prove (finding, &match);
  kp_finding_advise (
      finding,
      "Sync less often in the guest, as with group commit, or move %s to storage that flushes faster.",
      kp_remedy_pick (vm, "the disk's <source>", "the image"));
  finding->trade_off = "Whatever is not yet synced is lost in a crash.";
  return TRUE;
}
