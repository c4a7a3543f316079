#include "src/analysis/io-limit.h"

#define NEAR_LIMIT 0.5

/* A request's size isn't known until it ends, and few are larger than this. */
#define LARGE_REQUEST_BYTES (1 << 20)

static const struct {
  const char *key;
  guint ops;
  gboolean counts_bytes;
} figures[] = {
  { "rbps", KP_READS, TRUE },
  { "wbps", KP_ALL_OPS & ~KP_READS, TRUE },
  { "riops", KP_READS, FALSE },
  { "wiops", KP_ALL_OPS & ~KP_READS, FALSE },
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

/* @line: such as "8:0 rbps=max wbps=1000 riops=max wiops=max". */
static void
examine_line (Search *self, const char *folder, const char *line)
{
  KpIoLimit limit = { folder };

  g_strlcpy (limit.device, line, MIN (sizeof limit.device, strspn (line, G_CSET_DIGITS ":") + 1));
  for (gsize i = 0; i < G_N_ELEMENTS (figures) && lies_on (self->disk, limit.device); i++) {
    g_autofree char *prefix = g_strconcat (" ", figures[i].key, "=", NULL);
    const char *found = strstr (line, prefix);
    double use;

    limit.key = figures[i].key;
    limit.value = found != NULL ? g_ascii_strtoull (found + strlen (prefix), NULL, 10) : 0;
    use = limit.value > 0 ? measure_demand (self, i) / (double) limit.value : 0;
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
  const char *folder;

  for (guint i = 0; (folder = kp_profile_get_cgroup_fact (disk->profile, i, "path")) != NULL; i++) {
    const char *text = kp_profile_get_cgroup_fact (disk->profile, i, "io.max");
    g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", ",", -1);

    for (char **line = lines; *line != NULL; line++)
      examine_line (&self, folder, *line);
  }
  return self.tightest;
}
