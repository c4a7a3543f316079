/* Discards or zero writes keep a disk's storage busy. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15
#define OPS (KP_DISCARDS | KP_ZEROS)

/* Where only the guest's time is known, one is slow if it takes so many times as long as the rest.
 */
#define LEAST_RATIO 3
#define FAIR_NS (2 * KP_NS_PER_MS)

/* qcow2 zeroes its new clusters too, so without the guest's word only discards are the guest's. */
static KpLoad
get_load (const KpDiskUse *disk)
{
  if (disk->has_guest_side)
    return kp_disk_get_guest_load (disk, OPS);
  return kp_disk_get_served (disk, kp_disk_fact_is (disk, "format", "raw") ? OPS : KP_DISCARDS);
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const KpLoad own = get_load (disk), all = kp_disk_get_asked (disk, KP_ALL_OPS);
  const guint64 usual_ns =
      kp_excess (all.time_ns, own.time_ns) / MAX (kp_excess (all.count, own.count), 1);
  const gboolean has_zeros = kp_disk_get_asked (disk, KP_ZEROS).time_ns > 0;
  const guint64 host_ns = kp_disk_get_served (disk, has_zeros ? OPS : KP_DISCARDS).time_ns;

  if (disk->has_host_side)
    return kp_case_reaches (vm, MIN (host_ns, own.time_ns), LEAST_PERCENT) ? own.time_ns : 0;
  return own.time_ns / MAX (own.count, 1) >= MAX (LEAST_RATIO * usual_ns, FAIR_NS) ? own.time_ns
                                                                                   : 0;
}

gboolean
kp_rule_slow_discard (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  gboolean are_zeros;
  KpLoad own;

  if (disk == NULL)
    return FALSE;
  own = get_load (disk);
  are_zeros = 2 * kp_disk_get_asked (disk, KP_ZEROS).time_ns > own.time_ns;
  kp_finding_describe (finding, cost_ns, "%s hold disk %s up: %s of them took %s in all.",
                       are_zeros ? "Zero writes" : "Discards", disk->name,
                       kp_figure_count (own.count).text, kp_figure_time (own.time_ns).text);
  kp_finding_add_evidence (finding, "requests", own.count);
  kp_finding_add_evidence (finding, "time_ns", own.time_ns);
  if (disk->has_host_side)
    kp_finding_add_evidence (finding, "host_ns", kp_disk_get_served (disk, OPS).time_ns);
  kp_finding_prove (finding, kp_case_match_requests (vm, disk, OPS, cost_ns));
  if (are_zeros) {
    kp_finding_advise (
        finding,
        "Zero less in the guest, or at a quiet hour; or move the disk to storage that zeroes without writing.");
    finding->trade_off = "Space that isn't zeroed keeps its old data.";
  } else {
    kp_finding_advise (finding,
                       "In the guest, mount without 'discard', and run fstrim at a quiet hour.");
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_NO_DISCARDS, .disk = disk }, finding);
    finding->trade_off = "The image then keeps the room that the guest has freed.";
  }
  return TRUE;
}
