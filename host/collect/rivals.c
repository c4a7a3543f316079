/* The tasks that ran while a VM waited for a CPU. */
#include "host/collect/schedule.h"
#include "host/qemu/proc.h"
#include "src/profile/roles.h"

/* A profile gets passed on, so only a neighbour that has cost this much in a second is named. */
#define NAMED_NS (100 * KP_NS_PER_MS)
#define MAX_NEIGHBOURS 32

typedef struct {
  pid_t pid;
  char *name; /* (nullable) */
} Neighbour;

static gpointer
open_subject (KpCollector *collector)
{
  return kp_collector_get_schedule (collector);
}

/* Returns: the set of the QEMUs whose names have been looked for. */
static gpointer
add (KpCollection *vm)
{
  return g_hash_table_new (NULL, NULL);
}

/* Reading a command line takes that process's memory lock. */
static void
find_name (gpointer data)
{
  Neighbour *neighbour = data;
  g_autoptr (KpVm) vm = kp_vm_open_if_qemu (neighbour->pid);

  if (vm != NULL)
    neighbour->name = g_strdup (kp_vm_get_label (vm));
}

static void
take_name (gpointer data, gpointer vm)
{
  const Neighbour *neighbour = data;
  g_autofree char *key = g_strdup_printf (KP_FACT_NEIGHBOUR_FORMAT, (guint64) neighbour->pid);

  kp_collection_set_fact (vm, key, neighbour->name);
}

static void
neighbour_free (gpointer neighbour)
{
  g_free (((Neighbour *) neighbour)->name);
  g_free (neighbour);
}

static void
name_if_neighbour (KpCollection *vm, pid_t pid)
{
  static const KpErrand naming = { find_name, take_name, neighbour_free };
  GHashTable *known = vm->states[KP_SUBJECT_RIVALS];
  g_autofree char *program = NULL;

  if (g_hash_table_size (known) == MAX_NEIGHBOURS ||
      g_hash_table_contains (known, GINT_TO_POINTER (pid)))
    return;
  program = kp_proc_read_link (pid, "exe");
  if (program == NULL || !kp_qemu_is_program (program))
    return;
  g_hash_table_add (known, GINT_TO_POINTER (pid));
  kp_errands_add (vm->errands, &naming, g_memdup2 (&(Neighbour){ pid }, sizeof (Neighbour)));
}

static gboolean
take_rival (KpCollection *vm, const void *key, const void *value)
{
  const KpRivalKey *task = key;
  g_autofree char *name = g_strndup (task->name, sizeof task->name);
  /* A kernel thread such as vhost's counts as the VM that it is named for. */
  const pid_t owner = (pid_t) kp_role_find_owner (name);
  const pid_t pid = owner != 0 ? kp_proc_get_process (owner) : (pid_t) task->pid;
  const KpRivalRow row = { pid, ((const KpRivalTotal *) value)->waited_ns, pid == vm->pid };

  if (!row.is_own && row.waited_ns >= NAMED_NS && vm->phase == KP_COLLECTION_RUNNING)
    name_if_neighbour (vm, pid);
  kp_collection_feed (
      vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_RIVALS, .texts = { name }, KP_ROW (row) });
  return FALSE;
}

static void
read_maps (KpCollector *collector)
{
  kp_collector_read_map (collector, kp_collector_get_schedule (collector)->maps.kp_rivals,
                         KP_ROOM_RIVALS, take_rival);
}

const KpCollectSubject kp_collect_rivals = {
  open_subject, NULL, add, (GDestroyNotify) g_hash_table_unref, .read_maps = read_maps,
};
