/* The guest's tasks queue on a lock. */
#include "src/analysis/findings/rules.h"
#include "src/analysis/processes.h"

/* One task alone may wait at a lock for good, as a standby does. */
#define LEAST_TASKS 1.5
#define LEAST_SHARE_DIVISOR 3

typedef struct {
  KpTaskWait wait;
  guint64 time_ns;
  const KpStackTotal *heaviest;
  GHashTable *stacks; /* The set of its KpStackTotal. */
} Queue;

typedef struct {
  const KpCase *vm;
  GHashTable *queues; /* By what tells their locks apart. */
  const Queue *longest;
} Search;

static void
queue_free (gpointer queue)
{
  g_hash_table_unref (((Queue *) queue)->stacks);
  g_free (queue);
}

static gboolean
is_in_queue (const KpCase *vm, const KpStackTotal *total, gconstpointer queue)
{
  return g_hash_table_contains (((const Queue *) queue)->stacks, total);
}

/* A kernel's lock is known only by the function that takes it, and a program's by its name too. */
static char *
identify_lock (const KpEvent *event, const KpStackTotal *total, KpTaskWait wait)
{
  if (event->lock != 0)
    return g_strdup_printf ("%u", event->lock);
  return g_strjoin (";", wait.place,
                    wait.lock != KP_LOCK_KERNEL ? kp_stack_total_name_process (total) : "", NULL);
}

static void
add_event (gpointer data, const KpEvent *event, const KpStackTotal *total)
{
  Search *self = data;
  KpTaskWait wait;
  Queue *queue;
  char *key;

  if (kp_wait_kind_of_thread (total->thread) != KP_WAIT_LOCK)
    return;
  wait = kp_task_wait_explain_stack (kp_profile_get_stacks (self->vm->profile), total->stack,
                                     total->flags);
  key = identify_lock (event, total, wait);
  queue = g_hash_table_lookup (self->queues, key);
  if (queue == NULL) {
    queue = g_new0 (Queue, 1);
    queue->stacks = g_hash_table_new (NULL, NULL);
    g_hash_table_insert (self->queues, g_steal_pointer (&key), queue);
  }
  g_free (key);

  g_hash_table_add (queue->stacks, (gpointer) total);
  queue->time_ns += event->weight_ns;
  if (queue->heaviest == NULL || total->weight_ns > queue->heaviest->weight_ns)
    *queue = (Queue){ wait, queue->time_ns, total, queue->stacks };
  if (self->longest == NULL || queue->time_ns > self->longest->time_ns)
    self->longest = queue;
}

/* Returns: all the time in which the processes called @name had work, on a CPU or off it. */
static guint64
measure_work (const KpCase *vm, const char *name)
{
  g_autoptr (GArray) running = kp_processes_measure (vm->selection, TRUE);
  guint64 time_ns = 0;

  for (guint i = 0; i < running->len; i++)
    if (g_str_equal (g_array_index (running, KpProcessShare, i).process.name, name))
      time_ns += g_array_index (running, KpProcessShare, i).all.weight_ns;
  for (guint i = 0; i < vm->guest_waits->len; i++)
    if (g_strcmp0 (g_array_index (vm->guest_waits, KpProcessWaits, i).process.name, name) == 0)
      time_ns += g_array_index (vm->guest_waits, KpProcessWaits, i).busy_ns;
  return time_ns;
}

static void
describe (const KpCase *vm, const Queue *queue, guint64 work_ns, KpFinding *finding)
{
  static const struct {
    const char *lock;
    const char *remedy;
  } words[] = {
    [KP_LOCK_FILE] = { "a file lock",
                       "see with 'lslocks' who holds it, and have that hold it for less time" },
    [KP_LOCK_FUTEX] = { "a futex",
                        "have the program hold that lock for less time, or run fewer threads" },
    [KP_LOCK_KERNEL] = { "a lock of the kernel's",
                         "spread that work over more files or processes, or do less of it at once" },
    [KP_LOCK_PROGRAM] = { "a lock of the program's own",
                          "ask the program who holds it, as a database's view of its locks tells, "
                          "and have that hold it for less time" },
  };

  kp_finding_describe (
      finding, kp_scale_down (vm->sampled_ns, queue->time_ns, work_ns),
      "In the guest, %.1f tasks on average were queued on %s, in %s; most of all %s.",
      kp_case_count_tasks (vm, queue->time_ns), words[queue->wait.lock].lock, queue->wait.place,
      kp_stack_total_name_process (queue->heaviest));
  kp_finding_add_evidence (finding, "waited_ns", queue->time_ns);
  kp_finding_prove (finding, kp_case_match_if (vm, KP_EVENT_GUEST_WAIT, is_in_queue, queue));
  kp_finding_advise (finding, KP_FOR_THE_OWNER "%s.", words[queue->wait.lock].remedy);
  finding->trade_off = "More vCPUs won't help, and may lengthen the queue.";
}

gboolean
kp_rule_guest_lock_contention (KpCase *vm, KpFinding *finding)
{
  g_autoptr (GHashTable) queues =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, queue_free);
  Search search = { vm, queues };
  guint64 work_ns;

  if (!kp_case_sees_tasks (vm))
    return FALSE;
  kp_selection_for_each_event (vm->selection, KP_EVENT_GUEST_WAIT, add_event, &search);
  if (search.longest == NULL || kp_case_count_tasks (vm, search.longest->time_ns) < LEAST_TASKS)
    return FALSE;
  work_ns = measure_work (vm, kp_stack_total_name_process (search.longest->heaviest));
  if (search.longest->time_ns < work_ns / LEAST_SHARE_DIVISOR)
    return FALSE;
  describe (vm, search.longest, work_ns, finding);
  kp_finding_follow_causes (finding, vm, NULL);
  return TRUE;
}
