/* The parts of the reports, each as text and as JSON, which the page embeds too. A table of text
 * starts with a blank line and a title that says what its shares are of. It counts the rows beyond
 * its @max_rows, and is left out if it would have none. */
#pragma once

#include "src/analysis/diff.h"
#include "src/analysis/gist.h"
#include "src/base/figure.h"
#include "src/report/json-builder.h"

/* json.c: all but the processes, their waits and the functions. */
void kp_json_add_overview_members (JsonBuilder *json, const KpSelection *selection,
                                   const KpFindings *findings, KpEventKind view);

/* heading.c. An opening has the loss, the heading, and what makes the figures doubtful.
 * @findings: (nullable) */
void kp_text_opening (const KpSelection *selection, const KpFindings *findings, KpEventKind view,
                      GString *out);
void kp_text_heading (const KpSelection *selection, GString *out);
void kp_text_range (const KpSelection *selection, const char *indent, GString *out);
void kp_json_add_heading (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_range (JsonBuilder *json, const KpSelection *selection);

/* Returns: (transfer full): the profile as a word for the shell; "FILE" if it came on a pipe. */
char *kp_text_quote_profile (const KpSelection *selection);

/* health.c */
typedef enum {
  KP_WORDS_FEWEST, /* A gap has no remedy, and a finding no evidence. */
  KP_WORDS_BRIEF,  /* A stack has only its telling frames. */
  KP_WORDS_ALL,
} KpWordiness;

void kp_text_doubts (const KpSelection *selection, KpEventKind view, GString *out);
void kp_text_gaps (const KpSelection *selection, KpWordiness wordiness, GString *out);
void kp_text_health (const KpSelection *selection, KpEventKind view, gboolean explain,
                     GString *out);
void kp_json_add_gap (JsonBuilder *json, const KpGap *gap);
void kp_json_add_gaps (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_stacks (JsonBuilder *json, const KpSelection *selection, KpEventKind view);
void kp_json_add_lost (JsonBuilder *json, const KpSelection *selection);

/* findings.c. Past the first, a finding that wouldn't fit gets only its sentence, and those after
 * the first @n_told only their ids. */
void kp_text_findings (const KpSelection *selection, const KpFindings *findings,
                       KpWordiness wordiness, guint n_told, guint max_lines, GString *out);
void kp_json_add_findings (JsonBuilder *json,
                           const KpFindings *findings); /* With the next two files'. */

/* These write nothing, or null, where there is no stack or no holder. @proof: (nullable) */
void kp_text_proof (const KpFindings *findings, const char *title, const KpStackTotal *proof,
                    KpEventKind view, gboolean is_whole, GString *out);
void kp_text_holder (const KpFindings *findings, const KpHolder *holder, gboolean is_whole,
                     GString *out);
void kp_json_add_proof (JsonBuilder *json, const KpFindings *findings, const KpStackTotal *proof,
                        KpEventKind view);
void kp_json_add_holder (JsonBuilder *json, const KpFindings *findings, const KpHolder *holder);

/* verdict.c */
void kp_text_loss (const KpFindings *findings, const char *title, GString *out);
void kp_text_loss_parts (const KpFindings *findings, GString *out);
void kp_text_verdict (const KpFindings *findings, gboolean is_brief, GString *out);
void kp_json_add_loss (JsonBuilder *json, const KpFindings *findings);
void kp_json_add_verdict (JsonBuilder *json, const KpFindings *findings);

/* cost.c */
void kp_text_own_cost (const KpFindings *findings, GString *out);
void kp_json_add_own_cost (JsonBuilder *json, const KpFindings *findings);

/* stalls.c */
void kp_text_stalls_headline (const KpFindings *findings, GString *out);
void kp_text_stalls (const KpFindings *findings, guint max_rows, GString *out);
void kp_json_add_stalls (JsonBuilder *json, const KpFindings *findings);

/* callers.c: the hottest functions of the guest or the host, each with its usual callers. */
void kp_text_callers (const KpSelection *selection, gboolean of_guest, guint max_rows,
                      GString *out);

/* Says who really used the time, if much of it lands where interrupts are turned back on. */
void kp_text_interrupts_note (const KpSelection *selection, GString *out);

/* hotspots.c */
void kp_text_threads (const KpSelection *selection, guint max_rows, GString *out);
void kp_text_functions (const KpSelection *selection, KpEventKind view, guint max_rows,
                        GString *out);
void kp_json_add_layers (JsonBuilder *json, const KpProfile *profile, const KpThreadShare *share);
void kp_json_add_threads (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_functions (JsonBuilder *json, const KpSelection *selection, KpEventKind view);

/* Returns: (transfer full): what the shares of functions and stacks are of. */
char *kp_text_describe_whole (const KpSelection *selection, KpEventKind view);

/* Returns: (transfer full): such as "worker (4)". */
char *kp_text_name_namesakes (const char *raw, guint count);

/* stacks.c */
void kp_text_stacks (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out);
void kp_text_chains (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out);

/* Returns: (transfer full): its thread and its frames. */
char *kp_text_describe_stack (const KpSelection *selection, KpEventKind view,
                              const KpGistShare *share, gboolean is_whole);

/* modules.c. The text has them only for a guest of PE modules. */
void kp_text_modules (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_modules (JsonBuilder *json, const KpSelection *selection);

/* processes.c */
void kp_text_processes_headline (const KpSelection *selection, GString *out);
void kp_text_processes (const KpSelection *selection, guint max_processes, guint max_lines_each,
                        GString *out);
void kp_json_add_processes (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_process_members (JsonBuilder *json, const KpProcess *process);

/* budget.c */
void kp_text_budget (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_budget (JsonBuilder *json, const KpSelection *selection);

/* rivals.c */
void kp_text_rivals (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_rivals (JsonBuilder *json, const KpSelection *selection);

/* waits.c */
void kp_text_waits_headline (const KpSelection *selection, GString *out);
void kp_text_waits (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_waits (JsonBuilder *json, const KpSelection *selection);

/* guest-counters.c */
void kp_text_guest_counters (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_guest_counters (JsonBuilder *json, const KpSelection *selection);

/* Returns: (transfer full): a clause, or "" if @covered_ns is about all of @selection's time. */
char *kp_text_describe_coverage (const KpSelection *selection, guint64 covered_ns);

/* guest-waits.c. In their own view, the text also says if there is none to be had. */
void kp_text_guest_waits_headline (const KpSelection *selection, GString *out);
void kp_text_guest_waits (const KpSelection *selection, KpEventKind view, guint max_rows,
                          GString *out);
void kp_json_add_guest_waits (JsonBuilder *json, const KpSelection *selection);

/* exits.c */
void kp_text_exits_headline (const KpSelection *selection, GString *out);
void kp_text_exits (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_exits (JsonBuilder *json, const KpSelection *selection);

/* disks.c */
void kp_text_disks_headline (const KpSelection *selection, GString *out);
void kp_text_disks (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_disks (JsonBuilder *json, const KpSelection *selection);

/* disk-work.c */
void kp_text_disk_work (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_activities (JsonBuilder *json, const KpSelection *selection);

/* submitters.c */
void kp_text_submitters (const KpSelection *selection, guint max_rows, GString *out);
void kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection);

/* net.c. In their own view, the senders' text also says if there are none. */
void kp_text_nics_headline (const KpSelection *selection, GString *out);
void kp_text_nics (const KpSelection *selection, guint max_rows, GString *out);
void kp_text_senders (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out);
void kp_json_add_network (JsonBuilder *json, const KpSelection *selection);

/* unnamed.c */
void kp_text_unnamed_headline (const KpSelection *selection, GString *out);
void kp_text_unnamed (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out);
void kp_json_add_unnamed (JsonBuilder *json, const KpSelection *selection, KpEventKind view);

/* call-tree.c */
void kp_text_call_tree (const KpSelection *selection, KpEventKind view, guint max_rows,
                        GString *out);

/* diff.c */
void kp_json_add_diff_members (JsonBuilder *json, const KpDiff *diff);
KpFigure kp_text_format_metric (KpUnit unit, double value);

/* tuning.c. Its text ends with a blank line. */
void kp_text_tuning (const KpDiff *diff, GString *out);
void kp_json_add_tuning (JsonBuilder *json, const KpDiff *diff);
