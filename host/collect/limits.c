/* The limits that cgroups put on a VM, and how often it ran into them. */
#include "host/collect/subject.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"

static void
set_fact (const KpCollection *vm, guint number, const char *name, const char *value)
{
  g_autofree char *key = g_strdup_printf (KP_FACT_CGROUP_FORMAT, number, name);

  kp_collection_set_fact (vm, key, value);
}

/* Returns: whether @folder has any limit. */
static gboolean
describe_limits (const KpCollection *vm, guint number, const char *folder)
{
  static const char *const names[] = { "cpu.max", "memory.max", "memory.high", "io.max" };
  gboolean is_limited = FALSE;

  for (gsize i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autofree char *limit = kp_kernel_file_read (folder, names[i]);

    if (limit != NULL && g_ascii_isdigit (limit[0])) {
      set_fact (vm, number, names[i], g_strdelimit (limit, "\n", ','));
      is_limited = TRUE;
    }
  }
  if (is_limited)
    set_fact (vm, number, "path", folder);
  return is_limited;
}

/* Returns: the folders that have a limit. */
static gpointer
add (KpCollection *vm)
{
  g_autoptr (GPtrArray) folders = kp_cgroup_list_enclosing (vm->pid);
  GPtrArray *limited = g_ptr_array_new_with_free_func (g_free);

  for (guint i = 0; i < folders->len; i++)
    if (describe_limits (vm, limited->len, folders->pdata[i]))
      g_ptr_array_add (limited, g_strdup (folders->pdata[i]));
  return limited;
}

static void
feed_count (const KpCollection *vm, guint number, const char *label, guint64 count)
{
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_LIMITS,
                                      .texts = { KP_TALLY_CGROUP, label },
                                      KP_ROW ((KpCountRow){ count, number }) });
}

static void
read_vm (KpCollection *vm)
{
  const GPtrArray *folders = vm->states[KP_SUBJECT_LIMITS];

  for (guint i = 0; i < folders->len; i++) {
    g_autofree char *cpu = kp_kernel_file_read (folders->pdata[i], "cpu.stat");
    g_autofree char *memory = kp_kernel_file_read (folders->pdata[i], "memory.events.local");

    feed_count (vm, i, KP_CGROUP_THROTTLINGS, kp_kernel_file_get_number (cpu, "nr_throttled"));
    feed_count (vm, i, KP_CGROUP_MEMORY_HITS,
                kp_kernel_file_get_number (memory, "high") +
                    kp_kernel_file_get_number (memory, "max"));
  }
}

const KpCollectSubject kp_collect_limits = { .add = add,
                                             (GDestroyNotify) g_ptr_array_unref,
                                             .read = read_vm };
