/* What was recorded, and how far it can be trusted. */
#include "src/analysis/health.h"
#include "src/analysis/losses.h"
#include "src/base/text.h"
#include "src/base/time.h"
#include "src/profile/cut-reason.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/text-sections.h"

static const char *
get_fact (const KpProfile *profile, const char *key, const char *fallback)
{
  const char *value = kp_profile_get_fact (profile, key);

  return value != NULL ? value : fallback;
}

static void
describe_import (const KpSelection *selection, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *release = kp_profile_get_fact (profile, KP_FACT_HOST_KERNEL);

  kp_layout_paragraph (out, "perf.data: %s samples of %s in %s",
                       kp_figure_count (kp_selection_count_events (selection, KP_EVENT_CPU)).text,
                       get_fact (profile, KP_FACT_EVENT, ""),
                       kp_figure_time (kp_selection_get_duration_ns (selection)).text);
  if (release != NULL)
    kp_layout_paragraph (out, "Recorded on %s, with Linux %s",
                         get_fact (profile, KP_FACT_HOST_ARCH, "a machine"), release);
}

void
kp_text_range (const KpSelection *selection, const char *indent, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const KpSpan range = kp_selection_get_range (selection);

  if (!kp_selection_has_all_time (selection))
    kp_layout_paragraph (
        out, "%sFrom %.7g s to %.7g s of %s%s", indent, (double) range.from_ns / KP_NS_PER_S,
        (double) range.to_ns / KP_NS_PER_S,
        kp_figure_time (kp_profile_get_duration_ns (profile)).text,
        kp_selection_cuts_chunk (selection) ? "; a second that is cut counts pro rata" : "");
}

void
kp_text_heading (const KpSelection *selection, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *symbols = get_fact (profile, KP_FACT_GUEST_SYMBOLS, "none");
  const char *release = kp_profile_get_fact (profile, KP_FACT_GUEST_KERNEL);

  if (kp_profile_is_imported (profile)) {
    describe_import (selection, out);
    kp_text_range (selection, "", out);
    return;
  }
  kp_layout_paragraph (out, "%s (pid %s): %s samples in %s at %s Hz",
                       get_fact (profile, KP_FACT_NAME, "VM"), get_fact (profile, KP_FACT_PID, "?"),
                       kp_figure_count (kp_selection_count_events (selection, KP_EVENT_CPU)).text,
                       kp_figure_time (kp_selection_get_duration_ns (selection)).text,
                       get_fact (profile, KP_FACT_FREQUENCY, "?"));
  kp_text_range (selection, "", out);
  if (!g_str_equal (symbols, "none"))
    kp_layout_paragraph (out, "Guest kernel%s%s, with symbols from %s", release != NULL ? " " : "",
                         release != NULL ? release : "", symbols);
  if (g_str_equal (get_fact (profile, KP_FACT_ENDED_BY, ""), KP_ENDED_BY_VM))
    kp_layout_paragraph (out, "The VM stopped, which ended the recording.");
  if (g_str_equal (get_fact (profile, KP_FACT_ENDED_BY, ""), KP_ENDED_BY_DISK))
    kp_layout_paragraph (out, "The recording ended early, as its file system was nearly full.");
}

void
kp_text_gaps (const KpSelection *selection, gboolean explain, GString *out)
{
  const GArray *gaps = kp_profile_get_gaps (kp_selection_get_profile (selection));
  g_autofree char *sums = kp_losses_check_sums (selection);

  if (sums != NULL) {
    g_autofree char *line =
        kp_text_escape (explain ? sums : "Figures don't add up; 'kvmprof report' says how", NULL);

    g_string_append_printf (out, "Note: %s.\n", line);
  }
  for (guint i = 0; i < gaps->len; i++) {
    const KpGap *gap = &g_array_index (gaps, KpGap, i);

    kp_layout_paragraph (out, "Note: %s. %s", gap->summary, gap->remedy);
  }
}

static void
describe_side (const KpSelection *selection, KpEventKind view, KpSide side, GString *line)
{
  g_auto (KpHealth) health = kp_health_measure (selection, view, side);

  if (health.n_stacks == 0)
    return;
  g_string_append_printf (line, "%s%s of %s %s", line->len > 0 ? ", " : "",
                          kp_figure_share (health.n_whole, health.n_stacks).text,
                          kp_figure_count (health.n_stacks).text,
                          side == KP_SIDE_HOST ? "host" : "guest-kernel");
}

static void
describe_stacks (const KpSelection *selection, KpEventKind view, gboolean explain, GString *out)
{
  g_auto (KpHealth) health = kp_health_measure (selection, view, KP_SIDE_BOTH);
  g_autoptr (GString) line = g_string_new (NULL);

  describe_side (selection, view, KP_SIDE_HOST, line);
  describe_side (selection, view, KP_SIDE_GUEST, line);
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

static void
describe_losses (const KpSelection *selection, GString *out)
{
  g_autofree char *lost = kp_losses_count (selection);
  const guint64 n_samples = kp_selection_count_events (selection, KP_EVENT_CPU);
  const char *too_few = n_samples < KP_FEW_SAMPLES
                            ? " There are too few to trust: record for longer, or raise -F."
                            : "";

  if (lost == NULL)
    kp_layout_paragraph (out, "Lost samples: none.%s", too_few);
  else
    kp_layout_paragraph (out, "Lost samples%s: %s.%s",
                         kp_selection_has_all_threads (selection) ? "" : ", of all threads", lost,
                         n_samples < KP_FEW_SAMPLES ? " Those that are left are too few to trust."
                                                    : "");
}

void
kp_text_health (const KpSelection *selection, KpEventKind view, gboolean explain, GString *out)
{
  describe_stacks (selection, view, explain, out);
  describe_losses (selection, out);
}
