#include "src/base/compare.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/sections.h"

#define REPORT_FUNCTIONS 25
#define REPORT_WAITS 5
#define REPORT_SUBMITTERS 5
#define REPORT_PROCESSES 10
#define REPORT_LINES_PER_PROCESS 5
#define LIVE_PROCESSES 4
#define LIVE_FUNCTIONS 8
#define LEAST_SUMMARY_THREADS 2
#define SUMMARY_THREADS 4
#define SUMMARY_PROCESSES 3
#define N_HEADLINES 3 /* Of the exits, the disks and the waits. */
#define TABLE_HEADING_LINES 2
#define BUDGET_HEADING_LINES 3

static void
append_judgement (const KpSelection *selection, GString *out)
{
  g_autoptr (KpFindings) findings = kp_findings_new (selection);

  kp_text_loss (findings, "Lost", out);
  kp_text_heading (selection, out);
  kp_text_findings (selection, findings, findings->list->len, G_MAXUINT, out);
  kp_text_stalls (findings, out);
  g_string_append_c (out, '\n');
  kp_text_loss_parts (findings, out);
  kp_text_own_cost (findings, out);
}

void
kp_report_text (const KpSelection *selection, KpEventKind view, GString *out)
{
  if (kp_profile_is_imported (kp_selection_get_profile (selection)))
    kp_text_heading (selection, out);
  else
    append_judgement (selection, out);
  if (view != KP_EVENT_GUEST_WAIT)
    kp_text_budget (selection, G_MAXUINT, out);
  if (view == KP_EVENT_CPU || view == KP_EVENT_GUEST_WAIT) {
    kp_text_guest_counters (selection, out);
    kp_text_guest_waits (selection, view == KP_EVENT_CPU ? REPORT_WAITS : G_MAXUINT, out);
  }
  if (view == KP_EVENT_CPU || view == KP_EVENT_WAIT)
    kp_text_waits (selection, view == KP_EVENT_WAIT ? G_MAXUINT : REPORT_WAITS, out);
  if (!kp_event_kind_is_wait (view)) {
    kp_text_disks (selection, out);
    kp_text_disk_work (selection, out);
    kp_text_submitters (selection, view == KP_EVENT_IO ? G_MAXUINT : REPORT_SUBMITTERS, out);
  }
  if (view == KP_EVENT_CPU) {
    kp_text_exits (selection, out);
    if (kp_selection_get_process (selection) == NULL)
      kp_text_threads (selection, G_MAXUINT, out);
    kp_text_processes (selection, REPORT_PROCESSES, REPORT_LINES_PER_PROCESS, out);
  }
  /* Every wait ends in the scheduler, so only the callers tell anything. */
  if (!kp_event_kind_is_wait (view))
    kp_text_functions (selection, view, FALSE, REPORT_FUNCTIONS, out);
  kp_text_functions (selection, view, TRUE, REPORT_FUNCTIONS, out);
  kp_text_call_tree (selection, view, out);
  kp_text_unnamed (selection, view, out);
  g_string_append_c (out, '\n');
  if (view == KP_EVENT_CPU)
    kp_text_interrupts_note (selection, out);
  kp_text_gaps (selection, KP_WORDS_ALL, out);
  kp_text_health (selection, view, TRUE, out);
}

void
kp_report_live (const KpSelection *selection, GString *out)
{
  append_judgement (selection, out);
  if (!kp_text_budget (selection, G_MAXUINT, out))
    kp_text_threads (selection, G_MAXUINT, out);
  kp_text_processes (selection, LIVE_PROCESSES, 1, out);
  kp_text_callers (selection, TRUE, LIVE_FUNCTIONS, out);
  kp_text_callers (selection, FALSE, LIVE_FUNCTIONS, out);
  g_string_append_c (out, '\n');
  kp_text_disks_headline (selection, out);
  kp_text_exits_headline (selection, out);
  kp_text_guest_waits_headline (selection, out);
  kp_text_gaps (selection, KP_WORDS_BRIEF, out);
}

/* Returns: the lines that are left on the screen, above the shell's prompt. */
static guint
count_room (const GString *out, const GString *ending)
{
  const guint n_taken = kp_layout_count_lines (out) + kp_layout_count_lines (ending) + 1;

  return KP_SCREEN_ROWS - MIN (KP_SCREEN_ROWS, n_taken);
}

static void
prepend_if_room (void (*write_part) (const KpSelection *, GString *), const KpSelection *selection,
                 const GString *out, GString *ending)
{
  g_autoptr (GString) part = g_string_new (NULL);

  write_part (selection, part);
  if (kp_layout_count_lines (part) <= count_room (out, ending))
    g_string_insert (ending, 1, part->str);
}

/* Writes what every summary has. Returns: whether that fits the screen. */
static gboolean
begin_summary (const KpSelection *selection, const KpFindings *findings, KpWordiness gaps,
               guint n_told, GString *out, GString *ending)
{
  kp_text_loss (findings, "Lost", out);
  kp_text_heading (selection, out);
  kp_text_stalls_headline (findings, ending);
  kp_text_own_cost (findings, ending);
  kp_text_gaps (selection, gaps, ending);
  kp_text_health (selection, KP_EVENT_CPU, FALSE, ending);
  kp_text_findings (selection, findings, n_told, count_room (out, ending), out);
  return kp_layout_count_lines (out) + kp_layout_count_lines (ending) < KP_SCREEN_ROWS;
}

/* It leaves @n_spared lines, unless it could then not be shown at all. */
static void
append_threads (const KpSelection *selection, guint n_lines, guint n_spared, GString *out)
{
  guint n_rows = kp_excess (n_lines, BUDGET_HEADING_LINES);

  if (n_rows < LEAST_SUMMARY_THREADS)
    return;
  n_rows = CLAMP (kp_excess (n_rows, n_spared), LEAST_SUMMARY_THREADS, SUMMARY_THREADS);
  if (!kp_text_budget (selection, n_rows, out))
    kp_text_threads (selection, n_rows, out);
}

/* Returns: whether there was room for a table of them. */
static gboolean
append_processes (const KpSelection *selection, guint n_lines, GString *out)
{
  g_autoptr (GString) table = g_string_new (NULL);

  for (guint n_processes = SUMMARY_PROCESSES; n_processes > 1; n_processes--) {
    kp_text_processes (selection, n_processes, 1, g_string_truncate (table, 0));
    if (kp_layout_count_lines (table) <= n_lines) {
      g_string_append (out, table->str);
      return TRUE;
    }
  }
  return FALSE;
}

/* The processes get a table if the threads leave room for one, and else a headline. */
static void
append_consumers (const KpSelection *selection, GString *out, GString *ending)
{
  g_autoptr (GString) headline = g_string_new (NULL);

  kp_text_processes_headline (selection, headline);
  append_threads (selection, count_room (out, ending), kp_layout_count_lines (headline), out);
  if (!append_processes (selection, kp_excess (count_room (out, ending), N_HEADLINES), out))
    prepend_if_room (kp_text_processes_headline, selection, out, ending);
}

/* The parts get room in the order of their worth. */
void
kp_report_summary (const KpSelection *selection, GString *out)
{
  g_autoptr (GString) ending = g_string_new ("\n");
  g_autoptr (KpFindings) findings = kp_findings_new (selection);
  const gsize start = out->len;
  guint n_told = findings->list->len, n_rows;

  if (!begin_summary (selection, findings, KP_WORDS_BRIEF, n_told, out, ending))
    while (!begin_summary (selection, findings, KP_WORDS_FEWEST, n_told,
                           g_string_truncate (out, start), g_string_truncate (ending, 1)) &&
           n_told > 1)
      n_told--;

  append_consumers (selection, out, ending);
  prepend_if_room (kp_text_guest_waits_headline, selection, out, ending);
  prepend_if_room (kp_text_exits_headline, selection, out, ending);
  prepend_if_room (kp_text_disks_headline, selection, out, ending);
  prepend_if_room (kp_text_waits_headline, selection, out, ending);
  if (count_room (out, ending) > TABLE_HEADING_LINES + 2)
    prepend_if_room (kp_text_interrupts_note, selection, out, ending);
  if (count_room (out, ending) > TABLE_HEADING_LINES + 2)
    prepend_if_room (kp_text_unnamed_headline, selection, out, ending);

  n_rows = count_room (out, ending);
  if (n_rows > TABLE_HEADING_LINES)
    kp_text_functions (selection, KP_EVENT_CPU, FALSE, n_rows - TABLE_HEADING_LINES, out);
  g_string_append (out, ending->str);
}
