/* The output formats. To add one, write its function in a file of its own and give it a row. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/cursor.h"

/* The members of each KpReportFormat, in the order in which --help names them. */
#define KP_REPORT_FORMATS(ROW)                                                                     \
  ROW ("text", kp_report_text, TRUE)                                                               \
  ROW ("json", kp_report_json, TRUE)                                                               \
  ROW ("folded", kp_report_folded, TRUE)                                                           \
  ROW ("html", kp_report_html, FALSE)                                                              \
  ROW ("pprof", kp_report_pprof, FALSE)                                                            \
  ROW ("firefox", kp_report_firefox, FALSE)

typedef void (*KpReportFunc) (const KpSelection *selection, KpEventKind view, GString *out);

#define KP_DECLARE_FORMAT(name, write, is_readable)                                                \
  void write (const KpSelection *selection, KpEventKind view, GString *out);
KP_REPORT_FORMATS (KP_DECLARE_FORMAT)

/* Whether a file that begins with @start is a page of kvmprof's. */
gboolean kp_report_is_page (KpCursor start);

/* What a recording ends with: the text report's headlines, on one screen. */
void kp_report_summary (const KpSelection *selection, GString *out);

/* What top shows of one VM. */
void kp_report_live (const KpSelection *selection, GString *out);

typedef struct {
  const char *name;
  KpReportFunc write;
  gboolean is_readable; /* On a terminal. */
} KpReportFormat;

/* Returns: (transfer full): their names, with commas between all but the last two. */
char *kp_report_list_formats (const char *last_separator);

/* Returns: (nullable) */
const KpReportFormat *kp_report_find_format (const char *name, GError **error);

const char *kp_report_view_name (KpEventKind view);
gboolean kp_report_parse_view (const char *name, KpEventKind *view, GError **error);
