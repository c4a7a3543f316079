/* The parts of the text report and the summary. A table starts with a blank line, and is left out
 * if it would have no rows. */
#pragma once

#include "src/analysis/selection.h"

/* text-overview.c */
void kp_text_heading (const KpSelection *selection, GString *out);
void kp_text_range (const KpSelection *selection, const char *indent, GString *out);
void kp_text_gaps (const KpSelection *selection, gboolean explain, GString *out);
void kp_text_health (const KpSelection *selection, KpEventKind view, gboolean explain,
                     GString *out);

/* text-findings.c. Past the first, a finding that wouldn't fit gets only its sentence. */
void kp_text_findings (const KpSelection *selection, guint max_lines, GString *out);

/* text-callers.c: the hottest functions of the guest or the host, each with its usual callers. */
void kp_text_callers (const KpSelection *selection, gboolean of_guest, guint max_rows,
                      GString *out);

/* Says who really used the time, if much of it lands where interrupts are turned back on. */
void kp_text_interrupts_note (const KpSelection *selection, GString *out);

/* text-hotspots.c */
void kp_text_threads (const KpSelection *selection, guint max_rows, GString *out);
void kp_text_functions (const KpSelection *selection, KpEventKind view, gboolean by_total,
                        guint max_rows, GString *out);

/* Returns: (transfer full): such as "worker (4)". */
char *kp_text_name_threads (const KpThread *first, guint n_threads);

/* text-budget.c. Returns: whether there is a budget. */
gboolean kp_text_budget (const KpSelection *selection, guint max_rows, GString *out);

/* text-waits.c */
void kp_text_waits_headline (const KpSelection *selection, GString *out);
void kp_text_waits (const KpSelection *selection, guint max_rows, GString *out);

/* text-exits.c */
void kp_text_exits_headline (const KpSelection *selection, GString *out);
void kp_text_exits (const KpSelection *selection, GString *out);

/* text-disks.c */
void kp_text_disks_headline (const KpSelection *selection, GString *out);
void kp_text_disks (const KpSelection *selection, guint max_submitters, GString *out);

/* text-unnamed.c */
void kp_text_unnamed_headline (const KpSelection *selection, GString *out);
void kp_text_unnamed (const KpSelection *selection, KpEventKind view, GString *out);

/* text-tree.c */
void kp_text_call_tree (const KpSelection *selection, KpEventKind view, GString *out);
