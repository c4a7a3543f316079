#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/text-sections.h"

#define REPORT_FUNCTIONS 25
#define REPORT_WAITS 5
#define REPORT_SUBMITTERS 5
#define SUMMARY_THREADS 4
#define SUMMARY_LEAST_FUNCTIONS 3

void
kp_report_text (const KpSelection *selection, KpEventKind view, GString *out)
{
  kp_text_heading (selection, out);
  kp_text_budget (selection, G_MAXUINT, out);
  if (view != KP_EVENT_IO)
    kp_text_waits (selection, view == KP_EVENT_WAIT ? G_MAXUINT : REPORT_WAITS, out);
  if (view != KP_EVENT_WAIT)
    kp_text_disks (selection, view == KP_EVENT_IO ? G_MAXUINT : REPORT_SUBMITTERS, out);
  if (view == KP_EVENT_CPU) {
    kp_text_exits (selection, out);
    kp_text_threads (selection, G_MAXUINT, out);
  }
  /* Every wait ends in the scheduler, so only the callers tell anything. */
  if (view != KP_EVENT_WAIT)
    kp_text_functions (selection, view, FALSE, REPORT_FUNCTIONS, out);
  kp_text_functions (selection, view, TRUE, REPORT_FUNCTIONS, out);
  kp_text_call_tree (selection, view, out);
  g_string_append_c (out, '\n');
  kp_text_gaps (selection, out);
  kp_text_health (selection, view, TRUE, out);
}

void
kp_report_summary (const KpSelection *selection, GString *out)
{
  g_autoptr (GString) ending = g_string_new ("\n");
  guint n_taken;

  kp_text_heading (selection, out);
  if (!kp_text_budget (selection, SUMMARY_THREADS, out))
    kp_text_threads (selection, SUMMARY_THREADS, out);
  kp_text_waits_headline (selection, ending);
  kp_text_disks_headline (selection, ending);
  kp_text_exits_headline (selection, ending);
  kp_text_gaps (selection, ending);
  kp_text_health (selection, KP_EVENT_CPU, FALSE, ending);

  /* The functions get what is left, after their own heading and the shell's prompt. */
  n_taken = kp_layout_count_lines (out) + kp_layout_count_lines (ending) + 3;
  kp_text_functions (selection, KP_EVENT_CPU, FALSE,
                     MAX (KP_SCREEN_ROWS, n_taken + SUMMARY_LEAST_FUNCTIONS) - n_taken, out);
  g_string_append (out, ending->str);
}
