/* The guest uses all the CPU that it has, and the host takes little of it. */
#include "src/analysis/findings/rules.h"

#define SATURATED_PERCENT 75

/* Exits and the run queue may each take too little for a finding, and still keep the guest's share
 * under that. A vCPU that has no time to spare is saturated all the same. */
#define LEAST_PERCENT 50
#define MOST_ASLEEP_PERCENT 10

/* Returns: (nullable): the heaviest of the guest's functions or, of @kind, its processes. */
static const KpFunction *
find_heaviest (const KpCase *vm, KpFrameKind kind, guint64 *heaviest_ns)
{
  const KpFunctions *functions = kp_selection_get_functions (vm->selection);
  const GPtrArray *totals = kp_selection_get_stacks (vm->selection, KP_EVENT_CPU);
  g_autofree guint64 *weights_ns = g_new0 (guint64, kp_functions_count (functions));
  const KpFunction *heaviest = NULL;

  *heaviest_ns = 0;
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    guint depth = kp_functions_unfold (functions, total->stack, path);

    if (total->is_idle || depth == 0 || !kp_layer_is_guest (path[depth - 1]->frame->layer))
      continue;
    while (depth > 0 && path[depth - 1]->frame->kind != kind)
      depth--;
    if (depth > 0 && (weights_ns[path[depth - 1]->index] += total->weight_ns) > *heaviest_ns) {
      heaviest = path[depth - 1];
      *heaviest_ns = weights_ns[heaviest->index];
    }
  }
  return heaviest;
}

/* A guest may spin in its own idle loop, which the time budget can't tell from work. */
static guint64
measure_work (const KpCase *vm)
{
  const KpStackTable *stacks = kp_profile_get_stacks (vm->profile);
  const GPtrArray *totals = kp_selection_get_stacks (vm->selection, KP_EVENT_CPU);
  const guint64 guest_ns = vm->vcpus.parts_ns[KP_PART_GUEST];
  guint64 sampled_ns = 0, idling_ns = 0;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];

    if (total->stack != KP_STACK_EMPTY &&
        kp_layer_is_guest (
            kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, total->stack))
                ->layer))
      *(total->is_idle ? &idling_ns : &sampled_ns) += total->weight_ns;
  }
  return guest_ns > 0 && sampled_ns + idling_ns > 0
             ? kp_scale_down (guest_ns, sampled_ns, sampled_ns + idling_ns)
             : MAX (guest_ns, sampled_ns);
}

static gboolean
never_sleeps (const KpBudget *budget)
{
  const guint64 *parts_ns = budget->parts_ns;
  const guint64 awake_ns = parts_ns[KP_PART_GUEST] + parts_ns[KP_PART_KVM] +
                           parts_ns[KP_PART_RUNNING] + parts_ns[KP_PART_RUN_QUEUE] +
                           parts_ns[KP_PART_THROTTLED];

  return budget->wall_ns > 0 && awake_ns >= budget->wall_ns / 100 * (100 - MOST_ASLEEP_PERCENT);
}

static gboolean
has_sleepless_vcpu (const KpCase *vm)
{
  for (guint i = 0; i < vm->budgets->len; i++) {
    const KpBudget *budget = &g_array_index (vm->budgets, KpBudget, i);

    if (budget->thread->role == KP_ROLE_VCPU && never_sleeps (budget))
      return TRUE;
  }
  return FALSE;
}

/* Returns: (transfer full): a clause that names the work, or "" if no sample shows it. */
static char *
name_work (const KpCase *vm, KpFinding *finding)
{
  guint64 process_ns, function_ns;
  const KpFunction *process = find_heaviest (vm, KP_FRAME_PROCESS, &process_ns);
  const KpFunction *function = find_heaviest (vm, KP_FRAME_CODE, &function_ns);
  KpMatch match;

  if (function == NULL)
    return g_strdup ("");
  kp_finding_add_evidence (finding, "function_ns", function_ns);
  if (process != NULL)
    kp_finding_add_evidence (finding, "process_ns", process_ns);
  match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, (const char *[]){ function->label, NULL });
  kp_finding_prove (finding, &match);
  return g_strconcat (", most of all ", process != NULL ? process->frame->name : "",
                      process != NULL ? ", in " : "in ",
                      function->frame->layer == KP_LAYER_GUEST_USER ? "user mode" : function->name,
                      NULL);
}

gboolean
kp_rule_guest_busy (KpCase *vm, KpFinding *finding)
{
  const guint64 work_ns = measure_work (vm);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, work_ns);
  const gboolean is_alone = vm->findings->list->len == 0;
  const gboolean is_dominant = kp_case_reaches (vm, cost_ns, SATURATED_PERCENT);
  const gboolean spins =
      work_ns < vm->vcpus.parts_ns[KP_PART_GUEST] / 100 * (100 - MOST_ASLEEP_PERCENT);
  g_autofree char *work = NULL;

  if (kp_case_hides_idling (vm) ||
      (!is_dominant && !(is_alone && kp_case_reaches (vm, cost_ns, LEAST_PERCENT) &&
                         has_sleepless_vcpu (vm) && !spins)))
    return FALSE;
  kp_finding_add_evidence (finding, "guest_ns", work_ns);
  work = name_work (vm, finding);
  kp_finding_describe (finding, cost_ns, "%s guest itself kept %.1f vCPUs busy%s.",
                       is_alone && is_dominant ? "No host cause was found: the" : "The",
                       (double) work_ns / (double) vm->duration_ns, work);
  kp_finding_advise (finding, "Look at that work inside the guest.");
  if (work_ns >= vm->vcpus.wall_ns / 100 * SATURATED_PERCENT ||
      (never_sleeps (&vm->vcpus) && !spins))
    kp_finding_advise (finding, "If it can run in parallel, raise %s.",
                       kp_remedy_pick (vm, "the domain's <vcpu>", "QEMU's -smp"));
  finding->trade_off = "More vCPUs help only work that runs in parallel, and need host CPUs.";
  return TRUE;
}
