/* The tasks that ran while a VM waited for a CPU. */
#include "host/collect/schedule.h"

static gpointer
open_subject (KpCollector *collector)
{
  return kp_collector_get_schedule (collector);
}

static gboolean
take_rival (KpCollection *vm, const void *key, const void *value)
{
  const KpRivalKey *task = key;
  g_autofree char *name = g_strndup (task->name, sizeof task->name);
  const KpRivalRow row = { task->pid, ((const KpRivalTotal *) value)->waited_ns,
                           (pid_t) task->pid == vm->pid };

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

const KpCollectSubject kp_collect_rivals = { open_subject, .read_maps = read_maps };
