#include "src/report/json.h"

#include "src/analysis/health.h"
#include "src/analysis/hotspots.h"
#include "src/analysis/losses.h"
#include "src/analysis/unnamed.h"
#include "src/profile/facts.h"
#include "src/report/report.h"

static void
add_target (JsonBuilder *json, const KpProfile *profile)
{
  const char *pid = kp_profile_get_fact (profile, KP_FACT_PID);

  kp_json_begin_object (json, "target");
  kp_json_add_text (json, "name", kp_profile_get_fact (profile, KP_FACT_NAME));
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

static void
add_lost (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_LOST);

  kp_json_begin_object (json, "lost");
  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = g_ptr_array_index (totals, i);

    kp_json_add_number (json, total->key.label, total->total.count);
  }
  json_builder_end_object (json);
}

static void
add_layers (JsonBuilder *json, const KpProfile *profile, const KpThreadShare *share)
{
  kp_json_begin_object (json, "layers");
  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++)
    kp_json_add_measure (json, kp_layer_id (layer),
                         share->layers[layer].count > 0 ||
                             !kp_profile_excludes_layer (profile, layer),
                         share->layers[layer].count);
  kp_json_add_number (json, "idle", share->idle.count);
  json_builder_end_object (json);
}

static void
add_threads (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_hotspots_by_thread (selection, KP_EVENT_CPU, FALSE);

  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < shares->len; i++) {
    const KpThreadShare *share = &g_array_index (shares, KpThreadShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, share->thread);
    kp_json_add_number (json, "samples", share->all.count);
    kp_json_add_number (json, "weight", share->all.weight_ns);
    add_layers (json, kp_selection_get_profile (selection), share);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_health_members (JsonBuilder *json, const KpSelection *selection, KpEventKind view, KpSide side)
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

static void
add_stacks (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  kp_json_begin_object (json, "stacks");
  add_health_members (json, selection, view, KP_SIDE_BOTH);
  kp_json_begin_object (json, "host");
  add_health_members (json, selection, view, KP_SIDE_HOST);
  json_builder_end_object (json);
  kp_json_begin_object (json, "guest");
  add_health_members (json, selection, view, KP_SIDE_GUEST);
  json_builder_end_object (json);
  json_builder_end_object (json);
}

static void
add_functions (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, view);

  kp_json_begin_array (json, "functions");
  for (guint i = 0; i < shares->len; i++) {
    const KpFunctionShare *share = &g_array_index (shares, KpFunctionShare, i);
    const KpFrame *frame = share->function->frame;

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", share->function->name);
    kp_json_add_boolean (json, "named", frame->name != NULL);
    kp_json_add_text (json, "layer", kp_layer_id (frame->layer));
    kp_json_add_text (json, "module", share->function->module);
    kp_json_add_text (json, "build_id", frame->mapping.build_id);
    kp_json_add_address (json, "offset", frame->function_offset);
    kp_json_add_source_members (json, &share->hottest->source);
    kp_json_add_boolean (json, "inlined", share->hottest->source.inline_depth > 0);
    kp_json_add_amounts (json, selection, share->self, share->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_unnamed (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, view);

  kp_json_begin_array (json, "unnamed");
  for (guint i = 0; i < files->len; i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);
    const KpAdvice advice = file->advice != NULL ? *file->advice : (KpAdvice){ NULL };

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "layer", kp_layer_id (file->frame->layer));
    kp_json_add_text (json, "path", file->frame->mapping.path);
    kp_json_add_text (json, "build_id", file->frame->mapping.build_id);
    kp_json_add_amounts (json, selection, file->self, file->total);
    kp_json_add_text (json, "remedy", advice.remedy);
    kp_json_add_text (json, "command", advice.command);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_gap (JsonBuilder *json, const KpGap *gap)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "id", gap->id);
  kp_json_add_text (json, "summary", gap->summary);
  kp_json_add_text (json, "remedy", gap->remedy);
  json_builder_end_object (json);
}

static void
add_gaps (JsonBuilder *json, const KpSelection *selection)
{
  const GArray *gaps = kp_profile_get_gaps (kp_selection_get_profile (selection));
  g_autofree char *sums = kp_losses_check_sums (selection);

  kp_json_begin_array (json, "gaps");
  for (guint i = 0; i < gaps->len; i++)
    add_gap (json, &g_array_index (gaps, KpGap, i));
  if (sums != NULL)
    add_gap (json, &(KpGap){ "sums", sums,
                             "Unless the file is damaged, report this as a bug in kvmprof" });
  json_builder_end_array (json);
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
  json_builder_end_object (json);
}

void
kp_json_add_overview_members (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const KpThreadShare overall = kp_hotspots_overall (selection, KP_EVENT_CPU);

  add_target (json, profile);
  kp_json_begin_object (json, "facts");
  g_tree_foreach (kp_profile_get_facts (profile), add_fact, json);
  json_builder_end_object (json);

  kp_json_add_range (json, selection);
  kp_json_add_number (json, "samples", overall.all.count);
  kp_json_add_number (json, "weight", overall.all.weight_ns);
  add_lost (json, selection);
  add_layers (json, profile, &overall);
  add_threads (json, selection);
  kp_json_add_budget (json, selection);
  kp_json_add_waits (json, selection);
  kp_json_add_exits (json, selection);
  kp_json_add_disks (json, selection);
  kp_json_add_submitters (json, selection);
  kp_json_add_findings (json, selection);
  add_gaps (json, selection);

  kp_json_add_text (json, "view", kp_report_view_name (view));
  add_stacks (json, selection, view);
  add_unnamed (json, selection, view);
}

void
kp_report_json (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();

  kp_json_add_overview_members (json, selection, view);
  add_functions (json, selection, view);
  kp_json_finish (json, out);
}
