/* qcow2's tables don't fit in QEMU's cache, so requests wait for them to be read again. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15
#define LEAST_SLICE_SIZE 512
#define MAX_SLICE_SIZE 65536
#define DEFAULT_CACHE_SIZE (32 << 20) /* Or the tables' size, if that is less. */
#define MIB (1 << 20)

static guint64
get_size (const KpDiskUse *disk, const char *key, guint64 otherwise)
{
  static const char units[] = "KMG";
  const char *text = kp_disk_get_fact (disk, key);
  char *end = NULL;
  const guint64 number = text != NULL ? g_ascii_strtoull (text, &end, 10) : otherwise;
  const char *unit = end != NULL && *end != '\0' ? strchr (units, g_ascii_toupper (*end)) : NULL;

  return unit != NULL ? number << 10 * (unit - units + 1) : number;
}

/* They are the reads that nothing else explains, which is exact. The requests that are marked as
 * metadata are only a sample, but they also show the misses that lead to no data. */
static KpLoad
measure_misses (const KpCase *vm, const KpDiskUse *disk)
{
  const KpLoad extra = kp_disk_get_extra (disk, KP_DISK_READ);
  const KpMatch match = kp_case_match_io (vm, disk, KP_READS, KP_EVENT_METADATA);
  KpLoad marked = { .time_ns = match.weight_ns };

  for (guint i = 0; i < match.stacks->len; i++)
    marked.count += ((const KpStackTotal *) match.stacks->pdata[i])->count;
  if (marked.count / 2 >= extra.count || extra.bytes > extra.count * MAX_SLICE_SIZE ||
      kp_case_sum_work (vm, KP_WORK_DECOMPRESSING) > 0 ||
      extra.bytes < extra.count * LEAST_SLICE_SIZE ||
      kp_disk_get_extra (disk, KP_DISK_WRITE).bytes > extra.bytes / 2)
    return marked;
  return extra;
}

/* A miss holds the image's lock, so the other requests wait for it too. A cache that covers the
 * image misses only until it is warm. */
static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_TRANSFERS);
  const KpLoad misses = measure_misses (vm, disk);
  const guint64 outside_ns =
      kp_excess (asked.time_ns, kp_disk_get_served (disk, KP_ALL_OPS).time_ns);

  if (!kp_disk_fact_is (disk, "format", "qcow2") || misses.count == 0 ||
      misses.count < asked.count / 10 ||
      get_size (disk, "metadata-cache", DEFAULT_CACHE_SIZE) >=
          get_size (disk, "metadata-size", G_MAXUINT64))
    return 0;
  return misses.time_ns + kp_scale_down (outside_ns, misses.count, asked.count);
}

static void
advise (const KpCase *vm, const KpDiskUse *disk, KpFinding *finding)
{
  const guint64 n_mib = (MIN (get_size (disk, "metadata-size", 0), G_MAXINT64) + MIB - 1) / MIB;
  g_autofree char *size = g_strdup_printf ("%" G_GUINT64_FORMAT, n_mib);

  if (kp_disk_get_fact (disk, "metadata-size") != NULL) {
    kp_finding_add_evidence (finding, "covering_cache_bytes", n_mib * MIB);
    kp_finding_advise (finding, "A cache of %s would cover the image.",
                       kp_figure_bytes (n_mib * MIB).text);
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_SIZE_TABLE_CACHE, .disk = disk, .value = size },
                       finding);
  } else {
    kp_remedy_propose_in (vm, "With the usual clusters, 1 MiB of cache covers 8 GiB of image. {}",
                          (KpVmChange){ KP_CHANGE_RAISE_TABLE_CACHE, .disk = disk }, finding);
  }
  finding->trade_off = "QEMU takes that much more memory, for each image of a chain.";
}

gboolean
kp_rule_qcow2_cache_misses (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns, n_requests;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  KpMatch match;
  KpLoad misses;

  if (disk == NULL)
    return FALSE;
  misses = measure_misses (vm, disk);
  n_requests = kp_disk_get_asked (disk, KP_TRANSFERS).count;
  match = kp_match_choose (kp_case_match_io (vm, disk, KP_READS, KP_EVENT_METADATA),
                           kp_case_match_requests (vm, disk, KP_TRANSFERS, cost_ns),
                           MIN (cost_ns, vm->duration_ns));
  kp_finding_describe (
      finding, cost_ns,
      "The tables of disk %s don't fit qcow2's cache: the host read metadata %s times, for %s requests.",
      disk->name, kp_figure_count (misses.count).text, kp_figure_count (n_requests).text);
  kp_finding_add_evidence (finding, "metadata_reads", misses.count);
  kp_finding_add_evidence (finding, "requests", n_requests);
  if (kp_disk_get_fact (disk, "metadata-cache") != NULL)
    kp_finding_add_evidence (finding, "cache_bytes", get_size (disk, "metadata-cache", 0));
  kp_finding_prove (finding, match);
  advise (vm, disk, finding);
  return TRUE;
}
