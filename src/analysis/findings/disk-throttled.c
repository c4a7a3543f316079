/* QEMU holds requests back to keep a disk within its configured limit. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 20
#define NEAR_LIMIT 0.7
/* Without QEMU's times, as in a range or in top, the rate alone must show it. */
#define AT_LIMIT 0.9

/* @limit: such as "write_iops_sec=20". Returns: how much of it @disk used. */
static double
measure_use (const KpCase *vm, const KpDiskUse *disk, const char *limit)
{
  const char *value = strchr (limit, '=');
  const double allowed = value != NULL ? g_ascii_strtod (value + 1, NULL) : 0;
  double used = 0;

  for (KpDiskOp op = KP_DISK_READ; op <= KP_DISK_WRITE; op++) {
    const KpDiskTraffic *traffic = &disk->ops[op];
    const guint64 count = disk->has_qemu_side ? traffic->qemu_count : traffic->size.count;
    const guint64 bytes = disk->has_qemu_side ? traffic->qemu_bytes : traffic->size.sum;

    if (g_str_has_prefix (limit, "total") || g_str_has_prefix (limit, kp_disk_op_name (op)))
      used += (double) (strstr (limit, "iops") != NULL ? count : bytes);
  }
  return allowed > 0 ? used * KP_NS_PER_S / (double) vm->duration_ns / allowed : 0;
}

/* Returns: (transfer full) (nullable): the limit that @disk ran at. */
static char *
find_limit (const KpCase *vm, const KpDiskUse *disk)
{
  const char *text = kp_disk_get_fact (vm->profile, disk->number, "limits");
  g_auto (GStrv) limits = g_strsplit (text != NULL ? text : "", ",", -1);

  for (char **limit = limits; *limit != NULL; limit++)
    if (measure_use (vm, disk, *limit) >= (disk->has_qemu_side ? NEAR_LIMIT : AT_LIMIT))
      return g_strdup (*limit);
  return NULL;
}

static gboolean
describe_queueing (const KpCase *vm, const KpDiskUse *disk, const char *limit, KpFinding *finding)
{
  const KpDiskTraffic *reads = &disk->ops[KP_DISK_READ], *writes = &disk->ops[KP_DISK_WRITE];
  const guint64 qemu_ns = reads->qemu_ns + writes->qemu_ns;
  const guint64 host_ns = kp_disk_get_transfer_ns (disk);
  const guint64 n_requests = reads->qemu_count + writes->qemu_count;

  if (qemu_ns < 2 * host_ns || !kp_case_reaches (vm, qemu_ns - host_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, qemu_ns - host_ns,
      "Disk %s runs at its limit, %s. A request takes %s in QEMU, of which the host needs %s.",
      disk->name, limit, kp_figure_time (qemu_ns / MAX (n_requests, 1)).text,
      disk->has_host_side ? kp_figure_time (host_ns / MAX (n_requests, 1)).text
                          : "an unmeasured part");
  kp_finding_add_evidence (finding, "requests", n_requests);
  kp_finding_add_evidence (finding, "qemu_ns", qemu_ns);
  if (disk->has_host_side)
    kp_finding_add_evidence (finding, "host_ns", host_ns);
  return TRUE;
}

static gboolean
describe_rate (const KpCase *vm, const KpDiskUse *disk, const char *limit, KpFinding *finding)
{
  const guint64 host_ns = kp_disk_get_transfer_ns (disk);

  if (2 * host_ns > vm->duration_ns)
    return FALSE;
  kp_finding_describe (finding, vm->duration_ns - host_ns,
                       "Disk %s runs at its limit, %s, and keeps the host busy for only %s of the "
                       "time.",
                       disk->name, limit, kp_figure_share (host_ns, vm->duration_ns).text);
  kp_finding_add_evidence (finding, "host_ns", host_ns);
  return TRUE;
}

static gboolean
check_disk (const KpCase *vm, const KpDiskUse *disk, KpFinding *finding)
{
  g_autofree char *limit = find_limit (vm, disk);
  g_autofree char *name = kp_remedy_quote (disk->name);
  g_autofree char *option = NULL;

  if (limit == NULL ||
      !(disk->has_qemu_side ? describe_queueing : describe_rate) (vm, disk, limit, finding))
    return FALSE;
  *strchr (limit, '=') = '\0';
  kp_finding_advise (finding, "Raise or remove <%s> in the disk's <iotune>.", limit);
  option = kp_remedy_quote (g_strdelimit (limit, "_", '-'));
  finding->command = kp_remedy_virsh (vm, "blkdeviotune", "%s --live --%s 0", name, option);
  finding->trade_off = "The VM can then crowd out others on the same storage.";
  return TRUE;
}

gboolean
kp_rule_disk_throttled (KpCase *vm, KpFinding *finding)
{
  for (guint i = 0; i < vm->disks->len; i++)
    if (check_disk (vm, &g_array_index (vm->disks, KpDiskUse, i), finding))
      return TRUE;
  return FALSE;
}
