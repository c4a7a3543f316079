#include "src/analysis/findings/rules.h"
#include "src/base/compare.h"

#define RULE_ROW(id, check) { id, check },
static const struct {
  const char *id;
  KpRule *check;
} rules[] = { KP_RULES (RULE_ROW) };

static int
compare_costs (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpFinding *const *) left)->cost_ns,
                             (*(KpFinding *const *) right)->cost_ns);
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

    /* A pause is a fact, however briefly it was seen. */
    if ((!is_too_short || rules[i].check == kp_rule_vm_paused) && rules[i].check (vm, finding)) {
      finding->cost_ns = MIN (finding->cost_ns, vm->duration_ns);
      g_ptr_array_add (vm->findings->list, g_steal_pointer (&finding));
    }
  }
  g_ptr_array_sort (vm->findings->list, compare_costs);
  if (vm->findings->list->len > 0)
    return KP_VERDICT_FINDINGS;
  if (is_too_short)
    return KP_VERDICT_TOO_SHORT;
  return vm->vcpus.wall_ns > 0 ? KP_VERDICT_HEALTHY : KP_VERDICT_UNMEASURED;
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
  kp_case_init (&vm, self);
  self->verdict = judge (&vm);
  return self;
}

void
kp_findings_free (KpFindings *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->list);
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
