#include "src/analysis/findings/coverage.h"
#include "src/analysis/findings/rules.h"
#include "src/base/compare.h"

#define RULE_ROW(id, check, concern) { id, check, concern },
static const struct {
  const char *id;
  KpRule *check;
  KpConcern concern;
} rules[] = { KP_RULES (RULE_ROW) };

static guint64
get_rank (const KpFinding *finding)
{
  return g_str_equal (finding->id, "guest-busy") ? 0 : finding->rank_ns + 1;
}

static int
compare_findings (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (get_rank (*(KpFinding *const *) left),
                             get_rank (*(KpFinding *const *) right));
}

/* A pause or a hang is a fact, however briefly it was seen. */
static gboolean
needs_time (KpRule *rule)
{
  return rule != kp_rule_vm_paused && rule != kp_rule_vm_stalled && rule != kp_rule_disk_hung &&
         rule != kp_rule_guest_stuck;
}

static KpVerdict
judge (KpCase *vm)
{
  const gboolean is_too_short = vm->duration_ns < KP_FINDINGS_LEAST_SECONDS * KP_NS_PER_S;

  /* A perf.data need not be of one VM, or of any. */
  if (kp_profile_is_imported (vm->profile))
    return KP_VERDICT_UNMEASURED;
  for (gsize i = 0; i < G_N_ELEMENTS (rules); i++) {
    g_autoptr (KpFinding) finding = kp_finding_new (rules[i].id);

    g_ptr_array_set_size (vm->matches, 0);
    if (!(is_too_short && needs_time (rules[i].check)) && rules[i].check (vm, finding)) {
      finding->concern = rules[i].concern;
      finding->cost_ns = MIN (finding->cost_ns, vm->duration_ns);
      finding->rank_ns = MIN (finding->rank_ns, vm->highest_rank_ns);
      kp_finding_weigh_proof (finding, vm->selection);
      g_ptr_array_add (vm->findings->list, g_steal_pointer (&finding));
    }
  }
  g_ptr_array_sort (vm->findings->list, compare_findings);
  if (vm->findings->list->len > 0)
    return KP_VERDICT_FINDINGS;
  if (is_too_short)
    return KP_VERDICT_TOO_SHORT;
  return kp_findings_are_complete (vm->findings) ? KP_VERDICT_HEALTHY : KP_VERDICT_UNMEASURED;
}

KpFindings *
kp_findings_new (const KpSelection *selection)
{
  KpFindings *self = g_new0 (KpFindings, 1);
  g_auto (KpCase) vm = { 0 };

  if (!kp_selection_has_whole_vm (selection))
    selection = self->widened = kp_selection_new_widened (selection);
  self->selection = selection;
  self->list = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_finding_free);
  self->disks = kp_disks_measure (selection);
  self->stalls = kp_stalls_find (selection, self->disks);
  self->harm = kp_harm_measure (selection, self->disks, self->stalls);
  self->cost = kp_own_cost_measure (selection);
  kp_case_init (&vm, self);
  self->checks = kp_coverage_list (&vm);
  self->verdict = judge (&vm);
  return self;
}

gboolean
kp_findings_are_complete (const KpFindings *self)
{
  for (guint i = 0; i < self->checks->len; i++)
    if (g_array_index (self->checks, KpCheck, i).is_important &&
        !g_array_index (self->checks, KpCheck, i).is_done)
      return FALSE;
  return TRUE;
}

void
kp_findings_free (KpFindings *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->list);
  g_array_unref (self->checks);
  g_array_unref (self->stalls);
  g_array_unref (self->disks);
  kp_selection_free (self->widened);
  g_free (self);
}

const KpFinding *
kp_findings_find (const KpFindings *self, const char *id)
{
  for (guint i = 0; i < self->list->len; i++) {
    const KpFinding *finding = g_ptr_array_index (self->list, i);

    if (g_str_equal (finding->id, id))
      return finding;
  }
  return NULL;
}

const char *
kp_verdict_id (KpVerdict verdict)
{
  static const char *const ids[] = {
    [KP_VERDICT_FINDINGS] = "findings",
    [KP_VERDICT_HEALTHY] = "healthy",
    [KP_VERDICT_TOO_SHORT] = "too-short",
    [KP_VERDICT_UNMEASURED] = "unmeasured",
  };

  return ids[verdict];
}
