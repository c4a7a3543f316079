/* The output formats. To add one, write its function in a file of its own and give it a row. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/cursor.h"
#include "src/profile/fold.h"

/* How to know an earlier result of some kind, which a new one may replace. */
typedef struct {
  const char *name; /* As in "it is not a text file". */
  gboolean (*recognises) (GBytes *file);
  gboolean is_kept; /* It can't be made again, so ".old" is added to its name instead. */
} KpResultKind;

extern const KpResultKind kp_text_kind;
extern const KpResultKind kp_page_kind;
extern const KpResultKind kp_pprof_kind;

/* The members of each KpReportFormat, in the order in which --help names them. */
#define KP_REPORT_FORMATS(ROW)                                                                     \
  ROW ("text", kp_report_text, &kp_text_kind, TRUE, KP_DETAIL_TOTALS)                              \
  ROW ("summary", kp_report_summary, &kp_text_kind, TRUE, KP_DETAIL_TOTALS)                        \
  ROW ("full", kp_report_full, &kp_text_kind, TRUE, KP_DETAIL_TOTALS)                              \
  ROW ("json", kp_report_json, &kp_text_kind, TRUE, KP_DETAIL_TOTALS)                              \
  ROW ("folded", kp_report_folded, &kp_text_kind, TRUE, KP_DETAIL_TOTALS)                          \
  ROW ("html", kp_report_html, &kp_page_kind, FALSE, KP_DETAIL_TIMELINE)                           \
  ROW ("pprof", kp_report_pprof, &kp_pprof_kind, FALSE, KP_DETAIL_TOTALS)                          \
  ROW ("firefox", kp_report_firefox, &kp_text_kind, FALSE, KP_DETAIL_TIMELINE)

typedef void (*KpReportFunc) (const KpSelection *selection, KpEventKind view, GString *out);

#define KP_DECLARE_FORMAT(name, write, kind, is_readable, detail)                                  \
  void write (const KpSelection *selection, KpEventKind view, GString *out);
KP_REPORT_FORMATS (KP_DECLARE_FORMAT)

/* What top shows of one VM. */
void kp_report_live (const KpSelection *selection, GString *out);

typedef struct {
  const char *name;
  KpReportFunc write;
  const KpResultKind *kind;
  gboolean is_readable; /* On a terminal. */
  KpDetail detail;      /* The least that it needs. */
} KpReportFormat;

/* Returns: (transfer full): their names, with commas between all but the last two. */
char *kp_report_list_formats (const char *last_separator);

/* Returns: (nullable) */
const KpReportFormat *kp_report_find_format (const char *name, GError **error);

const char *kp_report_view_name (KpEventKind view);
gboolean kp_report_parse_view (const char *name, KpEventKind *view, GError **error);
