#include "src/analysis/findings/stall-case.h"

#include "src/analysis/findings/finding.h"

KpStallSum
kp_case_explain_stalls_if (KpCase *self, KpStallTest test, gconstpointer data)
{
  const GArray *stalls = self->findings->stalls;
  KpStallSum sum = { NULL };

  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = &g_array_index (stalls, KpStall, i);
    const guint64 length_ns = kp_span_length (stall->span);

    if (self->is_stall_explained[i] || !test (self, stall, data))
      continue;
    self->is_stall_explained[i] = TRUE;
    if (stall->kind == KP_STALL_VCPU && stall->cause >= KP_CAUSE_GLOBAL_LOCK)
      kp_case_explain_part (self, KP_PART_BLOCKED, length_ns * stall->n_threads);
    if (sum.longest == NULL || length_ns > kp_span_length (sum.longest->span))
      sum.longest = stall;
    sum.count++;
    sum.time_ns += length_ns;
  }
  return sum;
}

static gboolean
has_cause (const KpCase *vm, const KpStall *stall, gconstpointer cause)
{
  return stall->cause == *(const KpStallCause *) cause;
}

KpStallSum
kp_case_explain_stalls (KpCase *self, KpStallCause cause)
{
  return kp_case_explain_stalls_if (self, has_cause, &cause);
}

const KpStall *
kp_case_find_stall (const KpCase *self, KpStallCause cause)
{
  const GArray *stalls = self->findings->stalls;

  for (guint i = 0; i < stalls->len; i++)
    if (!self->is_stall_explained[i] && g_array_index (stalls, KpStall, i).cause == cause)
      return &g_array_index (stalls, KpStall, i);
  return NULL;
}

char *
kp_case_tell_of_stalls (const KpCase *self, const KpStallSum *stalls)
{
  const KpStall *stall = stalls->longest;
  g_autofree char *cause = kp_stall_explain (stall, self->selection);
  GString *text = g_string_new (NULL);

  g_string_append_printf (text, "for %s%s from %.1f s on, because of %s",
                          kp_figure_time (kp_span_length (stall->span)).text,
                          stall->has_ended ? "" : " and counting",
                          (double) stall->span.from_ns / KP_NS_PER_S, cause);
  if (stalls->count > 1)
    g_string_append_printf (text, ". That was the longest of %u stalls, of %s in all",
                            stalls->count, kp_figure_time (stalls->time_ns).text);
  return g_string_free (text, FALSE);
}

void
kp_finding_prove_by_stalls (KpFinding *self, const KpStallSum *stalls)
{
  const KpStall *stall = stalls->longest;

  kp_finding_add_evidence (self, "stalls", stalls->count);
  kp_finding_add_evidence (self, "longest_ns", kp_span_length (stall->span));
  if (stall->proof.stack != KP_STACK_EMPTY)
    kp_finding_prove (self, &(KpMatch){ stall->view, .heaviest = &stall->proof });
}
