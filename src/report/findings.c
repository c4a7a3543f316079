/* What is wrong, and what to do about it. */
#include "src/analysis/findings/findings.h"
#include "src/analysis/health.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/sections.h"

void
kp_text_proof (const KpFindings *findings, const char *title, const KpStackTotal *proof,
               KpEventKind view, gboolean is_whole, GString *out)
{
  if (proof != NULL && proof->stack != KP_STACK_EMPTY) {
    g_autofree char *stack =
        kp_text_describe_stack (findings->selection, view, &(KpGistShare){ proof }, is_whole);

    kp_layout_paragraph (out, "  %s: %s", title, stack);
  }
}

void
kp_text_holder (const KpFindings *findings, const KpHolder *holder, gboolean is_whole, GString *out)
{
  if (holder->thread != NULL)
    kp_text_proof (findings, "Holder", &(KpStackTotal){ holder->thread, holder->stack },
                   KP_EVENT_WAIT, is_whole, out);
}

/* One stack may hold little of a finding's time, so it comes with its part of that. */
static void
append_stack (const KpFindings *findings, const KpProof *proof, gboolean is_whole, GString *out)
{
  g_autoptr (GArray) shares = kp_gists_measure (findings->selection, proof->view, proof->stacks);
  const KpGistShare *heaviest = (const KpGistShare *) shares->data, *end = heaviest + shares->len;
  g_autofree char *stack = NULL, *of_all = NULL;

  if (shares->len == 0)
    return;
  if (proof->untaken_ns == proof->weight_ns) {
    kp_layout_paragraph (out, "  Stack: none was taken for these %s (--view %s).",
                         kp_figure_time (proof->weight_ns).text, kp_report_view_name (proof->view));
    return;
  }
  while (heaviest + 1 < end &&
         kp_health_is_untaken (findings->selection, heaviest->heaviest->stack))
    heaviest++;
  stack = kp_text_describe_stack (findings->selection, proof->view, heaviest, is_whole);
  if (shares->len > 1)
    of_all = g_strconcat (" of ", kp_figure_time (proof->weight_ns).text, NULL);
  kp_layout_paragraph (out, "  Stack: %s (%s%s in --view %s)", stack,
                       kp_figure_time (heaviest->weight_ns).text, of_all != NULL ? of_all : "",
                       kp_report_view_name (proof->view));
}

static void
append_evidence (const KpFinding *finding, GString *out)
{
  g_autoptr (GString) line = g_string_new (NULL);

  for (guint i = 0; i < finding->evidence->len; i++) {
    const KpEvidence *evidence = &g_array_index (finding->evidence, KpEvidence, i);
    g_autofree char *name = g_strdelimit (g_strdup (evidence->name), "_", ' ');
    KpFigure (*format) (guint64) = g_str_has_suffix (name, " ns")      ? kp_figure_time
                                   : g_str_has_suffix (name, " bytes") ? kp_figure_bytes
                                                                       : kp_figure_count;

    if (format != kp_figure_count)
      *strrchr (name, ' ') = '\0';
    g_string_append_printf (line, "%s%s %s", i > 0 ? "; " : "", name,
                            format (evidence->value).text);
  }
  kp_layout_paragraph (out, "  Evidence: %s.", line->str);
}

static void
append_details (const KpFindings *findings, const KpFinding *finding, KpWordiness wordiness,
                GString *out)
{
  if (wordiness != KP_WORDS_FEWEST)
    append_evidence (finding, out);
  append_stack (findings, &finding->proof, wordiness == KP_WORDS_ALL, out);
  if (wordiness != KP_WORDS_FEWEST)
    kp_text_holder (findings, &finding->holder, wordiness == KP_WORDS_ALL, out);
  kp_layout_paragraph (out, "  Remedy: %s", finding->remedy);
  if (finding->command != NULL) {
    /* On one line, however long, so that it can be pasted. */
    g_autofree char *command = kp_text_escape (finding->command, NULL);
    g_autofree char *undo = kp_text_escape (finding->undo, NULL);

    g_string_append_printf (out, "    %s\n  Undo: %s\n", command, undo);
  }
  kp_layout_paragraph (out, "  Trade-off: %s", finding->trade_off);
}

static void
append_ids (const KpFindings *findings, guint first, GString *out)
{
  g_autoptr (GString) ids = g_string_new (NULL);

  for (guint i = first; i < findings->list->len; i++)
    g_string_append_printf (ids, "%s%s", i > first ? ", " : "",
                            ((const KpFinding *) findings->list->pdata[i])->id);
  if (ids->len > 0)
    kp_layout_paragraph (out, "The report also has %s.", ids->str);
}

void
kp_text_findings (const KpSelection *selection, const KpFindings *findings, KpWordiness wordiness,
                  guint n_told, guint max_lines, GString *out)
{
  const guint first_line = kp_layout_count_lines (out);
  guint n_bare = 0;

  g_string_append_c (out, '\n');
  if (!kp_selection_has_whole_vm (selection))
    kp_layout_paragraph (out, "Findings are for the whole VM, since a cause may lie in any %s.",
                         kp_selection_has_all_threads (selection) ? "disk" : "thread");
  for (guint i = 0; i < n_told; i++) {
    const KpFinding *finding = g_ptr_array_index (findings->list, i);
    g_autoptr (GString) details = g_string_new (NULL);
    /* Each later finding keeps room for its sentence. */
    const guint n_kept = 2 * (findings->list->len - i - 1);

    kp_layout_paragraph (out, "%u. %s: %s", i + 1, finding->id, finding->summary);
    append_details (findings, finding, wordiness, details);
    if (i == 0 ||
        kp_layout_count_lines (out) - first_line + kp_layout_count_lines (details) + n_kept <=
            max_lines)
      g_string_append (out, details->str);
    else
      n_bare++;
  }
  if (n_bare > 0 && wordiness == KP_WORDS_BRIEF)
    kp_layout_paragraph (out, "'kvmprof report --format full' has the remedies for %u more.",
                         n_bare);
  append_ids (findings, n_told, out);
  kp_text_verdict (findings, wordiness == KP_WORDS_FEWEST, out);
}

void
kp_json_add_proof (JsonBuilder *json, const KpFindings *findings, const KpStackTotal *proof,
                   KpEventKind view)
{
  if (proof == NULL || proof->stack == KP_STACK_EMPTY) {
    kp_json_add_null (json, "stack");
    return;
  }
  kp_json_begin_object (json, "stack");
  kp_json_add_text (json, "view", kp_report_view_name (view));
  kp_json_add_text (json, "thread", proof->thread->name);
  kp_json_add_stack (json, "frames", findings->selection, proof->stack);
  json_builder_end_object (json);
}

void
kp_json_add_holder (JsonBuilder *json, const KpFindings *findings, const KpHolder *holder)
{
  if (holder->thread == NULL) {
    kp_json_add_null (json, "holder");
    return;
  }
  kp_json_begin_object (json, "holder");
  kp_json_add_thread_members (json, holder->thread);
  kp_json_add_stack (json, "frames", findings->selection, holder->stack);
  json_builder_end_object (json);
}

static void
add_proof_sums (JsonBuilder *json, const KpProof *proof)
{
  if (proof->stacks->len == 0) {
    kp_json_add_null (json, "proof");
    return;
  }
  kp_json_begin_object (json, "proof");
  kp_json_add_text (json, "view", kp_report_view_name (proof->view));
  kp_json_add_number (json, "stacks", proof->stacks->len);
  kp_json_add_number (json, "time_ns", proof->weight_ns);
  kp_json_add_number (json, "untaken_ns", proof->untaken_ns);
  kp_json_add_number (json, "claimed_ns", proof->claimed_ns);
  json_builder_end_object (json);
}

static void
add_finding (JsonBuilder *json, const KpFindings *findings, const KpFinding *finding)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "id", finding->id);
  kp_json_add_text (json, "summary", finding->summary);
  kp_json_add_number (json, "cost_ns", finding->cost_ns);
  kp_json_begin_object (json, "evidence");
  for (guint i = 0; i < finding->evidence->len; i++) {
    const KpEvidence *evidence = &g_array_index (finding->evidence, KpEvidence, i);

    kp_json_add_number (json, evidence->name, evidence->value);
  }
  json_builder_end_object (json);
  kp_json_add_proof (json, findings, kp_proof_get_heaviest (&finding->proof), finding->proof.view);
  add_proof_sums (json, &finding->proof);
  kp_json_add_holder (json, findings, &finding->holder);
  kp_json_add_text (json, "remedy", finding->remedy);
  kp_json_add_text (json, "command", finding->command);
  kp_json_add_text (json, "undo", finding->undo);
  kp_json_add_text (json, "trade_off", finding->trade_off);
  json_builder_end_object (json);
}

void
kp_json_add_findings (JsonBuilder *json, const KpFindings *findings)
{
  kp_json_add_verdict (json, findings);
  kp_json_add_stalls (json, findings);
  kp_json_begin_array (json, "findings");
  for (guint i = 0; i < findings->list->len; i++)
    add_finding (json, findings, g_ptr_array_index (findings->list, i));
  json_builder_end_array (json);
}
