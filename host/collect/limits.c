/* What the host holds a VM to: the limits of its cgroups, and how often it ran into them; and
 * devices beneath its disks that are suspended. */
#include "host/collect/disk-roster.h"
#include "host/collect/subject.h"
#include "host/qemu/block-devices.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"
#include "src/profile/cgroup-limits.h"

/* Either may come during a recording. While a request is overdue, each mark looks for them. */
#define LOOK_INTERVAL_NS (5 * KP_NS_PER_S)

typedef struct {
  GPtrArray *folders;
  GPtrArray *limited; /* Those of them that have had a limit, by their number in the facts. */
  guint64 looked_ns;
} Limits;

static void
set_fact (const KpCollection *vm, guint number, const char *name, const char *value)
{
  g_autofree char *key = g_strdup_printf (KP_FACT_CGROUP_FORMAT, number, name);

  kp_collection_set_fact (vm, key, value);
}

/* Returns: (nullable): NULL if there is no limit. The files say that with "max", -1, nothing at all
 * or nearly the largest number. */
static char *
read_limit (const char *folder, const char *name)
{
  g_autofree char *limit = kp_kernel_file_read (folder, name);
  g_autofree char *period = NULL;

  if (limit == NULL || !g_ascii_isdigit (limit[0]) ||
      g_ascii_strtoull (limit, NULL, 10) > G_MAXINT64 / 2)
    return NULL;
  if (g_str_equal (name, KP_V1_CPU_QUOTA))
    period = kp_kernel_file_read (folder, "cpu.cfs_period_us");
  return g_strjoin (" ", g_strdelimit (limit, "\n", ','), period, NULL);
}

/* @limit: the quota and its period. */
static void
note_quota (KpCollection *vm, const char *limit)
{
  char *rest;
  const double quota = g_ascii_strtod (limit, &rest), period = g_ascii_strtod (rest, NULL);

  if (period > 0 && (vm->quota_cpus == 0 || quota / period < vm->quota_cpus))
    vm->quota_cpus = quota / period;
}

static void
describe_limits (KpCollection *vm, const Limits *self, char *folder)
{
  static const char *const names[] = { KP_CGROUP_LIMITS };

  for (gsize i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autofree char *limit = read_limit (folder, names[i]);
    guint number = self->limited->len;

    if (limit == NULL)
      continue;
    if (!g_ptr_array_find (self->limited, folder, &number)) {
      g_ptr_array_add (self->limited, folder);
      set_fact (vm, number, "path", folder);
    }
    set_fact (vm, number, names[i], limit);
    if (g_str_has_prefix (names[i], "cpu."))
      note_quota (vm, limit);
  }
}

static void
describe_suspensions (const KpCollection *vm)
{
  const KpDiskRoster *roster = kp_collection_get_disk_roster (vm);
  const GPtrArray *disks = kp_disk_roster_get_disks (roster);

  for (guint i = 0; disks != NULL && i < disks->len; i++) {
    g_autofree char *name = kp_block_devices_find_suspended (((KpDisk *) disks->pdata[i])->device);

    kp_disk_roster_set_fact (roster, i, "suspended", name);
  }
}

static gpointer
add (KpCollection *vm)
{
  gboolean are_all_seen;
  const Limits self = { kp_cgroup_list_enclosing (vm->pid, &are_all_seen), g_ptr_array_new () };

  kp_collection_set_number (vm, KP_FACT_CGROUPS, kp_cgroup_get_version (vm->pid));
  kp_collection_set_fact (vm, KP_FACT_CGROUPS_SEEN, are_all_seen ? "all" : "some");
  return g_memdup2 (&self, sizeof self);
}

static void
remove_vm (gpointer data)
{
  Limits *self = data;

  g_ptr_array_unref (self->limited);
  g_ptr_array_unref (self->folders);
  g_free (self);
}

/* With a limit on memory and swap together, cgroup v1 counts a hit against only one of the two. */
static guint64
count_memory_hits (const char *folder)
{
  static const char *const v1_names[] = { "memory.failcnt", "memory.memsw.failcnt" };
  g_autofree char *events = kp_kernel_file_read (folder, "memory.events.local");
  guint64 n_hits =
      kp_kernel_file_get_number (events, "high") + kp_kernel_file_get_number (events, "max");

  for (gsize i = 0; events == NULL && i < G_N_ELEMENTS (v1_names); i++) {
    g_autofree char *count = kp_kernel_file_read (folder, v1_names[i]);

    n_hits += count != NULL ? g_ascii_strtoull (count, NULL, 10) : 0;
  }
  return n_hits;
}

static void
read_vm (KpCollection *vm)
{
  Limits *self = vm->states[KP_SUBJECT_LIMITS];
  const guint64 now_ns = vm->collector->now_ns;

  if (self->looked_ns == 0 || self->looked_ns + LOOK_INTERVAL_NS <= now_ns ||
      self->looked_ns <= vm->overdue_ns || vm->ended_by != NULL) {
    vm->quota_cpus = 0;
    for (guint i = 0; i < self->folders->len; i++)
      describe_limits (vm, self, self->folders->pdata[i]);
    describe_suspensions (vm);
    self->looked_ns = now_ns;
  }
  for (guint i = 0; i < self->limited->len; i++) {
    g_autofree char *cpu = kp_kernel_file_read (self->limited->pdata[i], "cpu.stat");

    kp_collection_add_count (vm, KP_SUBJECT_LIMITS, KP_TALLY_CGROUP, KP_CGROUP_THROTTLINGS,
                             (KpCountRow){ kp_kernel_file_get_number (cpu, "nr_throttled"), i });
    kp_collection_add_count (vm, KP_SUBJECT_LIMITS, KP_TALLY_CGROUP, KP_CGROUP_MEMORY_HITS,
                             (KpCountRow){ count_memory_hits (self->limited->pdata[i]), i });
  }
}

const KpCollectSubject kp_collect_limits = { .add = add, remove_vm, .read = read_vm };
