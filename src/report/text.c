/* The text report: which tables it has, in what order, and how long each may be. */
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "src/report/sections.h"

#define MAX_LINES 200
#define MAX_FINDINGS_LINES 70
#define LISTED_STALLS 3
#define LEFT_OUT_LINES 4
#define LINES_PER_PROCESS 3
#define ALL_LINES_PER_PROCESS 10
#define LIVE_THREADS 64
#define LIVE_MODULES 4
#define LIVE_PROCESSES 4
#define LIVE_NICS 4
#define LIVE_FUNCTIONS 8

#define VIEW(name) (1u << KP_EVENT_##name)
#define ALL_VIEWS G_MAXUINT

typedef struct {
  const char *name;
  KpConcern concern;
  guint views;
  guint usual_rows; /* 0 if only the full report has it. */
  void (*write) (const KpSelection *, guint max_rows, GString *);
  void (*write_view) (const KpSelection *, KpEventKind, guint max_rows, GString *);
} Table;

/* Samples by thread repeat what the time budget says more exactly, where there is one. */
static void
write_threads (const KpSelection *selection, guint max_rows, GString *out)
{
  if (kp_selection_get_process (selection) == NULL &&
      (max_rows == KP_ALL_ROWS ||
       kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_WAITS) == NULL))
    kp_text_threads (selection, max_rows, out);
}

static void
write_processes (const KpSelection *selection, guint max_rows, GString *out)
{
  kp_text_processes (selection, max_rows,
                     max_rows == KP_ALL_ROWS ? ALL_LINES_PER_PROCESS : LINES_PER_PROCESS, out);
}

/* Those that no finding bears on come in this order, and the last are the first to be shortened. */
static const Table tables[] = {
  { "the time budget", KP_ABOUT_HOST_CPUS, ~VIEW (GUEST_WAIT), 8, kp_text_budget },
  { "who took the CPUs", KP_ABOUT_HOST_CPUS, ~(VIEW (GUEST_WAIT) | VIEW (IO) | VIEW (NET)), 4,
    kp_text_rivals },
  { "threads", KP_ABOUT_CODE, VIEW (CPU), 8, write_threads },
  { "modules", KP_ABOUT_CODE, VIEW (CPU), 6, kp_text_modules },
  { "processes", KP_ABOUT_CODE, VIEW (CPU), 4, write_processes },
  { "functions", KP_ABOUT_CODE, VIEW (CPU) | VIEW (NET), 10, .write_view = kp_text_functions },
  { "disks", KP_ABOUT_DISKS, VIEW (CPU) | VIEW (IO), 2, kp_text_disks },
  { "the threads' work for disks", KP_ABOUT_DISKS, VIEW (CPU) | VIEW (IO), 3, kp_text_disk_work },
  { "who used the disks", KP_ABOUT_DISKS, VIEW (CPU) | VIEW (IO), 4, kp_text_submitters },
  { "network interfaces", KP_ABOUT_NETWORK, VIEW (CPU) | VIEW (NET), 2, kp_text_nics },
  { "who used the network", KP_ABOUT_NETWORK, VIEW (CPU) | VIEW (NET), 4,
    .write_view = kp_text_senders },
  { "blocked threads", KP_ABOUT_WAITS, VIEW (CPU) | VIEW (WAIT), 4, kp_text_waits },
  { "exits", KP_ABOUT_EXITS, VIEW (CPU), 4, kp_text_exits },
  { "the guest's counters", KP_ABOUT_GUEST, VIEW (CPU) | VIEW (GUEST_WAIT), 3,
    kp_text_guest_counters },
  { "the guest's waits", KP_ABOUT_GUEST, VIEW (CPU) | VIEW (GUEST_WAIT), 4,
    .write_view = kp_text_guest_waits },
  { "stacks", KP_ABOUT_CODE, ALL_VIEWS, 5, .write_view = kp_text_stacks },
  { "code without names", KP_ABOUT_NOTHING, ALL_VIEWS, 2, .write_view = kp_text_unnamed },
  { "functions with their callees", KP_ABOUT_CODE, ALL_VIEWS, 6, .write_view = kp_text_chains },
  { "the call tree", KP_ABOUT_NOTHING, ALL_VIEWS, 0, .write_view = kp_text_call_tree },
};

/* A table as this report has it. */
typedef struct {
  const Table *table;
  guint max_rows;
  GString *text;
} Part;

typedef struct {
  const KpSelection *selection;
  KpEventKind view;
  gboolean is_full;
  Part parts[G_N_ELEMENTS (tables)];
  guint n_parts;
} Body;

static void
body_clear (Body *self)
{
  for (guint i = 0; i < self->n_parts; i++)
    g_string_free (self->parts[i].text, TRUE);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Body, body_clear)

static void
write_part (const Body *self, Part *part, guint max_rows)
{
  part->max_rows = max_rows;
  g_string_truncate (part->text, 0);
  if (part->table->write != NULL)
    part->table->write (self->selection, max_rows, part->text);
  else
    part->table->write_view (self->selection, self->view, max_rows, part->text);
}

static void
add_table (Body *self, const Table *table, gboolean leads)
{
  if ((table->views & 1u << self->view) == 0 || (table->usual_rows == 0 && !self->is_full))
    return;
  for (guint i = 0; i < self->n_parts; i++)
    if (self->parts[i].table == table)
      return;
  self->parts[self->n_parts] = (Part){ table, .text = g_string_new (NULL) };
  write_part (self, &self->parts[self->n_parts++],
              self->is_full ? KP_ALL_ROWS : table->usual_rows * (leads ? 2 : 1));
}

static void
lead_with (Body *self, KpConcern concern)
{
  for (gsize i = 0; i < G_N_ELEMENTS (tables) && concern != KP_ABOUT_NOTHING; i++)
    if (tables[i].concern == concern)
      add_table (self, &tables[i], TRUE);
}

/* What was asked for comes first, and then what bears on each finding. */
static void
add_tables (Body *self, const KpFindings *findings)
{
  static const KpConcern by_view[KP_N_EVENT_KINDS] = {
    [KP_EVENT_WAIT] = KP_ABOUT_WAITS,  [KP_EVENT_QUEUE] = KP_ABOUT_HOST_CPUS,
    [KP_EVENT_IO] = KP_ABOUT_DISKS,    [KP_EVENT_GUEST_WAIT] = KP_ABOUT_GUEST,
    [KP_EVENT_NET] = KP_ABOUT_NETWORK,
  };

  lead_with (self, by_view[self->view]);
  if (self->view != KP_EVENT_CPU || findings == NULL ||
      !kp_selection_has_all_threads (self->selection))
    lead_with (self, KP_ABOUT_CODE);
  for (guint i = 0; findings != NULL && i < findings->list->len; i++)
    lead_with (self, ((const KpFinding *) findings->list->pdata[i])->concern);
  for (gsize i = 0; i < G_N_ELEMENTS (tables); i++)
    add_table (self, &tables[i], FALSE);
}

static guint
count_lines (const Body *self, guint n_parts)
{
  guint n_lines = 0;

  for (guint i = 0; i < n_parts; i++)
    n_lines += kp_layout_count_lines (self->parts[i].text);
  return n_lines;
}

/* Halves the tables, from the last, and then does so again.
 * Returns: how many of them fit in @max_lines. */
static guint
shorten (Body *self, guint max_lines)
{
  guint n_kept = self->n_parts;

  for (guint round = 0; round < 2; round++)
    for (guint i = self->n_parts; i > 0 && count_lines (self, self->n_parts) > max_lines; i--)
      write_part (self, &self->parts[i - 1], (self->parts[i - 1].max_rows + 1) / 2);
  if (count_lines (self, n_kept) > max_lines)
    while (n_kept > 1 && count_lines (self, n_kept) + LEFT_OUT_LINES > max_lines)
      n_kept--;
  return n_kept;
}

static void
append_body (const Body *self, guint n_kept, GString *out)
{
  g_autoptr (GString) left_out = g_string_new (NULL);

  for (guint i = 0; i < self->n_parts; i++)
    if (i < n_kept)
      g_string_append (out, self->parts[i].text->str);
    else if (self->parts[i].text->len > 0)
      g_string_append_printf (left_out, "%s%s", left_out->len > 0 ? ", " : "",
                              self->parts[i].table->name);
  if (left_out->len > 0)
    kp_layout_title (out, "'kvmprof report --format full' also shows %s.", left_out->str);
}

static void
append_judgement (const KpSelection *selection, const KpFindings *findings, gboolean is_full,
                  GString *out)
{
  kp_text_findings (selection, findings, is_full ? KP_WORDS_ALL : KP_WORDS_BRIEF,
                    findings->list->len, is_full ? G_MAXUINT : MAX_FINDINGS_LINES, out);
  kp_text_stalls (findings, is_full ? KP_ALL_ROWS : LISTED_STALLS, out);
  g_string_append_c (out, '\n');
  kp_text_loss_parts (findings, out);
  kp_text_own_cost (findings, out);
}

static void
write_report (const KpSelection *selection, KpEventKind view, gboolean is_full, GString *out)
{
  g_autoptr (KpFindings) findings = kp_profile_is_imported (kp_selection_get_profile (selection))
                                        ? NULL
                                        : kp_findings_new (selection);
  g_autoptr (GString) notes = g_string_new ("\n");
  g_auto (Body) body = { selection, view, is_full };
  const guint first_line = kp_layout_count_lines (out);
  guint n_taken;

  kp_text_opening (selection, findings, view, out);
  if (findings != NULL)
    append_judgement (selection, findings, is_full, out);
  if (view == KP_EVENT_CPU)
    kp_text_interrupts_note (selection, notes);
  kp_text_gaps (selection, KP_WORDS_ALL, notes);
  kp_text_health (selection, view, TRUE, notes);
  n_taken = kp_layout_count_lines (out) - first_line + kp_layout_count_lines (notes);

  add_tables (&body, findings);
  append_body (&body, is_full ? body.n_parts : shorten (&body, kp_excess (MAX_LINES, n_taken)),
               out);
  g_string_append (out, notes->str);
}

void
kp_report_text (const KpSelection *selection, KpEventKind view, GString *out)
{
  write_report (selection, view, FALSE, out);
}

void
kp_report_full (const KpSelection *selection, KpEventKind view, GString *out)
{
  write_report (selection, view, TRUE, out);
}

void
kp_report_live (const KpSelection *selection, GString *out)
{
  g_autoptr (KpFindings) findings = kp_findings_new (selection);

  kp_text_loss (findings, "Lost", out);
  kp_text_heading (selection, out);
  append_judgement (selection, findings, FALSE, out);
  kp_text_budget (selection, LIVE_THREADS, out);
  write_threads (selection, LIVE_THREADS, out);
  kp_text_modules (selection, LIVE_MODULES, out);
  kp_text_processes (selection, LIVE_PROCESSES, 1, out);
  kp_text_nics (selection, LIVE_NICS, out);
  kp_text_callers (selection, TRUE, LIVE_FUNCTIONS, out);
  kp_text_callers (selection, FALSE, LIVE_FUNCTIONS, out);
  g_string_append_c (out, '\n');
  kp_text_disks_headline (selection, out);
  kp_text_exits_headline (selection, out);
  kp_text_guest_waits_headline (selection, out);
  kp_text_gaps (selection, KP_WORDS_BRIEF, out);
}
