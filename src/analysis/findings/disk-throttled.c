/* QEMU holds requests back to keep a disk within its configured limit. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 20
#define NEAR_LIMIT 0.7
/* Without the requests' times, the rate alone must show it. */
#define AT_LIMIT 0.9

static gboolean
has_times (const KpDiskUse *disk)
{
  return disk->has_guest_side || disk->has_qemu_side;
}

static gboolean
mentions (const char *key, const char *const *words)
{
  for (; *words != NULL; words++)
    if (strstr (key, *words) != NULL)
      return TRUE;
  return FALSE;
}

/* @limit: as libvirt, QEMU or Proxmox spells it: "write_iops_sec=20", "throttling.iops-write=20"
 * or "iops_wr=20". Proxmox's "mbps" is in MiB. Returns: how much of it @disk used. */
static double
measure_use (const KpCase *vm, const KpDiskUse *disk, const char *limit)
{
  g_autofree char *key = g_strndup (limit, strcspn (limit, "="));
  const double allowed =
      strchr (limit, '=') != NULL ? g_ascii_strtod (limit + strlen (key) + 1, NULL) : 0;
  const guint ops = mentions (key, (const char *[]){ "read", "_rd", NULL })    ? KP_READS
                    : mentions (key, (const char *[]){ "write", "_wr", NULL }) ? KP_WRITES
                                                                               : KP_TRANSFERS;
  const guint64 count = kp_disk_get_asked (disk, ops & KP_READS).count +
                        (ops & KP_WRITES ? kp_disk_count_data_writes (disk) : 0);
  const guint64 used = strstr (key, "iops") != NULL ? count : kp_disk_get_asked (disk, ops).bytes;

  if (allowed <= 0 || mentions (key, (const char *[]){ "max", "size", "group", NULL }))
    return 0;
  return (double) used * KP_NS_PER_S / (double) vm->duration_ns / allowed /
         (g_str_has_prefix (key, "mbps") ? 1 << 20 : 1);
}

/* Returns: (transfer full) (nullable): the limit that @disk ran at. */
static char *
find_limit (const KpCase *vm, const KpDiskUse *disk)
{
  const char *text = kp_disk_get_fact (disk, "limits");
  g_auto (GStrv) limits = g_strsplit (text != NULL ? text : "", ",", -1);

  for (char **limit = limits; *limit != NULL; limit++)
    if (measure_use (vm, disk, *limit) >= (has_times (disk) ? NEAR_LIMIT : AT_LIMIT))
      return g_strdup (*limit);
  return NULL;
}

static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const guint64 host_ns = kp_disk_get_served (disk, KP_TRANSFERS).time_ns;
  const guint64 asked_ns =
      has_times (disk) ? kp_disk_get_asked (disk, KP_TRANSFERS).time_ns : vm->duration_ns;
  g_autofree char *limit = find_limit (vm, disk);

  return limit != NULL && asked_ns >= 2 * host_ns ? asked_ns - host_ns : 0;
}

static void
describe (const KpCase *vm, const KpDiskUse *disk, const char *limit, guint64 cost_ns,
          KpFinding *finding)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_TRANSFERS);
  const guint64 host_ns = kp_disk_get_served (disk, KP_TRANSFERS).time_ns;

  if (!disk->has_host_side && has_times (disk))
    kp_finding_describe (finding, cost_ns, "Disk %s runs at its limit, %s, and a request takes %s.",
                         disk->name, limit, kp_figure_each (asked.time_ns, asked.count).text);
  else if (has_times (disk))
    kp_finding_describe (
        finding, cost_ns,
        "Disk %s runs at its limit, %s. A request takes %s, of which the host needs %s.",
        disk->name, limit, kp_figure_each (asked.time_ns, asked.count).text,
        kp_figure_each (host_ns, asked.count).text);
  else
    kp_finding_describe (
        finding, cost_ns,
        "Disk %s runs at its limit, %s, and keeps the host busy for only %s of the time.",
        disk->name, limit, kp_figure_share (host_ns, vm->duration_ns).text);
  kp_finding_add_evidence (finding, "requests", asked.count);
  if (disk->has_guest_side)
    kp_finding_add_evidence (finding, "guest_ns", asked.time_ns);
  if (disk->has_qemu_side)
    kp_finding_add_evidence (finding, "qemu_ns",
                             disk->ops[KP_DISK_READ].qemu.time_ns +
                                 disk->ops[KP_DISK_WRITE].qemu.time_ns);
  if (disk->has_host_side)
    kp_finding_add_evidence (finding, "host_ns", host_ns);
}

gboolean
kp_rule_disk_throttled (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  g_autofree char *limit = disk != NULL ? find_limit (vm, disk) : NULL;

  if (limit == NULL)
    return FALSE;
  kp_finding_prove (finding, kp_case_match_requests (vm, disk, KP_TRANSFERS, cost_ns));
  describe (vm, disk, limit, cost_ns, finding);
  *strchr (limit, '=') = '\0';
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_DISK_LIMIT, .disk = disk, .value = limit },
                     finding);
  finding->trade_off = "The VM can then crowd out others on the same storage.";
  return TRUE;
}
