/* Most of a disk's time goes to making writes durable. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15

static KpLoad
get_flushes (const KpDiskUse *disk)
{
  return (disk->has_host_side ? kp_disk_get_served : kp_disk_get_asked) (disk, KP_FLUSHES);
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 flush_ns = get_flushes (disk).time_ns;
  const guint64 all_ns =
      (disk->has_host_side ? kp_disk_get_served : kp_disk_get_asked) (disk, KP_ALL_OPS).time_ns;

  return flush_ns > kp_excess (all_ns, flush_ns) ? flush_ns : 0;
}

static void
advise (const KpCase *vm, const KpDiskUse *disk, KpFinding *finding)
{
  if (kp_disk_writes_through (disk)) {
    kp_finding_advise (finding, "With cache=%s, QEMU flushes after every write.",
                       kp_disk_get_fact (disk, "cache"));
    kp_remedy_propose_in (vm, "Set {}, and restart the VM.",
                          (KpVmChange){ KP_CHANGE_NO_CACHE, .disk = disk }, finding);
    finding->trade_off =
        "Writes are then durable only once the guest flushes them, as any modern system does.";
    return;
  }
  kp_remedy_propose_in (
      vm,
      "Sync less often in the guest, as with group commit, or move {} to storage that flushes faster.",
      (KpVmChange){ KP_CHANGE_DISK_PLACE, .disk = disk }, finding);
  finding->trade_off = "Whatever is not yet synced is lost in a crash.";
}

gboolean
kp_rule_flush_heavy (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  const KpStackTotal *heaviest;
  const char *process;
  KpLoad flushes;
  KpMatch match;

  if (disk == NULL)
    return FALSE;
  flushes = get_flushes (disk);
  match = kp_case_match_io (vm, disk, KP_FLUSHES, 0);
  heaviest = kp_match_get_heaviest (match);
  process = heaviest != NULL ? kp_submitter_find (vm->selection, heaviest->stack) : NULL;
  if (flushes.count == 0)
    kp_finding_describe (finding, cost_ns, "Disk %s spent %s on flushes, and none ended.",
                         disk->name, kp_figure_time (flushes.time_ns).text);
  else
    kp_finding_describe (finding, cost_ns,
                         "Disk %s spends most of its time on flushes: %s of them, at %s each%s%s.",
                         disk->name, kp_figure_count (flushes.count).text,
                         kp_figure_each (flushes.time_ns, flushes.count).text,
                         process != NULL ? ", for " : "", process != NULL ? process : "");
  kp_finding_add_evidence (finding, "flushes", flushes.count);
  kp_finding_add_evidence (finding, "flush_ns", flushes.time_ns);
  kp_finding_prove (finding, match);
  advise (vm, disk, finding);
  return TRUE;
}
