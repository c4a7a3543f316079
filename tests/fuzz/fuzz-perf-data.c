/* Whatever can be imported can be reported in every format. */
#include "src/naming/resolve.h"
#include "src/perfdata/import.h"
#include "src/report/report.h"
#include "tests/fuzz/fuzz.h"

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  static const KpReportFunc formats[] = { kp_report_text, kp_report_json,  kp_report_folded,
                                          kp_report_html, kp_report_pprof, kp_report_firefox };
  g_autoptr (GBytes) file = g_bytes_new_static (data, size);
  g_autoptr (KpSources) sources = kp_sources_new (&(KpSymbolPaths){ NULL }, NULL, NULL);
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProfile) profile =
      kp_perf_data_has_magic (file)
          ? kp_perf_data_import ((KpPerfData){ file }, NULL, sources, &error)
          : NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autoptr (GString) out = g_string_new (NULL);

  if (profile == NULL)
    return 0;
  g_assert_no_error (error);
  kp_profile_resolve (profile, sources, KP_RESOLVE_INLINES);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  if (all != NULL)
    formats[size % G_N_ELEMENTS (formats)](all, KP_EVENT_CPU, out);
  return 0;
}
