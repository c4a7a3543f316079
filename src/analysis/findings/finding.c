#include "src/analysis/findings/finding.h"

KpFinding *
kp_finding_new (const char *id)
{
  KpFinding *self = g_new0 (KpFinding, 1);

  self->id = id;
  self->evidence = g_array_new (FALSE, FALSE, sizeof (KpEvidence));
  return self;
}

void
kp_finding_free (KpFinding *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->evidence);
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
kp_finding_prove (KpFinding *self, const KpMatch *match)
{
  self->proof = match->heaviest;
  self->view = match->view;
}

void
kp_finding_prove_by_exits (KpFinding *self, const KpCase *vm, const KpExitMatch *exits)
{
  const KpMatch stacks = kp_case_match_place (vm, exits->costliest);

  kp_finding_add_evidence (self, "exits", exits->count);
  kp_finding_add_evidence (self, "exit_ns", exits->time_ns);
  kp_finding_prove (self, &stacks);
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
