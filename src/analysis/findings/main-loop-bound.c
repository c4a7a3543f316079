/* Disks run on QEMU's main loop, which holds the global lock that vCPUs need too. */
#include "src/analysis/findings/rules.h"

#define LEAST_LOCK_PERCENT 5
#define SATURATED_PERCENT 80
#define LEAST_REQUESTS_PER_S 20

static guint64
count_requests (const KpDiskUse *disk)
{
  return MAX (kp_disk_get_asked (disk, KP_ALL_OPS).count,
              kp_disk_get_served (disk, KP_ALL_OPS).count);
}

/* Returns: (nullable): the busiest disk without an iothread. */
static const KpDiskUse *
find_disk (const KpCase *vm)
{
  guint64 most = LEAST_REQUESTS_PER_S * vm->duration_ns / KP_NS_PER_S;
  const KpDiskUse *busiest = NULL;

  for (guint i = 0; i < vm->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (vm->disks, KpDiskUse, i);
    const char *bus = kp_disk_get_fact (disk, "bus");

    /* No other bus can have one. */
    if (bus != NULL && (strstr (bus, "virtio") != NULL || strstr (bus, "scsi") != NULL) &&
        kp_disk_get_fact (disk, "iothread") == NULL && count_requests (disk) >= most) {
      most = count_requests (disk);
      busiest = disk;
    }
  }
  return busiest;
}

static KpBudget
get_main_loop (const KpCase *vm)
{
  for (guint i = 0; i < vm->budgets->len; i++)
    if (g_array_index (vm->budgets, KpBudget, i).thread->role == KP_ROLE_MAIN)
      return g_array_index (vm->budgets, KpBudget, i);
  return (KpBudget){ NULL };
}

/* A loop that stands still for seconds isn't busy with requests. */
static gboolean
has_stalled (const KpCase *vm)
{
  for (guint i = 0; i < vm->findings->stalls->len; i++) {
    const KpStall *stall = &g_array_index (vm->findings->stalls, KpStall, i);

    if (stall->kind == KP_STALL_MAIN_LOOP || stall->cause == KP_CAUSE_GLOBAL_LOCK)
      return TRUE;
  }
  return FALSE;
}

gboolean
kp_rule_main_loop_bound (KpCase *vm, KpFinding *finding)
{
  static const char *const lock[] = { KP_GLOBAL_LOCK_FUNCTIONS, NULL };
  const KpDiskUse *disk = find_disk (vm);
  const KpMatch wait = kp_case_match (vm, KP_EVENT_WAIT, KP_VCPUS, lock);
  const guint64 lock_ns = kp_case_weigh_vcpu_time (vm, wait.weight_ns);
  const KpFinding *packets = kp_findings_find (vm->findings, "net-no-vhost");
  const KpBudget loop = get_main_loop (vm);
  const guint64 busy_ns = kp_budget_get_shown_ns (&loop, KP_PART_RUNNING) +
                          kp_excess (loop.parts_ns[KP_PART_BLOCKED], vm->findings->harm.stopped_ns);

  if (disk == NULL || has_stalled (vm) || (packets != NULL && packets->cost_ns > busy_ns / 2) ||
      !(kp_case_reaches (vm, lock_ns, LEAST_LOCK_PERCENT) ||
        kp_case_reaches (vm, busy_ns, SATURATED_PERCENT)))
    return FALSE;
  /* While the loop is busy, every request and every exit to QEMU queues behind it. */
  kp_finding_describe (
      finding, MAX (lock_ns, busy_ns),
      "Disk %s runs on QEMU's main loop, which was %s busy. The vCPUs waited for its lock for %s of their time.",
      disk->name, kp_budget_share (&loop, busy_ns).text,
      kp_case_share_vcpu_time (vm, wait.weight_ns).text);
  kp_finding_add_evidence (finding, "main_loop_busy_ns", busy_ns);
  kp_finding_add_evidence (finding, "global_lock_ns", wait.weight_ns);
  kp_finding_add_evidence (finding, "requests", count_requests (disk));
  kp_finding_prove (finding,
                    lock_ns >= busy_ns ? wait : kp_case_match_busy_thread (vm, loop.thread));
  kp_case_explain_part (vm, KP_PART_BLOCKED, wait.weight_ns);
  vm->is_disk_explained[disk->number] = TRUE;
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_FIRST_IOTHREAD, .disk = disk }, finding);
  finding->trade_off = "It needs a restart, and a host CPU for the new thread.";
  return TRUE;
}
