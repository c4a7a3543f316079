/* A request to a disk takes seconds, or never ends. */
#include "src/analysis/findings/rules.h"

/* A disk that ends this many requests a second while others wait has a queue, and doesn't hang.
 * Neither does one that QEMU holds to a limit, however low. */
#define LEAST_FLOW_PER_S 5

static gboolean
is_only_queueing (const KpCase *vm, const KpStall *stall)
{
  const guint64 least_ended = LEAST_FLOW_PER_S * kp_span_length (stall->span) / KP_NS_PER_S;

  if (stall->disk == NULL || stall->cause < KP_CAUSE_IO_LIMIT)
    return FALSE;
  return stall->n_ended >=
         (stall->cause == KP_CAUSE_QEMU && kp_disk_get_fact (stall->disk, "limits") != NULL
              ? 1
              : least_ended);
}

static gboolean
is_hang (const KpCase *vm, const KpStall *stall, gconstpointer unused)
{
  return stall->kind == KP_STALL_DISK && !is_only_queueing (vm, stall);
}

/* Whoever needs that disk, or a lock of a thread that does, hangs with it. */
static gboolean
is_caught_in (const KpCase *vm, const KpStall *stall, gconstpointer hang)
{
  const KpSpan shared = kp_span_clip (stall->span, ((const KpStall *) hang)->span);

  return stall->kind != KP_STALL_VM && stall->kind != KP_STALL_DISK &&
         stall->cause >= KP_CAUSE_GLOBAL_LOCK &&
         2 * kp_span_length (shared) > kp_span_length (stall->span);
}

static void
advise (const KpCase *vm, const KpStall *stall, KpFinding *finding)
{
  const KpDiskUse *disk = stall->disk;
  const char *image = disk != NULL ? kp_disk_get_fact (disk, "image") : NULL;

  finding->trade_off = "Whoever froze it may need it so, as for a snapshot.";
  if (stall->cause == KP_CAUSE_FROZEN_FILE_SYSTEM) {
    kp_finding_advise (
        finding,
        "Find what freezes the file system that holds %s, such as a backup or an LVM "
        "snapshot. 'fsfreeze --unfreeze' thaws it.",
        image != NULL ? image : "the image");
  } else if (stall->cause == KP_CAUSE_SUSPENDED_DEVICE) {
    g_autofree char *name = kp_remedy_quote (kp_disk_get_fact (disk, "suspended"));

    kp_finding_advise (finding, "Find what suspends it, such as LVM or multipath.");
    if (!stall->has_ended)
      kp_finding_offer (finding, g_strconcat ("dmsetup resume -- ", name, NULL),
                        g_strconcat ("dmsetup suspend -- ", name, NULL));
  } else if (stall->cause == KP_CAUSE_IO_LIMIT) {
    const KpIoLimit limit = kp_io_limit_find (disk, vm->duration_ns, stall->ops, stall->n_requests);

    kp_remedy_lift_io_limit (vm, &limit, finding);
  } else if (stall->cause == KP_CAUSE_QEMU) {
    kp_finding_advise (
        finding,
        "Look at the disk's I/O limits and block jobs, and at what its thread did then, with --time.");
    finding->trade_off = "A limit or a job may be there to spare the storage.";
  } else if (stall->cause == KP_CAUSE_DIRTY_LIMIT) {
    kp_remedy_propose_in (
        vm, "The host can't write its page cache out fast enough. Bypass that with {}.",
        (KpVmChange){ KP_CHANGE_NO_CACHE, .disk = disk }, finding);
    finding->trade_off = "It needs a restart, and every write then waits for the device.";
  } else {
    if (disk != NULL && kp_disk_get_fact (disk, "backend") != NULL)
      kp_finding_advise (finding, "Check the server behind it, and the way there.");
    else
      kp_finding_advise (
          finding,
          "Look in the host's kernel log for timeouts or lost paths of the storage behind %s.",
          image != NULL ? image : "the image");
    finding->trade_off =
        "A guest that waits too long fails its requests, and may remount read-only.";
  }
}

gboolean
kp_rule_disk_hung (KpCase *vm, KpFinding *finding)
{
  const KpStallSum stalls = kp_case_explain_stalls_if (vm, is_hang, NULL);
  g_autofree char *victim = NULL;
  g_autofree char *story = NULL;

  if (stalls.longest == NULL)
    return FALSE;
  for (guint i = 0; i < vm->findings->stalls->len; i++) {
    const KpStall *stall = &g_array_index (vm->findings->stalls, KpStall, i);

    if (is_hang (vm, stall, NULL))
      kp_case_explain_stalls_if (vm, is_caught_in, stall);
  }
  victim = kp_stall_name_victim (stalls.longest);
  story = kp_case_tell_of_stalls (vm, &stalls);
  kp_finding_describe (finding, stalls.time_ns, "A %s to %s hung %s.",
                       kp_stall_name_request (stalls.longest), victim, story);
  kp_finding_prove_by_stalls (finding, vm, &stalls);
  advise (vm, stalls.longest, finding);
  return TRUE;
}
