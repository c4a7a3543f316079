#include "src/analysis/harm.h"

#include "src/profile/facts.h"

/* Stops too brief to be stalls add up too, as when a tool limits QEMU's CPU time with signals. */
static void
measure_stops (KpHarm *self, const KpSelection *selection, const GArray *stalls)
{
  const GPtrArray *waits = kp_selection_get_stacks (selection, KP_EVENT_WAIT);
  guint64 waited_ns = 0, stalled_ns = 0;

  for (guint i = 0; i < waits->len; i++) {
    const KpStackTotal *total = waits->pdata[i];
    KpStallCause cause;

    if (total->thread->role != KP_ROLE_VCPU || !kp_stall_cause_is_stop (selection, total, &cause))
      continue;
    if (waited_ns == 0) {
      self->has_stop_stack = TRUE;
      self->stop_cause = cause;
    }
    waited_ns += total->weight_ns;
    self->blocked_ns = kp_excess (self->blocked_ns, total->is_idle ? 0 : total->weight_ns);
  }
  for (guint i = 0; i < stalls->len; i++)
    if (g_array_index (stalls, KpStall, i).kind == KP_STALL_VM)
      stalled_ns += kp_span_length (g_array_index (stalls, KpStall, i).span);
  self->stopped_ns = MIN (MAX (waited_ns / MAX (self->vcpus.n_threads, 1), stalled_ns),
                          kp_selection_get_measured_ns (selection));
}

static gboolean
is_served_by_workers (const KpDiskUse *disk)
{
  return kp_disk_get_fact (disk, "backend") == NULL && !kp_disk_fact_is (disk, "aio", "native") &&
         !kp_disk_fact_is (disk, "aio", "io_uring");
}

/* A request that began before the recording, or ahead of the hooks, shows only as a stall. */
static guint64
measure_disk (const KpDiskUse *disk, const GArray *stalls)
{
  guint64 hung_ns = 0;

  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = &g_array_index (stalls, KpStall, i);

    if (stall->kind == KP_STALL_DISK && stall->disk == disk)
      hung_ns += kp_span_length (stall->span);
  }
  return MAX (hung_ns, disk != NULL ? kp_disk_get_asked (disk, KP_ALL_OPS).time_ns : 0);
}

/* With aio=threads each request has a worker, whose time stands in where none was timed. */
static void
measure_requests (KpHarm *self, const GArray *disks, const GArray *stalls, guint64 worker_ns)
{
  gboolean needs_workers = FALSE;

  self->request_ns = measure_disk (NULL, stalls);
  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    self->request_ns += measure_disk (disk, stalls);
    if (kp_disk_find_common_side (disk, NULL) != KP_SIDE_NONE)
      continue;
    if (is_served_by_workers (disk) && self->has_stops)
      needs_workers = TRUE;
    else
      self->unseen_disk = disk;
  }
  self->request_ns = MAX (self->request_ns, needs_workers ? worker_ns : 0);
}

KpHarm
kp_harm_measure (const KpSelection *selection, const GArray *disks, const GArray *stalls)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  g_autoptr (GArray) budgets = kp_budgets_measure (selection, TRUE);
  KpHarm self = { .has_exits = kp_profile_get_fact (profile, KP_FACT_EXITS) != NULL,
                  .has_stops = budgets->len > 0 };
  const guint64 *parts_ns = self.vcpus.parts_ns;
  guint64 worker_ns = 0;

  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);

    if (budget->thread->role == KP_ROLE_VCPU)
      kp_budget_merge (&self.vcpus, budget);
    else if (budget->thread->role == KP_ROLE_WORKER)
      worker_ns += budget->parts_ns[KP_PART_RUNNING] + budget->parts_ns[KP_PART_BLOCKED];
  }
  self.no_cpu_ns = parts_ns[KP_PART_RUN_QUEUE] + parts_ns[KP_PART_THROTTLED];
  self.blocked_ns = parts_ns[KP_PART_BLOCKED];
  self.exit_ns = self.has_exits ? parts_ns[KP_PART_KVM] + parts_ns[KP_PART_RUNNING] : 0;
  measure_stops (&self, selection, stalls);
  measure_requests (&self, disks, stalls, worker_ns);
  return self;
}

static void
add_cost (gpointer data, const KpTally *tally, const KpThread *thread)
{
  KpOwnCost *self = data;

  if (g_str_equal (tally->key.label, KP_COST_RECORDER))
    self->recorder_ns += tally->sum;
  else if (g_str_equal (tally->key.label, KP_COST_READER))
    self->reader_ns += tally->sum;
  else if (g_str_equal (tally->key.label, KP_COST_BPF))
    self->bpf_ns += tally->sum;
  else if (g_str_equal (tally->key.label, KP_COST_ALLOWED))
    self->allowed_ns += tally->sum;
}

static void
add_shed (gpointer self, const KpTally *tally, const KpThread *thread)
{
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++) {
    KpShed *shed = &((KpOwnCost *) self)->shed[detail];

    if (g_str_equal (tally->key.label, kp_sheddable_id (detail)) && tally->sum > 0)
      *shed = (KpShed){ shed->time_ns + tally->sum, MAX (shed->most_stride, tally->key.code) };
  }
}

static void
add_rival (gpointer self, const KpTally *tally, const KpThread *thread)
{
  if (kp_rival_is_profiler (tally->key.label))
    ((KpOwnCost *) self)->queued_ns += tally->sum;
}

KpOwnCost
kp_own_cost_measure (const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *scope = kp_profile_get_fact (profile, KP_FACT_COST);
  KpOwnCost self = { scope != NULL, kp_profile_get_fact (profile, KP_FACT_BPF_COST) != NULL,
                     g_strcmp0 (scope, KP_COST_SHARED) == 0 };

  kp_selection_for_each_tally (selection, KP_TALLY_COST, add_cost, &self);
  kp_selection_for_each_tally (selection, KP_TALLY_SHED, add_shed, &self);
  kp_selection_for_each_tally (selection, KP_TALLY_RIVAL, add_rival, &self);
  return self;
}
