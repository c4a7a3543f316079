/* Copies through the host's page cache, or its limit on dirty pages, hold disk I/O up. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 35

/* Returns: (nullable): the cached disk that the host spent most time on. */
static const KpDiskUse *
find_disk (const KpCase *vm)
{
  const KpDiskUse *busiest = NULL;
  guint64 most_ns = 0;

  for (guint i = 0; i < vm->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (vm->disks, KpDiskUse, i);
    const char *cache = kp_disk_get_fact (disk, "cache");
    const guint64 time_ns = kp_disk_get_served (disk, KP_TRANSFERS).time_ns;

    if (kp_disk_get_fact (disk, "backend") == NULL && g_strcmp0 (cache, "none") != 0 &&
        g_strcmp0 (cache, "directsync") != 0 && time_ns >= most_ns) {
      most_ns = time_ns;
      busiest = disk;
    }
  }
  return busiest;
}

gboolean
kp_rule_host_page_cache (KpCase *vm, KpFinding *finding)
{
  static const char *const copying[] = { "generic_perform_write_[k]", "*_buffered_write*_[k]",
                                         "filemap_read_[k]", NULL };
  static const char *const stalling[] = { "balance_dirty_pages_[k]", NULL };
  const KpMatch copies = kp_case_match (vm, KP_EVENT_CPU, ~KP_VCPUS, copying);
  const KpMatch stalls = kp_case_match (vm, KP_EVENT_WAIT, ~KP_VCPUS, stalling);
  const guint64 cost_ns = copies.weight_ns + stalls.weight_ns;
  const gboolean is_stalled = stalls.weight_ns > copies.weight_ns;
  const KpDiskUse *disk = find_disk (vm);

  if (disk == NULL || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "Disk %s goes through the host's page cache (cache=%s). In %s, QEMU spent %s %s.", disk->name,
      kp_disk_get_fact (disk, "cache") != NULL ? kp_disk_get_fact (disk, "cache") : "writeback",
      kp_figure_time (vm->duration_ns).text,
      kp_figure_time (MAX (copies.weight_ns, stalls.weight_ns)).text,
      is_stalled ? "stalled at the limit on dirty pages" : "of CPU time copying");
  vm->is_disk_explained[disk->number] = TRUE;
  kp_finding_add_evidence (finding, "copying_ns", copies.weight_ns);
  kp_finding_add_evidence (finding, "dirty_limit_ns", stalls.weight_ns);
  kp_finding_prove (finding, is_stalled ? stalls : copies);
  kp_remedy_propose_in (vm, "Bypass it with {}, and restart the VM.",
                        (KpVmChange){ KP_CHANGE_NO_CACHE, .disk = disk }, finding);
  finding->trade_off =
      "That can be slower: every read and write then waits for the device. Compare with 'kvmprof diff'.";
  return TRUE;
}
