/* How far a profile can be trusted: its gaps, its cut stacks and its losses. */
#include "src/analysis/health.h"
#include "src/analysis/losses.h"
#include "src/base/text.h"
#include "src/profile/cut-reason.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define FEWEST_NOTES 6

void
kp_text_gaps (const KpSelection *selection, KpWordiness wordiness, GString *out)
{
  const GArray *gaps = kp_profile_get_gaps (kp_selection_get_profile (selection));
  const guint n_told = wordiness == KP_WORDS_FEWEST ? MIN (gaps->len, FEWEST_NOTES) : gaps->len;
  g_autofree char *sums = kp_losses_check_sums (selection);

  if (sums != NULL) {
    g_autofree char *line = kp_text_escape (
        wordiness == KP_WORDS_ALL ? sums : "Figures don't add up; 'kvmprof report' says how", NULL);

    g_string_append_printf (out, "Note: %s.\n", line);
  }
  for (guint i = 0; i < n_told; i++) {
    const KpGap *gap = &g_array_index (gaps, KpGap, i);

    kp_layout_paragraph (out, "Note: %s.%s%s", gap->summary,
                         wordiness == KP_WORDS_FEWEST ? "" : " ",
                         wordiness == KP_WORDS_FEWEST ? "" : gap->remedy);
  }
  if (n_told < gaps->len)
    kp_layout_paragraph (
        out, "'kvmprof report' has all %u notes, and says how to get what is missing.", gaps->len);
  else if (wordiness == KP_WORDS_FEWEST && gaps->len > 0)
    g_string_append (out, "'kvmprof report' says how to get what is missing.\n");
}

static void
describe_side (const KpSelection *selection, KpEventKind view, KpStackSide side, const char *title,
               GString *line)
{
  g_auto (KpHealth) health = kp_health_measure (selection, view, side);

  if (health.n_stacks == 0)
    return;
  g_string_append_printf (line, "%s%s of %s %s", line->len > 0 ? ", " : "",
                          kp_figure_share (health.n_whole, health.n_stacks).text,
                          kp_figure_count (health.n_stacks).text, title);
}

static void
describe_stacks (const KpSelection *selection, KpEventKind view, gboolean explain, GString *out)
{
  g_auto (KpHealth) health = kp_health_measure (selection, view, KP_STACKS_BOTH);
  g_autoptr (GString) line = g_string_new (NULL);

  if (health.untaken_ns > 0)
    kp_layout_paragraph (out, "No stack was taken for %s of the time; it shows as cut, not-taken.",
                         kp_figure_time (health.untaken_ns).text);
  describe_side (selection, view, KP_STACKS_HOST, "host", line);
  describe_side (selection, view, KP_STACKS_GUEST, "guest-kernel", line);
  describe_side (selection, view, KP_STACKS_GUEST_USER, "guest-user", line);
  if (line->len == 0)
    return;

  for (guint i = 0; i < health.cuts->len && !explain; i++) {
    const KpCutCount *cut = &g_array_index (health.cuts, KpCutCount, i);

    g_string_append_printf (line, "%s %s %s", i == 0 ? ". Cut:" : ",",
                            kp_figure_count (cut->count).text, cut->reason);
  }
  kp_layout_paragraph (out, "Whole stacks: %s.", line->str);

  for (guint i = 0; i < health.cuts->len && explain; i++) {
    const KpCutCount *cut = &g_array_index (health.cuts, KpCutCount, i);
    const char *why = kp_stack_end_explain (cut->reason);

    kp_layout_paragraph (out, "  %s cut as %s%s%s", kp_figure_count (cut->count).text, cut->reason,
                         why != NULL ? ": " : "", why != NULL ? why : "");
  }
}

void
kp_text_doubts (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autofree char *lost = kp_losses_count (selection);

  if (lost != NULL)
    kp_layout_paragraph (out, "Lost samples%s: %s.",
                         kp_selection_has_all_threads (selection) ? "" : ", of all threads", lost);
  if (view == KP_EVENT_CPU && kp_selection_count_events (selection, view) < KP_FEW_SAMPLES)
    kp_layout_paragraph (out, "The samples are too few to trust the shares of functions%s.",
                         lost != NULL ? "" : ": record for longer, or raise -F");
}

void
kp_text_health (const KpSelection *selection, KpEventKind view, gboolean explain, GString *out)
{
  g_autofree char *lost = kp_losses_count (selection);

  describe_stacks (selection, view, explain, out);
  if (lost == NULL)
    g_string_append (out, "Lost samples: none.\n");
}

void
kp_json_add_gap (JsonBuilder *json, const KpGap *gap)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "id", gap->id);
  kp_json_add_text (json, "summary", gap->summary);
  kp_json_add_text (json, "remedy", gap->remedy);
  json_builder_end_object (json);
}

void
kp_json_add_gaps (JsonBuilder *json, const KpSelection *selection)
{
  const GArray *gaps = kp_profile_get_gaps (kp_selection_get_profile (selection));
  g_autofree char *sums = kp_losses_check_sums (selection);

  kp_json_begin_array (json, "gaps");
  for (guint i = 0; i < gaps->len; i++)
    kp_json_add_gap (json, &g_array_index (gaps, KpGap, i));
  if (sums != NULL)
    kp_json_add_gap (
        json,
        &(KpGap){ "sums", sums, "Unless the file is damaged, report this as a bug in kvmprof" });
  json_builder_end_array (json);
}

static void
add_health_members (JsonBuilder *json, const KpSelection *selection, KpEventKind view,
                    KpStackSide side)
{
  g_auto (KpHealth) health = kp_health_measure (selection, view, side);

  kp_json_add_number (json, "total", health.n_stacks);
  kp_json_add_number (json, "complete", health.n_whole);
  kp_json_begin_object (json, "cut");
  for (guint i = 0; i < health.cuts->len; i++) {
    const KpCutCount *cut = &g_array_index (health.cuts, KpCutCount, i);

    kp_json_add_number (json, cut->reason, cut->count);
  }
  json_builder_end_object (json);
}

void
kp_json_add_stacks (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  kp_json_begin_object (json, "stacks");
  add_health_members (json, selection, view, KP_STACKS_BOTH);
  kp_json_begin_object (json, "host");
  add_health_members (json, selection, view, KP_STACKS_HOST);
  json_builder_end_object (json);
  kp_json_begin_object (json, "guest");
  add_health_members (json, selection, view, KP_STACKS_GUEST);
  json_builder_end_object (json);
  kp_json_begin_object (json, "guest_user");
  add_health_members (json, selection, view, KP_STACKS_GUEST_USER);
  json_builder_end_object (json);
  json_builder_end_object (json);
}

void
kp_json_add_lost (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_LOST);

  kp_json_begin_object (json, "lost");
  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = g_ptr_array_index (totals, i);

    kp_json_add_number (json, total->key.label, total->total.count);
  }
  json_builder_end_object (json);
}
