/* The time of a disk's thread goes to the cipher. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 20

/* Profiles from before disks had the fact don't say which is encrypted. */
static gboolean
may_be_encrypted (const KpCase *vm, const KpDiskUse *disk)
{
  for (guint i = 0; i < vm->disks->len; i++)
    if (kp_disk_get_fact (&g_array_index (vm->disks, KpDiskUse, i), "encryption") != NULL)
      return kp_disk_get_fact (disk, "encryption") != NULL;
  return disk->has_host_side && !disk->has_guest_side;
}

/* The main loop encrypts for VNC and migration too, so it counts only if it serves this disk. */
static guint64
measure_cipher (const KpCase *vm, const KpDiskUse *disk)
{
  guint64 work_ns = 0, n_bytes = 0;

  for (guint i = 0; i < vm->works->len; i++) {
    const KpThreadWork *work = &g_array_index (vm->works, KpThreadWork, i);

    if (work->thread->role != KP_ROLE_MAIN || (kp_disk_get_fact (disk, "iothread") == NULL &&
                                               kp_disk_get_fact (disk, "encryption") != NULL))
      work_ns += work->works_ns[KP_WORK_ENCRYPTING];
  }
  for (guint i = 0; i < vm->disks->len; i++)
    if (may_be_encrypted (vm, &g_array_index (vm->disks, KpDiskUse, i)))
      n_bytes += kp_disk_get_asked (&g_array_index (vm->disks, KpDiskUse, i), KP_TRANSFERS).bytes;
  return kp_scale_down (work_ns, kp_disk_get_asked (disk, KP_TRANSFERS).bytes, n_bytes);
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 work_ns = may_be_encrypted (vm, disk) ? measure_cipher (vm, disk) : 0;

  return kp_case_reaches (vm, work_ns, LEAST_PERCENT / 2)
             ? kp_case_weigh_work (vm, disk, KP_TRANSFERS, work_ns)
             : 0;
}

gboolean
kp_rule_disk_encryption (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns, work_ns, n_bytes;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);

  if (disk == NULL)
    return FALSE;
  work_ns = measure_cipher (vm, disk);
  n_bytes = kp_disk_get_asked (disk, KP_TRANSFERS).bytes;
  kp_finding_describe (
      finding, cost_ns,
      "QEMU encrypts disk %s itself: in %s, the cipher took %s of CPU time, for %s.", disk->name,
      kp_figure_time (vm->duration_ns).text, kp_figure_time (work_ns).text,
      kp_figure_bytes (n_bytes).text);
  kp_finding_add_evidence (finding, "encrypting_ns", work_ns);
  kp_finding_add_evidence (finding, "encrypted_bytes", n_bytes);
  kp_finding_prove_by_work (finding, kp_case_match_work (vm, KP_WORK_ENCRYPTING), work_ns);
  kp_remedy_propose_in (vm, "Encrypt with dm-crypt instead, {}, which uses many CPUs.",
                        (KpVmChange){ KP_CHANGE_CIPHER_PLACE }, finding);
  if (kp_disk_get_fact (disk, "iothread") == NULL)
    kp_remedy_propose_in (vm, "Until then, keep the cipher off the main loop. {}",
                          (KpVmChange){ KP_CHANGE_FIRST_IOTHREAD, .disk = disk }, finding);
  else if (kp_case_get_disk_time (vm, disk)->n_sharers > 1)
    kp_remedy_propose_in (vm, "Until then, keep the cipher from holding other disks up. {}",
                          (KpVmChange){ KP_CHANGE_OWN_IOTHREADS, .disk = disk }, finding);
  finding->trade_off =
      "With dm-crypt on the host, its root can read the open device. In the guest, the guest holds the key.";
  return TRUE;
}
