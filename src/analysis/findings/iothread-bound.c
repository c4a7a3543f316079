/* One iothread has no time to spare, and its disks' requests wait for it. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25
#define LEAST_WORK_PERCENT 50
#define SATURATED 0.85
#define MAX_NAMED_DISKS 4

static guint64
get_work_ns (const KpBudget *thread)
{
  return kp_budget_get_shown_ns (thread, KP_PART_RUNNING) + thread->parts_ns[KP_PART_BLOCKED];
}

static gboolean
has_other_cause (const KpCase *vm, const KpThread *thread)
{
  for (guint i = 0; i < vm->disks->len; i++)
    if (vm->is_disk_explained[i] &&
        g_array_index (vm->disk_times, KpDiskTime, i).thread.thread == thread)
      return TRUE;
  return FALSE;
}

/* Time without a CPU is another finding's, and time spent polling is spare. */
static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  const KpDiskTime *time = kp_case_get_disk_time (vm, disk);
  const KpBudget *thread = &time->thread;
  guint64 work_ns, spare_ns;

  if (thread->thread == NULL || thread->thread->role != KP_ROLE_IOTHREAD ||
      has_other_cause (vm, thread->thread))
    return 0;
  work_ns = get_work_ns (thread);
  spare_ns = thread->parts_ns[KP_PART_IDLE] + kp_budget_get_polling_ns (thread);
  if (!kp_case_reaches (vm, work_ns, LEAST_WORK_PERCENT) ||
      (double) work_ns < SATURATED * (double) (work_ns + spare_ns))
    return 0;
  return time->is_known ? time->thread_wait_ns + time->qemu_ns : work_ns;
}

static KpWork
find_main_work (const KpCase *vm, const KpThread *thread)
{
  KpWork most = KP_WORK_OTHER;
  guint64 most_ns = 0;

  for (guint i = 0; i < vm->works->len; i++) {
    const KpThreadWork *work = &g_array_index (vm->works, KpThreadWork, i);

    for (KpWork kind = KP_WORK_POLLING + 1;
         kind < KP_N_WORKS &&
         g_str_equal (kp_thread_get_label (work->thread), kp_thread_get_label (thread));
         kind++) {
      if (work->works_ns[kind] > most_ns) {
        most_ns = work->works_ns[kind];
        most = kind;
      }
    }
  }
  return most;
}

static void
advise (const KpCase *vm, const KpDiskUse *disk, KpWork work, KpFinding *finding)
{
  if (work == KP_WORK_FINDING_ZEROS)
    kp_remedy_propose_in (vm, "Most of its work is looking for zeros, so {}.",
                          (KpVmChange){ KP_CHANGE_NO_ZERO_SEARCH, .disk = disk }, finding);
  if (kp_case_get_disk_time (vm, disk)->n_sharers > 1)
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_OWN_IOTHREADS, .disk = disk }, finding);
  else
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_SPREAD_QUEUES, .disk = disk }, finding);
  finding->trade_off = "It needs a restart, and a host CPU for each new thread.";
}

/* Returns: (transfer full): the names of the disks that @thread serves. Adds up their requests. */
static char *
name_disks (const KpCase *vm, const KpThread *thread, guint64 *n_requests)
{
  GString *names = g_string_new (NULL);
  guint n_disks = 0;

  for (guint i = 0; i < vm->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (vm->disks, KpDiskUse, i);

    if (kp_case_get_disk_time (vm, disk)->thread.thread != thread)
      continue;
    *n_requests += kp_disk_get_asked (disk, KP_ALL_OPS).count;
    if (n_disks++ < MAX_NAMED_DISKS)
      g_string_append_printf (names, "%s%s", n_disks > 1 ? ", " : "", disk->name);
  }
  if (n_disks > MAX_NAMED_DISKS)
    g_string_append_printf (names, " and %u more", n_disks - MAX_NAMED_DISKS);
  return g_string_free (g_string_prepend (names, n_disks > 1 ? "disks " : "disk "), FALSE);
}

gboolean
kp_rule_iothread_bound (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns, n_requests = 0;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  g_autofree char *disks = NULL;
  const KpDiskTime *time;

  if (disk == NULL)
    return FALSE;
  time = kp_case_get_disk_time (vm, disk);
  disks = name_disks (vm, time->thread.thread, &n_requests);
  kp_finding_describe (finding, cost_ns,
                       "%s is the limit for %s: it worked for %s of its time, and was idle for %s.",
                       kp_thread_get_label (time->thread.thread), disks,
                       kp_budget_share (&time->thread, get_work_ns (&time->thread)).text,
                       kp_budget_share (&time->thread, time->thread.parts_ns[KP_PART_IDLE]).text);
  kp_finding_add_evidence (finding, "working_ns", get_work_ns (&time->thread));
  kp_finding_add_evidence (finding, "disks", time->n_sharers);
  kp_finding_add_evidence (finding, "requests", n_requests);
  kp_finding_prove_by_work (finding, kp_case_match_busy_thread (vm, time->thread.thread),
                            get_work_ns (&time->thread));
  advise (vm, disk, find_main_work (vm, time->thread.thread), finding);
  return TRUE;
}
