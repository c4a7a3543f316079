/* The output formats. Each is one function in a file of its own, and one row in report.c. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/cursor.h"

typedef void (*KpReportFunc) (const KpSelection *selection, KpEventKind view, GString *out);

void kp_report_text (const KpSelection *selection, KpEventKind view, GString *out);
void kp_report_json (const KpSelection *selection, KpEventKind view, GString *out);
void kp_report_folded (const KpSelection *selection, KpEventKind view, GString *out);
void kp_report_html (const KpSelection *selection, KpEventKind view, GString *out);
void kp_report_pprof (const KpSelection *selection, KpEventKind view, GString *out);
void kp_report_firefox (const KpSelection *selection, KpEventKind view, GString *out);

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

/* Returns: (nullable) */
const KpReportFormat *kp_report_find_format (const char *name, GError **error);

const char *kp_report_view_name (KpEventKind view);
gboolean kp_report_parse_view (const char *name, KpEventKind *view, GError **error);
