/* The summary: what is wrong, who is busy and what to type next, on one screen. */
#include "src/base/text.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/sections.h"

/* A recording's last two messages and the shell's prompt share the screen. */
#define MAX_LINES (KP_SCREEN_ROWS - 3)
#define MOST_MODULES 4
#define MOST_PROCESSES 4
#define MOST_THREADS 6
#define MOST_FUNCTIONS 8

typedef struct {
  const KpSelection *selection;
  const KpFindings *findings; /* (nullable) */
  GString *start;
  GString *tables;
  GString *headlines;
  GString *ending;
} Summary;

static guint
count_lines (const Summary *self)
{
  return kp_layout_count_lines (self->start) + kp_layout_count_lines (self->tables) +
         kp_layout_count_lines (self->headlines) + kp_layout_count_lines (self->ending);
}

/* The view that holds the first finding's time is the one to read next. */
static void
append_next_command (const Summary *self, GString *out)
{
  const KpFinding *first = self->findings != NULL && self->findings->list->len > 0
                               ? self->findings->list->pdata[0]
                               : NULL;
  g_autofree char *quoted = kp_text_quote_profile (self->selection);
  g_autofree char *harmless = kp_text_escape (quoted, NULL);

  g_string_append_printf (out, "Next: kvmprof report %s", harmless);
  if (first != NULL && first->proof.stacks->len > 0 && first->proof.view != KP_EVENT_CPU)
    g_string_append_printf (out, " --view %s", kp_report_view_name (first->proof.view));
  g_string_append_c (out, '\n');
}

/* Writes what every summary has. Returns: whether that fits. */
static gboolean
write_essentials (Summary *self, KpWordiness gaps, guint n_told)
{
  kp_text_opening (self->selection, self->findings, KP_EVENT_CPU,
                   g_string_truncate (self->start, 0));
  kp_text_processes (self->selection, 2, 1, g_string_truncate (self->tables, 0));
  g_string_assign (self->headlines, "\n");
  g_string_truncate (self->ending, 0);
  if (self->findings != NULL) {
    kp_text_stalls_headline (self->findings, self->headlines);
    kp_text_own_cost (self->findings, self->ending);
  }
  kp_text_gaps (self->selection, gaps, self->ending);
  kp_text_health (self->selection, KP_EVENT_CPU, FALSE, self->ending);
  append_next_command (self, self->ending);
  if (self->findings != NULL)
    kp_text_findings (self->selection, self->findings, KP_WORDS_FEWEST, n_told,
                      kp_excess (MAX_LINES, count_lines (self)), self->start);
  return count_lines (self) <= MAX_LINES;
}

typedef void (*WriteTable) (const KpSelection *selection, guint max_rows, GString *out);

/* Returns: whether it fits with at least two rows. */
static gboolean
add_table (Summary *self, WriteTable write, guint max_rows)
{
  const gsize length = self->tables->len;

  for (; max_rows > 1; max_rows--) {
    write (self->selection, max_rows, self->tables);
    if (count_lines (self) <= MAX_LINES)
      return TRUE;
    g_string_truncate (self->tables, length);
  }
  return FALSE;
}

static void
add_headline (Summary *self, void (*write) (const KpSelection *, GString *))
{
  const gsize length = self->headlines->len;

  write (self->selection, self->headlines);
  if (count_lines (self) > MAX_LINES)
    g_string_truncate (self->headlines, length);
}

static void
write_processes (const KpSelection *selection, guint max_rows, GString *out)
{
  kp_text_processes (selection, max_rows, 1, out);
}

static void
write_functions (const KpSelection *selection, guint max_rows, GString *out)
{
  kp_text_functions (selection, KP_EVENT_CPU, max_rows, out);
}

/* The rest gets room in the order of its worth. */
static void
add_details (Summary *self)
{
  const gboolean has_budget =
      kp_profile_get_fact (kp_selection_get_profile (self->selection), KP_FACT_WAITS) != NULL;

  g_string_truncate (self->tables, 0);
  add_table (self, kp_text_modules, MOST_MODULES);
  if (!add_table (self, write_processes, MOST_PROCESSES))
    kp_text_processes_headline (self->selection, self->headlines);
  add_table (self, has_budget ? kp_text_budget : kp_text_threads, MOST_THREADS);
  add_headline (self, kp_text_disks_headline);
  add_headline (self, kp_text_nics_headline);
  add_headline (self, kp_text_exits_headline);
  add_headline (self, kp_text_guest_waits_headline);
  add_headline (self, kp_text_waits_headline);
  add_headline (self, kp_text_unnamed_headline);
  if (add_table (self, write_functions, MOST_FUNCTIONS))
    add_headline (self, kp_text_interrupts_note);
}

void
kp_report_summary (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (KpFindings) findings = kp_profile_is_imported (kp_selection_get_profile (selection))
                                        ? NULL
                                        : kp_findings_new (selection);
  g_autoptr (GString) start = g_string_new (NULL), tables = g_string_new (NULL);
  g_autoptr (GString) headlines = g_string_new (NULL), ending = g_string_new (NULL);
  Summary self = { selection, findings, start, tables, headlines, ending };
  guint n_told = findings != NULL ? findings->list->len : 0;

  if (!write_essentials (&self, KP_WORDS_BRIEF, n_told))
    while (!write_essentials (&self, KP_WORDS_FEWEST, n_told) && n_told > 1)
      n_told--;
  add_details (&self);
  g_string_append_printf (out, "%s%s%s%s", start->str, tables->str, headlines->str, ending->str);
}
