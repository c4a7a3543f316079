/* What the host holds a VM to: the limits of its cgroups, and how often it ran into them; and
 * devices beneath its disks that are suspended. */
#include "host/collect/disk-roster.h"
#include "host/collect/subject.h"
#include "host/qemu/block-devices.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"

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

static void
describe_limits (const KpCollection *vm, const Limits *self, char *folder)
{
  static const char *const names[] = { "cpu.max", "memory.max", "memory.high", "io.max" };

  for (gsize i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autofree char *limit = kp_kernel_file_read (folder, names[i]);
    guint number = self->limited->len;

    if (limit == NULL || !g_ascii_isdigit (limit[0]))
      continue;
    if (!g_ptr_array_find (self->limited, folder, &number)) {
      g_ptr_array_add (self->limited, folder);
      set_fact (vm, number, "path", folder);
    }
    set_fact (vm, number, names[i], g_strdelimit (limit, "\n", ','));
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
  kp_collection_set_number (vm, KP_FACT_CGROUPS, kp_cgroup_get_version (vm->pid));
  return g_memdup2 (&(Limits){ kp_cgroup_list_enclosing (vm->pid), g_ptr_array_new () },
                    sizeof (Limits));
}

static void
remove_vm (gpointer data)
{
  Limits *self = data;

  g_ptr_array_unref (self->limited);
  g_ptr_array_unref (self->folders);
  g_free (self);
}

static void
read_vm (KpCollection *vm)
{
  Limits *self = vm->states[KP_SUBJECT_LIMITS];
  const guint64 now_ns = vm->collector->now_ns;

  if (self->looked_ns == 0 || self->looked_ns + LOOK_INTERVAL_NS <= now_ns ||
      self->looked_ns <= vm->overdue_ns || vm->ended_by != NULL) {
    for (guint i = 0; i < self->folders->len; i++)
      describe_limits (vm, self, self->folders->pdata[i]);
    describe_suspensions (vm);
    self->looked_ns = now_ns;
  }
  for (guint i = 0; i < self->limited->len; i++) {
    g_autofree char *cpu = kp_kernel_file_read (self->limited->pdata[i], "cpu.stat");
    g_autofree char *memory = kp_kernel_file_read (self->limited->pdata[i], "memory.events.local");

    kp_collection_add_count (vm, KP_SUBJECT_LIMITS, KP_TALLY_CGROUP, KP_CGROUP_THROTTLINGS,
                             (KpCountRow){ kp_kernel_file_get_number (cpu, "nr_throttled"), i });
    kp_collection_add_count (vm, KP_SUBJECT_LIMITS, KP_TALLY_CGROUP, KP_CGROUP_MEMORY_HITS,
                             (KpCountRow){ kp_kernel_file_get_number (memory, "high") +
                                               kp_kernel_file_get_number (memory, "max"),
                                           i });
  }
}

const KpCollectSubject kp_collect_limits = { .add = add, remove_vm, .read = read_vm };
