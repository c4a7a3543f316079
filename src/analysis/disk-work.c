#include "src/analysis/disk-work.h"

#include "src/base/compare.h"
#include "src/profile/facts.h"

static int
compare_works (gconstpointer left, gconstpointer right)
{
  const KpThreadWork *a = left, *b = right;

  return a->total_ns != b->total_ns ? kp_compare_falling (a->total_ns, b->total_ns)
                                    : kp_compare_falling (b->thread->id, a->thread->id);
}

static gboolean
may_serve_disks (const KpThread *thread)
{
  return thread->role == KP_ROLE_MAIN || thread->role == KP_ROLE_WORKER ||
         (thread->role == KP_ROLE_IOTHREAD && kp_thread_serves_guest (thread));
}

KpWork
kp_work_of_stack (const KpSelection *selection, const KpStackTotal *total)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];

  if (!may_serve_disks (total->thread))
    return KP_N_WORKS;
  if (total->is_idle)
    return KP_WORK_POLLING;
  return kp_activity_explain_work (
      path, kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path));
}

GArray *
kp_thread_works_measure (const KpSelection *selection)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);
  g_autoptr (GHashTable) by_thread = kp_thread_table_new (TRUE, g_free);
  GArray *works = g_array_new (FALSE, FALSE, sizeof (KpThreadWork));
  KpThreadWork *work;
  GHashTableIter all;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];

    if (!may_serve_disks (total->thread))
      continue;
    if (!g_hash_table_contains (by_thread, total->thread))
      g_hash_table_insert (by_thread, (gpointer) total->thread,
                           g_memdup2 (&(KpThreadWork){ total->thread }, sizeof *work));
    work = g_hash_table_lookup (by_thread, total->thread);
    work->total_ns += total->weight_ns;
    work->works_ns[kp_work_of_stack (selection, total)] += total->weight_ns;
  }
  g_hash_table_iter_init (&all, by_thread);
  while (g_hash_table_iter_next (&all, NULL, (gpointer *) &work))
    g_array_append_vals (works, work, 1);
  g_array_sort (works, compare_works);
  return works;
}

/* libvirt calls iothread 1 "iothread1", and Linux keeps 15 bytes of a thread's name. Two that
 * are then alike have labels, and neither matches. */
static gboolean
is_called (const KpThread *thread, const char *iothread)
{
  char name[16];

  g_snprintf (name, sizeof name, g_ascii_isdigit (iothread[0]) ? "IO iothread%s" : "IO %s",
              iothread);
  return g_str_equal (kp_thread_get_label (thread), name);
}

/* QEMU leaves a thread without a name that would be too long, or cuts that short. */
static gboolean
is_ranked (const KpThread *thread)
{
  return thread->role == KP_ROLE_IOTHREAD && may_serve_disks (thread) &&
         (!g_str_has_prefix (thread->name, "IO ") ||
          strlen (thread->name) == strlen ("IO ") + KP_IOTHREAD_ID_ROOM);
}

/* Returns: (nullable): NULL if a thread has come or gone, since the order is then in doubt. */
static const KpBudget *
find_by_rank (const GArray *budgets, const char *rank)
{
  const KpBudget *all = (const KpBudget *) budgets->data;

  for (guint i = 0; i < budgets->len; i++) {
    guint place = 0, n_ranked = 0;
    char own_rank[32];

    if (!is_ranked (all[i].thread))
      continue;
    for (guint j = 0; j < budgets->len; j++) {
      n_ranked += is_ranked (all[j].thread);
      place += is_ranked (all[j].thread) && all[j].thread->tid <= all[i].thread->tid;
    }
    g_snprintf (own_rank, sizeof own_rank, "%u/%u", place, n_ranked);
    if (g_str_equal (own_rank, rank))
      return &all[i];
  }
  return NULL;
}

/* Returns: (nullable): the thread of @disk. One that QEMU hasn't named is known only if it is
 * alone. */
static const KpBudget *
find_thread (const GArray *budgets, const KpDiskUse *disk)
{
  const char *iothread = kp_disk_get_fact (disk, "iothread");
  const char *rank = kp_disk_get_fact (disk, "iothread-rank");
  const KpBudget *only = rank != NULL ? find_by_rank (budgets, rank) : NULL;
  guint n_iothreads = 0;

  if (only != NULL)
    return only;
  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);

    if (iothread == NULL ? budget->thread->role == KP_ROLE_MAIN
                         : is_called (budget->thread, iothread))
      return budget;
    if (budget->thread->role == KP_ROLE_IOTHREAD && may_serve_disks (budget->thread)) {
      n_iothreads += budget->n_threads;
      only = budget;
    }
  }
  return iothread != NULL && n_iothreads == 1 ? only : NULL;
}

/* QEMU merges neighbours into one request, for all of which each of them waits. */
static double
measure_wait_for_host (const KpDiskUse *disk)
{
  double time_ns = (double) kp_disk_get_served (disk, KP_ALL_OPS & ~KP_TRANSFERS).time_ns;

  for (KpDiskOp op = KP_DISK_READ; op <= KP_DISK_WRITE; op++) {
    const KpLoad asked = kp_disk_get_asked (disk, 1u << op),
                 served = kp_disk_get_served (disk, 1u << op);
    const double n_flushes = op == KP_DISK_WRITE && disk->has_guest_side
                                 ? (double) kp_disk_get_asked (disk, KP_FLUSHES | KP_ZEROS).count
                                 : 0;
    const double n_merged = ((double) asked.count - n_flushes) / (double) MAX (served.count, 1) *
                            MIN ((double) served.bytes / (double) MAX (asked.bytes, 1), 1);

    time_ns += (double) served.time_ns * MAX (n_merged, 1);
  }
  return time_ns;
}

/* While the thread is held, the requests that aren't with the host are with it. Of those, no more
 * can be its doing than a queue holds at that load. @share: of the thread's requests. */
static void
split_time (KpDiskTime *self, const KpDiskUse *disk, double share, double duration_ns)
{
  const guint64 *parts_ns = self->thread.parts_ns;
  const double total_ns = (double) kp_disk_get_asked (disk, KP_ALL_OPS).time_ns;
  const double rest_ns = total_ns - MIN (measure_wait_for_host (disk), total_ns);
  const double work_ns = (double) (kp_budget_get_shown_ns (&self->thread, KP_PART_RUNNING) +
                                   parts_ns[KP_PART_BLOCKED]);
  const double held =
      MIN ((work_ns + (double) (parts_ns[KP_PART_RUN_QUEUE] + parts_ns[KP_PART_THROTTLED])) /
               duration_ns,
           0.999);
  const double queue = MIN (MAX (share, rest_ns / duration_ns), share / (1 - held));
  const double with_thread_ns = MIN (held * queue * duration_ns, rest_ns);
  const double wait_ns = MAX (with_thread_ns - work_ns * share, 0);
  const guint64 whole_ns = kp_disk_get_asked (disk, KP_ALL_OPS).time_ns;

  self->is_known = TRUE;
  self->storage_ns =
      MIN (kp_figure_round (total_ns - (disk->has_host_side ? rest_ns : with_thread_ns)), whole_ns);
  self->thread_wait_ns = MIN (kp_figure_round (wait_ns), whole_ns - self->storage_ns);
  self->qemu_ns = whole_ns - self->storage_ns - self->thread_wait_ns;
}

static double
count_requests (const KpDiskUse *disk)
{
  return (double) kp_disk_get_asked (disk, KP_ALL_OPS).count;
}

/* Returns: @index's share of the requests that its thread has had. */
static double
share_thread (GArray *times, const GArray *disks, guint index)
{
  KpDiskTime *self = &g_array_index (times, KpDiskTime, index);
  double n_requests = 0;

  for (guint i = 0; i < disks->len; i++) {
    if (g_array_index (times, KpDiskTime, i).thread.thread == self->thread.thread) {
      n_requests += count_requests (&g_array_index (disks, KpDiskUse, i));
      self->n_sharers += count_requests (&g_array_index (disks, KpDiskUse, i)) > 0;
    }
  }
  return n_requests > 0 ? count_requests (&g_array_index (disks, KpDiskUse, index)) / n_requests
                        : 1;
}

/* Returns: the workers' CPU time for each request of any disk. */
static double
measure_workers (const GArray *budgets, const GArray *disks)
{
  double time_ns = 0, n_requests = 0;

  for (guint i = 0; i < budgets->len; i++)
    if (g_array_index (budgets, KpBudget, i).thread->role == KP_ROLE_WORKER)
      time_ns += (double) g_array_index (budgets, KpBudget, i).parts_ns[KP_PART_RUNNING];
  for (guint i = 0; i < disks->len; i++)
    n_requests += count_requests (&g_array_index (disks, KpDiskUse, i));
  return time_ns / MAX (n_requests, 1);
}

/* The host's hooks miss a request that it was given before they were there. */
static gboolean
has_earlier_request (const KpDiskUse *disk)
{
  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (disk->ops[op].oldest_ns > kp_profile_get_duration_ns (disk->profile))
      return TRUE;
  return FALSE;
}

GArray *
kp_disk_times_measure (const KpSelection *selection, const GArray *disks)
{
  g_autoptr (KpSelection) widened = kp_selection_has_all_threads (selection) || disks->len == 0
                                        ? NULL
                                        : kp_selection_new_widened (selection);
  g_autoptr (GArray) budgets = kp_budgets_measure (widened != NULL ? widened : selection, TRUE);
  GArray *times = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (KpDiskTime)), disks->len);
  const double worker_ns = measure_workers (budgets, disks);

  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);
    const KpBudget *thread =
        kp_disk_was_used (disk) && !kp_disk_fact_is (disk, "backend", KP_BACKEND_VHOST_USER)
            ? find_thread (budgets, disk)
            : NULL;

    if (thread != NULL)
      g_array_index (times, KpDiskTime, i).thread = *thread;
  }
  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);
    KpDiskTime *self = &g_array_index (times, KpDiskTime, i);
    double share;

    if (self->thread.thread == NULL)
      continue;
    share = share_thread (times, disks, i);
    self->has_cpu = TRUE;
    self->cpu_ns = kp_figure_round ((double) self->thread.parts_ns[KP_PART_RUNNING] * share +
                                    worker_ns * count_requests (disk));
    if (disk->has_host_side ? kp_disk_has_both_sides (disk) && !has_earlier_request (disk)
                            : disk->has_guest_side || disk->has_qemu_side)
      split_time (self, disk, share, (double) MAX (kp_selection_get_measured_ns (selection), 1));
  }
  return times;
}
