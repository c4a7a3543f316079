#include "src/report/report.h"

#include "src/base/error.h"

static const KpReportFormat formats[] = {
  { "text", kp_report_text, TRUE },     { "json", kp_report_json, TRUE },
  { "folded", kp_report_folded, TRUE }, { "html", kp_report_html, FALSE },
  { "pprof", kp_report_pprof, FALSE },  { "firefox", kp_report_firefox, FALSE },
};

static const char *const view_names[KP_N_EVENT_KINDS] = {
  [KP_EVENT_CPU] = "cpu",
  [KP_EVENT_WAIT] = "wait",
  [KP_EVENT_IO] = "io",
};

const KpReportFormat *
kp_report_find_format (const char *name, GError **error)
{
  g_autoptr (GString) names = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (formats); i++) {
    if (g_str_equal (formats[i].name, name))
      return &formats[i];
    g_string_append_printf (names, "%s%s", i > 0 ? ", " : "", formats[i].name);
  }
  kp_fail (error, KP_ERROR_USAGE, "There is no format '%s'; use one of: %s", name, names->str);
  return NULL;
}

const char *
kp_report_view_name (KpEventKind view)
{
  return view_names[view];
}

gboolean
kp_report_parse_view (const char *name, KpEventKind *view, GError **error)
{
  for (KpEventKind kind = 0; kind < KP_N_EVENT_KINDS; kind++) {
    if (g_str_equal (view_names[kind], name)) {
      *view = kind;
      return TRUE;
    }
  }
  return kp_fail (error, KP_ERROR_USAGE, "There is no view '%s'; use cpu, wait or io", name);
}
