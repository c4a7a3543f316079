#include "kvm/reader/linux/accounts.h"

#include <string.h>

#include "kvm/reader/linux/cpus.h"
#include "kvm/reader/linux/paths.h"

#define TASK_IS_WORKER 0x20 /* In its flags. */
#define WORKER_PREFIX "kworker/"
#define MAX_WORKER_TEXT_LENGTH 31

#define MAX_TRIPS 16

/* @is_exact: with the CPUs' shares, which take a line each. */
static guint64
count_pages (const KpTasks *tasks, guint64 mm_gva, KpPageKind kind, gboolean is_exact)
{
  const guint64 count_gva = mm_gva + tasks->layout->mm_pages[kind];
  gint64 count = (gint64) kp_glance_u64 (tasks->glance, count_gva);

  if (is_exact && tasks->layout->counter_shares != 0)
    count += (gint32) kp_cpus_sum (
        tasks->glance, tasks->guest,
        kp_glance_u64 (tasks->glance, count_gva + tasks->layout->counter_shares), sizeof (gint32));
  return MAX (count, 0);
}

static guint64
read_resident_pages (const KpTasks *tasks, guint64 task_gva, gboolean is_kernels)
{
  guint64 mm_gva, n_pages = 0;

  kp_glance_take_failure (tasks->glance);
  mm_gva = is_kernels ? 0 : kp_glance_u64 (tasks->glance, task_gva + tasks->layout->task_mm);
  for (KpPageKind kind = 0; kind < KP_PAGES_SWAPPED && mm_gva != 0; kind++)
    n_pages += count_pages (tasks, mm_gva, kind, TRUE);
  return tasks->layout->has_pages && !kp_glance_take_failure (tasks->glance) ? n_pages
                                                                             : KP_NOT_READ;
}

/* As in /proc, a kernel thread has its whole name, and a worker also its queue's. */
static void
complete_name (const KpTasks *tasks, guint64 task_gva, char *name, gsize size)
{
  const KpTaskLayout *layout = tasks->layout;
  KpMemory *memory = kp_glance_get_memory (tasks->glance);
  const guint64 kthread_gva = kp_peek (memory, task_gva + layout->task_kthread);
  const guint64 worker_gva = kp_peek (memory, kthread_gva + layout->kthread_data);
  const gboolean is_worker = kp_peek_u32 (memory, task_gva + layout->task_flags) & TASK_IS_WORKER;
  g_autofree char *whole = NULL;
  g_autofree char *queue = NULL;

  if (layout->kthread_name != 0 && (!is_worker || g_str_has_prefix (name, WORKER_PREFIX)))
    whole = kp_memory_read_string (memory, kp_peek (memory, kthread_gva + layout->kthread_name),
                                   size - 1);
  if (whole != NULL)
    g_strlcpy (name, whole, size);
  if (is_worker && kp_peek (memory, worker_gva + layout->worker_pool) != 0)
    queue =
        kp_memory_read_string (memory, worker_gva + layout->worker_text, MAX_WORKER_TEXT_LENGTH);
  if (queue != NULL && queue[0] != '\0') {
    g_strlcat (name, kp_peek (memory, worker_gva + layout->worker_work) != 0 ? "+" : "-", size);
    g_strlcat (name, queue, size);
  }
}

static void
read_cgroup (const KpTasks *tasks, guint64 task_gva, KpTaskReading *reading)
{
  const KpKernelView view = { &tasks->guest->program, kp_kernel_get_lookup (tasks->kernel),
                              kp_glance_get_memory (tasks->glance) };
  g_autofree char *path = NULL;
  guint64 node_gva;

  if (view.program->task_cgroups == 0)
    return;
  node_gva = kp_peek_cgroup (view.recent, view.program, task_gva);
  path = kp_path_read_cgroup (&view, node_gva,
                              kp_peek (view.recent, node_gva + view.program->node_id));
  if (path != NULL)
    g_strlcpy (reading->cgroup, path, sizeof reading->cgroup);
}

void
kp_account_want (const KpTasks *tasks, const KpTaskId *id)
{
  const KpTaskLayout *layout = tasks->layout;
  const guint32 members[] = { layout->task_runtime,      layout->task_mm,
                              layout->task_tid,          layout->task_parent,
                              tasks->guest->task_leader, layout->task_start,
                              layout->task_credentials,  tasks->guest->task_comm,
                              layout->task_signal,       tasks->guest->program.task_cgroups };

  kp_tasks_want_state (tasks, id->gva);
  kp_tasks_want_members (tasks, id->gva, members, G_N_ELEMENTS (members));
}

gboolean
kp_account_read (const KpTasks *tasks, const KpTaskId *id, const KpTaskState *state, guint64 now_ns,
                 KpTaskReading *reading)
{
  const KpTaskLayout *layout = tasks->layout;
  KpGlance *glance = tasks->glance;
  KpSnapshotTask process;
  guint64 start_ns;

  kp_glance_take_failure (glance);
  kp_tasks_read_process (tasks, id->gva, &process);
  reading->pid = process.pid;
  reading->cpu_ns = kp_glance_u64 (glance, id->gva + layout->task_runtime);
  if (reading->pid != id->tid)
    return !kp_glance_take_failure (glance);

  start_ns = kp_glance_u64 (glance, id->gva + layout->task_start);
  reading->age_ns = now_ns != 0 ? now_ns - MIN (now_ns, start_ns) : KP_NOT_READ;
  reading->cpu_ns += kp_glance_u64 (glance, kp_glance_u64 (glance, id->gva + layout->task_signal) +
                                                layout->signal_runtime);
  reading->parent = kp_glance_u32 (glance, kp_glance_u64 (glance, id->gva + layout->task_parent) +
                                               tasks->guest->task_tgid);
  reading->uid = kp_glance_u32 (glance, kp_glance_u64 (glance, id->gva + layout->task_credentials) +
                                            layout->credentials_uid);
  if (kp_glance_take_failure (glance))
    return FALSE;
  reading->resident_pages = read_resident_pages (tasks, id->gva, state->is_kernels);
  g_strlcpy (reading->name, process.comm, sizeof reading->name);
  if (state->is_kernels && layout->task_kthread != 0)
    complete_name (tasks, id->gva, reading->name, sizeof reading->name);
  read_cgroup (tasks, id->gva, reading);
  return TRUE;
}

typedef struct {
  guint64 task_gva;
  guint64 n_pages;
} Holder;

/* @largest: by falling size. */
static void
offer_holder (Holder largest[KP_N_HOLDERS], Holder holder)
{
  for (guint i = 0; i < KP_N_HOLDERS; i++) {
    const Holder other = largest[i];

    if (holder.n_pages > other.n_pages) {
      largest[i] = holder;
      holder = other;
    }
  }
}

static void
weigh_processes (const KpTasks *tasks, const guint64 *task_gvas, guint n_tasks, Holder *largest)
{
  const KpTaskLayout *layout = tasks->layout;
  guint64 mm_gvas[KP_TASKS_PER_GLANCE];

  kp_glance_begin (tasks->glance, NULL, MAX_TRIPS);
  for (guint i = 0; i < n_tasks; i++)
    kp_glance_want (tasks->glance, task_gvas[i] + layout->task_mm, sizeof (guint64));
  for (guint i = 0; i < n_tasks; i++) {
    mm_gvas[i] = kp_glance_u64 (tasks->glance, task_gvas[i] + layout->task_mm);
    for (KpPageKind kind = 0; kind < KP_N_PAGE_KINDS && mm_gvas[i] != 0; kind++)
      kp_glance_want (tasks->glance, mm_gvas[i] + layout->mm_pages[kind], sizeof (guint64));
  }
  for (guint i = 0; i < n_tasks; i++) {
    Holder holder = { task_gvas[i] };

    for (KpPageKind kind = 0; kind < KP_N_PAGE_KINDS && mm_gvas[i] != 0; kind++)
      holder.n_pages += count_pages (tasks, mm_gvas[i], kind, FALSE);
    offer_holder (largest, holder);
  }
}

guint
kp_accounts_find_holders (const KpTasks *tasks, KpNotedTask holders[KP_N_HOLDERS], guint *n_tasks)
{
  gboolean is_whole;
  guint n_branches, n_holders;
  g_autoptr (GArray) ids = kp_tasks_list (tasks, &is_whole, &n_branches);
  g_autoptr (GArray) processes = g_array_new (FALSE, FALSE, sizeof (guint64));
  Holder largest[KP_N_HOLDERS] = { 0 };

  *n_tasks = ids->len + n_branches;
  kp_tasks_look_up_all (tasks, ids);
  for (guint i = 0; i < ids->len; i++)
    if (g_array_index (ids, KpTaskId, i).is_first)
      g_array_append_val (processes, g_array_index (ids, KpTaskId, i).gva);
  for (guint first = 0; first < processes->len; first += KP_TASKS_PER_GLANCE)
    weigh_processes (tasks, &g_array_index (processes, guint64, first),
                     MIN (processes->len - first, KP_TASKS_PER_GLANCE), largest);

  kp_glance_begin (tasks->glance, NULL, MAX_TRIPS);
  for (n_holders = 0; n_holders < KP_N_HOLDERS && largest[n_holders].n_pages > 0; n_holders++) {
    holders[n_holders] = kp_tasks_note (tasks, largest[n_holders].task_gva, KP_NOTED_HOLDER);
    holders[n_holders].row.pages = largest[n_holders].n_pages;
  }
  return n_holders;
}
