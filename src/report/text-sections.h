/* The parts of the text report and the summary. A table starts with a blank line, and is left out
 * if it would have no rows. */
#pragma once

#include "src/analysis/selection.h"

/* text-overview.c */
void kp_text_heading (const KpSelection *selection, GString *out);
void kp_text_gaps (const KpSelection *selection, GString *out);
void kp_text_health (const KpSelection *selection, KpEventKind view, gboolean explain,
                     GString *out);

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

/* text-tree.c */
void kp_text_call_tree (const KpSelection *selection, KpEventKind view, GString *out);
