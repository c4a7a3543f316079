#include "src/analysis/io-limit.h"

#include "src/profile/cgroup-limits.h"

#define NEAR_LIMIT 0.5

/* A request's size isn't known until it ends, and few are larger than this. */
#define LARGE_REQUEST_BYTES (1 << 20)

static const struct {
  const char *key;
  const char *v1_file;
  guint ops;
  gboolean counts_bytes;
} figures[] = {
  { "rbps", KP_V1_READ_BYTES, KP_READS, TRUE },
  { "wbps", KP_V1_WRITE_BYTES, KP_ALL_OPS & ~KP_READS, TRUE },
  { "riops", KP_V1_READS, KP_READS, FALSE },
  { "wiops", KP_V1_WRITES, KP_ALL_OPS & ~KP_READS, FALSE },
};

typedef struct {
  const KpDiskUse *disk;
  guint64 duration_ns;
  guint hung_ops;
  guint n_hung;
  KpIoLimit tightest;
  double most_use;
} Search;

/* Where the devices aren't known, as for btrfs, any may be the disk's. */
static gboolean
lies_on (const KpDiskUse *disk, const char *device)
{
  const char *list = kp_disk_get_fact (disk, "devices");
  g_auto (GStrv) devices = list != NULL ? g_strsplit (list, ",", -1) : NULL;

  return devices != NULL ? g_strv_contains ((const char *const *) devices, device)
                         : kp_disk_get_fact (disk, "backend") == NULL;
}

/* Returns: what the disk wanted in a second, in the unit of that figure. */
static double
measure_demand (const Search *self, gsize index)
{
  const KpLoad load = (self->disk->has_host_side ? kp_disk_get_served : kp_disk_get_asked) (
      self->disk, figures[index].ops);
  const gboolean counts_bytes = figures[index].counts_bytes;
  const double rate = (double) (counts_bytes ? load.bytes : load.count) * KP_NS_PER_S /
                      (double) MAX (self->duration_ns, 1);
  const double hung = (self->hung_ops & figures[index].ops) != 0 ? self->n_hung : 0;

  return MAX (rate, hung * (counts_bytes ? LARGE_REQUEST_BYTES : 1));
}

/* @text: (nullable): the lines of @limit's file, between commas. The figure follows @prefix: in
 * "8:0 rbps=max wbps=1000" its key, and in cgroup v1's "8:0 1000" a space. */
static void
examine_file (Search *self, gsize index, KpIoLimit limit, const char *text, const char *prefix)
{
  g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", ",", -1);

  for (char **line = lines; *line != NULL; line++) {
    const char *found = strstr (*line, prefix);
    double use;

    g_strlcpy (limit.device, *line,
               MIN (sizeof limit.device, strspn (*line, G_CSET_DIGITS ":") + 1));
    limit.value = found != NULL ? g_ascii_strtoull (found + strlen (prefix), NULL, 10) : 0;
    use = limit.value > 0 && lies_on (self->disk, limit.device)
              ? measure_demand (self, index) / (double) limit.value
              : 0;
    if (use > self->most_use) {
      self->tightest = limit;
      self->most_use = use;
    }
  }
}

KpIoLimit
kp_io_limit_find (const KpDiskUse *disk, guint64 duration_ns, guint hung_ops, guint n_hung)
{
  Search self = { disk, duration_ns, hung_ops, n_hung, .most_use = NEAR_LIMIT };
  const KpProfile *profile = disk->profile;
  const char *folder;

  for (guint number = 0; (folder = kp_profile_get_cgroup_fact (profile, number, "path")) != NULL;
       number++) {
    for (gsize i = 0; i < G_N_ELEMENTS (figures); i++) {
      g_autofree char *prefix = g_strconcat (" ", figures[i].key, "=", NULL);
      const char *v1_file = figures[i].v1_file;

      examine_file (&self, i, (KpIoLimit){ folder, .key = figures[i].key },
                    kp_profile_get_cgroup_fact (profile, number, "io.max"), prefix);
      examine_file (&self, i, (KpIoLimit){ folder, .key = figures[i].key, .v1_file = v1_file },
                    kp_profile_get_cgroup_fact (profile, number, v1_file), " ");
    }
  }
  return self.tightest;
}
