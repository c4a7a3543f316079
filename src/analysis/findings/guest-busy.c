/* The guest uses all the CPU that it has, and the host takes little of it. */
#include "src/analysis/findings/rules.h"
#include "src/analysis/modules.h"
#include "src/analysis/processes.h"

#define SATURATED_PERCENT 75

/* Exits and the run queue may each take too little for a finding, and still keep the guest's share
 * under that. A vCPU that has no time to spare is saturated all the same. */
#define LEAST_PERCENT 50
#define MOST_ASLEEP_PERCENT 10

static gboolean
is_in_guest (const KpCase *vm, const KpStackTotal *total)
{
  const KpStackTable *stacks = kp_profile_get_stacks (vm->profile);

  return total->stack != KP_STACK_EMPTY &&
         kp_layer_is_guest (
             kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, total->stack))
                 ->layer);
}

/* @name: (nullable): that of the only processes that count. */
static gboolean
is_work (const KpCase *vm, const KpStackTotal *total, gconstpointer name)
{
  return is_in_guest (vm, total) && !total->is_idle &&
         (name == NULL || g_str_equal (kp_stack_total_name_process (total), name));
}

/* A guest may spin in its own idle loop, which the time budget can't tell from work. */
static guint64
measure_work (const KpCase *vm)
{
  const GPtrArray *totals = kp_selection_get_stacks (vm->selection, KP_EVENT_CPU);
  const guint64 guest_ns = vm->vcpus.parts_ns[KP_PART_GUEST];
  guint64 sampled_ns = 0, idling_ns = 0;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];

    if (is_in_guest (vm, total))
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

static guint64
get_guest_ns (const KpProcessShare *share)
{
  return share->user.weight_ns + share->kernel.weight_ns;
}

/* Returns: (nullable): the one of @shares with the most time inside the guest. */
static const KpProcessShare *
find_busiest (const GArray *shares)
{
  const KpProcessShare *busiest = NULL;

  for (guint i = 0; i < shares->len; i++) {
    const KpProcessShare *share = &g_array_index (shares, KpProcessShare, i);

    if (get_guest_ns (share) > (busiest != NULL ? get_guest_ns (busiest) : 0))
      busiest = share;
  }
  return busiest;
}

static void
name_function (const KpFunction *function, KpAmount self, KpFinding *finding, GString *clause)
{
  const KpFrame *frame = function->frame;
  const gboolean is_unknown = frame->layer == KP_LAYER_GUEST_USER && frame->name == NULL &&
                              function->module == NULL && !kp_frame_is_jit (frame);

  kp_finding_add_evidence (finding, "function_ns", self.weight_ns);
  g_string_append_printf (clause, " in %s", is_unknown ? "user mode" : function->name);
}

static void
name_process (const KpProcessShare *share, KpFinding *finding, GString *clause)
{
  const char *program = kp_process_get_program_name (&share->process);
  g_autofree char *word = kp_remedy_quote (share->process.name);

  g_string_append_printf (clause, ", most of all %s", share->process.name);
  if (program != NULL && !g_str_equal (program, share->process.name))
    g_string_append_printf (clause, " (%s)", program);
  for (guint i = 0; i < share->functions->len; i++) {
    const KpProcessFunction *hot = &g_array_index (share->functions, KpProcessFunction, i);

    if (kp_layer_is_guest (hot->function->frame->layer)) {
      name_function (hot->function, hot->self, finding, g_string_append_c (clause, ','));
      break;
    }
  }
  kp_finding_add_evidence (finding, "process_ns", get_guest_ns (share));
  kp_finding_advise (finding, "Look at that work: kvmprof report --process %s FILE.", word);
}

/* For a guest whose busiest process isn't known. */
static void
name_hottest_function (const KpCase *vm, KpFinding *finding, GString *clause)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (vm->selection, KP_EVENT_CPU);

  for (guint i = 0; i < shares->len; i++) {
    const KpFunctionShare *hot = &g_array_index (shares, KpFunctionShare, i);

    if (hot->self.weight_ns > 0 && kp_layer_is_guest (hot->function->frame->layer)) {
      name_function (hot->function, hot->self, finding, g_string_append (clause, ", most of all"));
      break;
    }
  }
  kp_finding_advise (finding, "Look at that work inside the guest.");
}

static gboolean
is_work_in_module (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const KpFunction *hottest = data, *leaf;

  if (!is_work (vm, total, NULL))
    return FALSE;
  leaf = kp_functions_get_for_frame (
      kp_selection_get_functions (vm->selection),
      kp_stack_table_get_leaf (kp_profile_get_stacks (vm->profile), total->stack));
  return leaf->frame->layer == hottest->frame->layer &&
         g_strcmp0 (leaf->module, hottest->module) == 0;
}

/* A driver works in whichever process it interrupts, so there the process would mislead.
 * Returns: (transfer full) (nullable): the clause, if a PE module has done the most. */
static char *
name_module (const KpCase *vm, KpFinding *finding)
{
  g_autoptr (GArray) shares = kp_modules_measure (vm->selection);
  const KpModuleShare *busiest = (const KpModuleShare *) shares->data;
  guint64 all_ns = 0;
  gboolean in_kernel;

  if (!kp_modules_are_pe (shares) || busiest->hottest->module == NULL)
    return NULL;
  for (guint i = 0; i < shares->len; i++)
    all_ns += busiest[i].self.weight_ns;
  in_kernel = kp_layer_is_kernel (busiest->hottest->frame->layer);
  kp_finding_add_evidence (finding, "module_ns", busiest->self.weight_ns);
  kp_finding_prove (finding,
                    kp_case_match_if (vm, KP_EVENT_CPU, is_work_in_module, busiest->hottest));
  kp_finding_advise (finding, "Look at that %s inside the guest.",
                     in_kernel ? "driver, and what uses it," : "program or library");
  return g_strdup_printf (", most of all in %s (%s mode, %s of the work)", busiest->hottest->module,
                          in_kernel ? "kernel" : "user",
                          kp_figure_share (busiest->self.weight_ns, all_ns).text);
}

/* Returns: (transfer full): a clause that names the work, or "" if no sample shows it. */
static char *
name_work (const KpCase *vm, KpFinding *finding)
{
  g_autoptr (GArray) shares = kp_processes_measure (vm->selection, TRUE);
  const KpProcessShare *busiest = find_busiest (shares);
  GString *clause = g_string_new (NULL);
  KpMatch work = kp_case_match_if (vm, KP_EVENT_CPU, is_work, NULL);

  if (busiest != NULL &&
      get_guest_ns (busiest) >= kp_processes_sum_unknown (vm->selection).weight_ns) {
    const KpMatch own = kp_case_match_if (vm, KP_EVENT_CPU, is_work, busiest->process.name);

    /* A process that does most of the work is the better proof, since the sentence names it. */
    work = own.weight_ns > work.weight_ns / 2 ? own : work;
    name_process (busiest, finding, clause);
  } else {
    name_hottest_function (vm, finding, clause);
  }
  kp_finding_prove (finding, work);
  return g_string_free (clause, FALSE);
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

  if (kp_case_hides_idling (vm) || kp_case_is_locked_up (vm) ||
      (!is_dominant && !(is_alone && kp_case_reaches (vm, cost_ns, LEAST_PERCENT) &&
                         has_sleepless_vcpu (vm) && !spins)))
    return FALSE;
  kp_finding_add_evidence (finding, "guest_ns", work_ns);
  work = name_module (vm, finding);
  if (work == NULL)
    work = name_work (vm, finding);
  kp_finding_describe (finding, cost_ns, "%s guest itself kept %.1f vCPUs busy%s.",
                       is_alone && is_dominant ? "No host cause was found: the" : "The",
                       (double) work_ns / (double) vm->duration_ns, work);
  if (work_ns >= vm->vcpus.wall_ns / 100 * SATURATED_PERCENT ||
      (never_sleeps (&vm->vcpus) && !spins))
    kp_remedy_propose_in (vm, "If it can run in parallel, raise {}.",
                          (KpVmChange){ KP_CHANGE_VCPUS }, finding);
  finding->trade_off = "More vCPUs help only work that runs in parallel, and need host CPUs.";
  return TRUE;
}
