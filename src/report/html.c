/* The page. All that comes from a profile goes in as base64, which can't be taken for markup. */
#include <string.h>

#include "src/analysis/losses.h"
#include "src/base/time.h"
#include "src/profile/cut-reason.h"
#include "src/report/diff.h"
#include "src/report/html-data.h"
#include "src/report/page/page-template.h"
#include "src/report/report.h"
#include "src/report/sections.h"

#define DATA_MARK "@DATA@"
#define GENERATOR_MARK "content=\"kvmprof\">"

static JsonBuilder *
begin_contents (const KpSelection *selection, KpEventKind view)
{
  const guint64 from_ns = kp_selection_get_range (selection).from_ns;
  JsonBuilder *json = kp_json_new ();

  kp_json_add_text (json, "view", kp_report_view_name (view));
  kp_json_add_boolean (json, "is_timed",
                       kp_profile_weighs_time (kp_selection_get_profile (selection)));
  kp_json_add_boolean (json, "is_imported",
                       kp_profile_is_imported (kp_selection_get_profile (selection)));
  kp_json_add_number (json, "from_ms", from_ns / KP_NS_PER_MS);
  kp_json_add_number (json, "to_ms",
                      (from_ns + kp_selection_get_duration_ns (selection)) / KP_NS_PER_MS + 1);
  kp_json_add_number (json, "grain_ns",
                      kp_profile_get_grain_ns (kp_selection_get_profile (selection)));
  kp_json_begin_object (json, "cuts");
  for (KpStackEnd end = KP_STACK_WHOLE + 1; end < KP_N_STACK_ENDS; end++)
    kp_json_add_text (json, kp_stack_end_id (end), kp_stack_end_explain (kp_stack_end_id (end)));
  json_builder_end_object (json);
  return json;
}

static void
write_page (KpPageData *data, JsonBuilder *json, GString *out)
{
  const char *template = (const char *) page_template;
  const char *mark = strstr (template, DATA_MARK);

  g_string_append_len (out, template, mark - template);
  kp_page_data_finish (data, json, out);
  g_string_append (out, mark + strlen (DATA_MARK));
}

static void
add_report (KpPageData *data, JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (KpFindings) findings = kp_findings_new (selection);
  g_autofree char *lost = kp_losses_count (selection);

  kp_json_begin_object (json, "report");
  kp_json_add_overview_members (json, selection, findings, view);
  json_builder_end_object (json);
  kp_json_add_text (json, "lost", lost);
  kp_page_data_add_events (data, selection, findings);
}

void
kp_report_html (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (JsonBuilder) json = begin_contents (selection, view);
  g_autoptr (KpPageData) data = kp_page_data_new ();

  add_report (data, json, selection, view);
  write_page (data, json, out);
}

void
kp_report_diff_html (const KpDiff *diff, GString *out)
{
  g_autoptr (JsonBuilder) json = begin_contents (diff->after.selection, diff->view);
  g_autoptr (KpPageData) data = kp_page_data_new ();

  kp_json_begin_object (json, "diff");
  kp_json_add_diff_members (json, diff);
  json_builder_end_object (json);
  kp_page_data_add_diff (data, diff);
  write_page (data, json, out);
}

static gboolean
is_page (GBytes *file)
{
  const KpCursor start = kp_cursor_for_bytes (file);
  const char *template = (const char *) page_template;

  return kp_cursor_starts_with (
      &start, template, strstr (template, GENERATOR_MARK) - template + strlen (GENERATOR_MARK));
}

const KpResultKind kp_page_kind = { "a page of kvmprof's", is_page };
