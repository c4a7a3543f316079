/* What is wrong, and what to do about it. */
#include "src/analysis/findings/findings.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/sections.h"

#define BRIEF_FRAMES 3

/* The markers, a program's last function, and the last few ahead of each marker and of the end. */
static gboolean
is_telling (const KpFunction *const *path, guint depth, guint index, guint n_frames)
{
  const KpFrameKind kind = path[index]->frame->kind;

  if (kind != KP_FRAME_CODE)
    return kind != KP_FRAME_GUEST && kind != KP_FRAME_COROUTINE;
  if (index + 1 < depth && path[index + 1]->frame->kind != KP_FRAME_CODE)
    return TRUE;
  if (index + 1 < depth && path[index]->frame->layer == KP_LAYER_GUEST_USER &&
      path[index + 1]->frame->layer != KP_LAYER_GUEST_USER)
    return TRUE;
  return depth - index <= n_frames;
}

/* Every wait ends in the same few functions of the scheduler. */
static guint
trim_scheduler (const KpFunction *const *path, guint depth)
{
  while (depth > 1 && strstr (path[depth - 1]->name, "schedule") != NULL)
    depth--;
  return depth;
}

void
kp_text_proof (const KpFindings *findings, const char *title, const KpStackTotal *proof,
               KpEventKind view, gboolean is_brief, GString *out)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  g_autoptr (GString) line = g_string_new (NULL);
  guint depth;

  if (proof == NULL || proof->stack == KP_STACK_EMPTY)
    return;
  depth =
      kp_functions_unfold (kp_selection_get_functions (findings->selection), proof->stack, path);
  if (is_brief && kp_event_kind_is_wait (view))
    depth = trim_scheduler (path, depth);
  for (guint i = 0; i < depth; i++) {
    if (!is_brief || is_telling (path, depth, i, BRIEF_FRAMES))
      g_string_append_printf (line, " > %s", path[i]->label);
    else if (!g_str_has_suffix (line->str, " > ...") && path[i]->frame->kind == KP_FRAME_CODE)
      g_string_append (line, " > ...");
  }
  kp_layout_paragraph (out, "  %s: %s%s", title, proof->thread->name, line->str);
}

void
kp_text_holder (const KpFindings *findings, const KpHolder *holder, gboolean is_brief, GString *out)
{
  if (holder->thread != NULL)
    kp_text_proof (findings, "Holder", &(KpStackTotal){ holder->thread, holder->stack },
                   KP_EVENT_WAIT, is_brief, out);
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
append_details (const KpFindings *findings, const KpFinding *finding, gboolean is_brief,
                GString *out)
{
  if (!is_brief)
    append_evidence (finding, out);
  kp_text_proof (findings, "Stack", kp_proof_get_heaviest (&finding->proof), finding->proof.view,
                 is_brief, out);
  if (!is_brief)
    kp_text_holder (findings, &finding->holder, is_brief, out);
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
kp_text_findings (const KpSelection *selection, const KpFindings *findings, guint n_told,
                  guint max_lines, GString *out)
{
  const gboolean is_brief = max_lines != G_MAXUINT;
  const guint first_line = kp_layout_count_lines (out);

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
    append_details (findings, finding, is_brief, details);
    if (i == 0 ||
        kp_layout_count_lines (out) - first_line + kp_layout_count_lines (details) + n_kept <=
            max_lines)
      g_string_append (out, details->str);
  }
  append_ids (findings, n_told, out);
  kp_text_verdict (findings, is_brief, out);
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
kp_json_add_findings (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (KpFindings) findings = kp_findings_new (selection);

  kp_json_add_verdict (json, findings);
  kp_json_add_stalls (json, findings);
  kp_json_begin_array (json, "findings");
  for (guint i = 0; i < findings->list->len; i++)
    add_finding (json, findings, g_ptr_array_index (findings->list, i));
  json_builder_end_array (json);
}
