#include "src/analysis/findings/finding.h"

#include "src/analysis/health.h"

#define LEAST_PROOF_DIVISOR 4

KpFinding *
kp_finding_new (const char *id)
{
  KpFinding *self = g_new0 (KpFinding, 1);

  self->id = id;
  self->evidence = g_array_new (FALSE, FALSE, sizeof (KpEvidence));
  self->proof.stacks = g_ptr_array_new ();
  return self;
}

void
kp_finding_free (KpFinding *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->evidence);
  g_ptr_array_unref (self->proof.stacks);
  g_free (self->summary);
  g_free (self->remedy);
  g_free (self->command);
  g_free (self->undo);
  g_free (self);
}

void
kp_finding_describe (KpFinding *self, guint64 cost_ns, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  self->summary = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  self->cost_ns = self->rank_ns = cost_ns;
}

void
kp_finding_add_evidence (KpFinding *self, const char *name, guint64 value)
{
  g_array_append_vals (self->evidence, &(KpEvidence){ name, value }, 1);
}

void
kp_finding_prove (KpFinding *self, KpMatch match)
{
  self->proof.view = match.view;
  g_ptr_array_set_size (self->proof.stacks, 0);
  if (match.stacks != NULL)
    g_ptr_array_extend (self->proof.stacks, match.stacks, NULL, NULL);
}

void
kp_finding_prove_by_work (KpFinding *self, KpMatch match, guint64 work_ns)
{
  kp_finding_prove (self, match);
  self->proof.claimed_ns = work_ns;
}

void
kp_finding_weigh_proof (KpFinding *self, const KpSelection *selection)
{
  KpProof *proof = &self->proof;

  if (proof->claimed_ns == 0 || proof->claimed_ns > self->cost_ns)
    proof->claimed_ns = self->cost_ns;
  proof->weight_ns = proof->untaken_ns = 0;
  for (guint i = 0; i < proof->stacks->len; i++) {
    const KpStackTotal *total = proof->stacks->pdata[i];

    proof->weight_ns += total->weight_ns;
    proof->untaken_ns += kp_health_is_untaken (selection, total->stack) ? total->weight_ns : 0;
  }
  if (proof->weight_ns < proof->claimed_ns / LEAST_PROOF_DIVISOR) {
    g_ptr_array_set_size (proof->stacks, 0);
    proof->weight_ns = proof->untaken_ns = 0;
  }
}

void
kp_finding_prove_by_exits (KpFinding *self, const KpCase *vm, const KpExitMatch *exits)
{
  kp_finding_add_evidence (self, "exits", exits->count);
  kp_finding_add_evidence (self, "exit_ns", exits->time_ns);
  kp_finding_prove (self, kp_case_match_exit_stacks (vm, exits));
}

void
kp_finding_advise (KpFinding *self, const char *format, ...)
{
  g_autofree char *before = self->remedy;
  g_autofree char *sentence = NULL;
  va_list arguments;

  va_start (arguments, format);
  sentence = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  self->remedy = before != NULL ? g_strjoin (" ", before, sentence, NULL) : g_strdup (sentence);
}

/* @line: (transfer full). Returns: (transfer full) */
static char *
chain (char *earlier, char *line)
{
  g_autofree char *first = earlier;
  g_autofree char *second = line;

  return first != NULL ? g_strconcat (first, " && ", second, NULL) : g_steal_pointer (&second);
}

void
kp_finding_offer (KpFinding *self, char *command, char *undo)
{
  g_assert ((command == NULL) == (undo == NULL));
  if (command == NULL)
    return;
  self->command = chain (self->command, command);
  self->undo = chain (self->undo, undo);
}
