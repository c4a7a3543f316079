/* What was recorded, and which part of it is shown. */
#include "src/analysis/findings/remedy.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/other-guests.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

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
  if (kp_selection_get_process (selection) != NULL)
    kp_layout_paragraph (
        out,
        "%sOnly the stacks of the process '%s'. Losses, findings and disks are the "
        "whole VM's; the time budget and the counts of exits are left out.",
        indent, kp_selection_get_process (selection));
}

void
kp_text_heading (const KpSelection *selection, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *symbols = get_fact (profile, KP_FACT_GUEST_SYMBOLS, "none");
  const char *release = kp_profile_get_fact (profile, KP_FACT_GUEST_KERNEL);
  const KpTenancy tenancy = kp_tenancy_from_profile (profile);
  g_autofree char *place = kp_tenancy_describe (&tenancy);

  if (kp_profile_is_imported (profile)) {
    describe_import (selection, out);
    kp_text_range (selection, "", out);
    return;
  }
  kp_layout_paragraph (out, "%s (pid %s): %s samples in %s at %s%s Hz",
                       get_fact (profile, KP_FACT_NAME, "VM"), get_fact (profile, KP_FACT_PID, "?"),
                       kp_figure_count (kp_selection_count_events (selection, KP_EVENT_CPU)).text,
                       kp_figure_time (kp_selection_get_duration_ns (selection)).text,
                       kp_own_cost_measure (selection).shed[KP_SHED_TICKS].time_ns > 0 ? "up to "
                                                                                       : "",
                       get_fact (profile, KP_FACT_FREQUENCY, "?"));
  if (place != NULL)
    kp_layout_paragraph (out, "%s", place);
  kp_text_range (selection, "", out);
  if (g_str_equal (symbols, KP_SYMBOLS_FROM_PE))
    kp_layout_paragraph (out, "Guest code is named from the PE headers in its memory");
  else if (!g_str_equal (symbols, "none"))
    kp_layout_paragraph (out, "Guest kernel%s%s, with symbols from %s", release != NULL ? " " : "",
                         release != NULL ? release : "", symbols);
  if (g_str_equal (get_fact (profile, KP_FACT_ENDED_BY, ""), KP_ENDED_BY_VM))
    kp_layout_paragraph (out, "The VM stopped, which ended the recording.");
  if (g_str_equal (get_fact (profile, KP_FACT_ENDED_BY, ""), KP_ENDED_BY_DISK))
    kp_layout_paragraph (out, "The recording ended early, as its file system was nearly full.");
}

void
kp_text_opening (const KpSelection *selection, const KpFindings *findings, KpEventKind view,
                 GString *out)
{
  if (findings != NULL)
    kp_text_loss (findings, "Lost", out);
  kp_text_heading (selection, out);
  kp_text_doubts (selection, view, out);
}

char *
kp_text_quote_profile (const KpSelection *selection)
{
  const char *path = kp_profile_get_path (kp_selection_get_profile (selection));
  const gboolean can_reopen =
      path != NULL && !g_str_equal (path, "-") && !g_str_has_prefix (path, "/dev/fd/");
  g_autofree char *operand =
      can_reopen ? g_strconcat (path[0] == '-' ? "./" : "", path, NULL) : g_strdup ("FILE");

  return kp_remedy_quote (operand);
}

static void
add_target (JsonBuilder *json, const KpProfile *profile)
{
  const char *pid = kp_profile_get_fact (profile, KP_FACT_PID);
  const KpTenancy tenancy = kp_tenancy_from_profile (profile);

  kp_json_begin_object (json, "target");
  kp_json_add_text (json, "name", kp_profile_get_fact (profile, KP_FACT_NAME));
  kp_json_add_tenancy_members (json, &tenancy);
  kp_json_add_text (json, "uuid", kp_profile_get_fact (profile, KP_FACT_UUID));
  kp_json_add_measure (json, "pid", pid != NULL,
                       pid != NULL ? g_ascii_strtoull (pid, NULL, 10) : 0);
  kp_json_add_text (json, "paused", kp_profile_get_fact (profile, KP_FACT_PAUSED));
  json_builder_end_object (json);
}

static gboolean
add_fact (gpointer key, gpointer value, gpointer json)
{
  kp_json_add_text (json, key, value);
  return FALSE;
}

void
kp_json_add_range (JsonBuilder *json, const KpSelection *selection)
{
  const KpSpan range = kp_selection_get_range (selection);

  kp_json_add_number (json, "duration_ns", kp_span_length (range));
  kp_json_begin_object (json, "range");
  kp_json_add_number (json, "from_ns", range.from_ns);
  kp_json_add_number (json, "to_ns", range.to_ns);
  kp_json_add_boolean (json, "whole", kp_selection_has_all_time (selection));
  kp_json_add_boolean (json, "pro_rata", kp_selection_cuts_chunk (selection));
  kp_json_add_boolean (json, "all_threads", kp_selection_has_all_threads (selection));
  kp_json_add_text (json, "process", kp_selection_get_process (selection));
  json_builder_end_object (json);
}

void
kp_json_add_heading (JsonBuilder *json, const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);

  add_target (json, profile);
  kp_json_begin_object (json, "facts");
  g_tree_foreach (kp_profile_get_facts (profile), add_fact, json);
  json_builder_end_object (json);
  kp_json_add_range (json, selection);
}
