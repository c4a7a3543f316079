/* A guest's processes in the analyses and the reports, and the names of their code. */
#include <json-glib/json-glib.h>

#include "src/analysis/findings/findings.h"
#include "src/analysis/health.h"
#include "src/analysis/processes.h"
#include "src/naming/resolve.h"
#include "src/profile/excerpt.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

#define POSTGRES "/usr/lib/postgresql/15/bin/postgres"

static const KpThread vcpu = { 1, 101, KP_ROLE_VCPU, "CPU 0/KVM" };

typedef struct {
  ProfileFile file;
  KpProfile *profile;
  KpSelection *selection;
} Fixture;

static void
set_up (Fixture *self, gconstpointer unused)
{
  self->file = profile_file_new ();
}

static void
tear_down (Fixture *self, gconstpointer unused)
{
  kp_selection_free (self->selection);
  kp_profile_free (self->profile);
  profile_file_clear (&self->file);
}

static void
add_ticks (Fixture *self, ProfileProcess process, const char *folded, guint count)
{
  profile_file_add_process_ticks (&self->file, &vcpu, 0, &process, folded, count);
}

/* The database has the most time, but another program has the hottest function. */
static void
add_database (Fixture *self)
{
  const KpProcessTexts texts = { POSTGRES, "postgres: writer", "/db.slice" };

  add_ticks (self, (ProfileProcess){ "postgres", 10, texts }, "main_[u];sort_[u]", 60);
  add_ticks (self, (ProfileProcess){ "postgres", 10 }, "main_[u];write_[u];vfs_write_[g]", 40);
  add_ticks (self, (ProfileProcess){ "postgres", 10 }, "main_[u];cpuid_[u];[exit: CPUID];run_[k]",
             5);
  add_ticks (self, (ProfileProcess){ "postgres", 11, { POSTGRES } }, "main_[u];sort_[u]", 30);
  add_ticks (self, (ProfileProcess){ "postgres", 11 }, "main_[u];scan_[u]", 65);
  add_ticks (self, (ProfileProcess){ "gzip", 20, { "/bin/gzip" } }, "main_[u];deflate_[u]", 100);
}

static const KpSelection *
select_process (Fixture *self, const char *process)
{
  g_autoptr (GError) error = NULL;

  if (self->profile == NULL)
    self->profile = profile_file_finish (&self->file, 3 * KP_NS_PER_S);
  kp_selection_free (self->selection);
  self->selection = kp_selection_new (self->profile, &(KpFilter){ .process = process }, &error);
  g_assert_no_error (error);
  return self->selection;
}

static char *
render (KpReportFunc write, const KpSelection *selection)
{
  GString *text = g_string_new (NULL);

  write (selection, KP_EVENT_CPU, text);
  return g_string_free (text, FALSE);
}

static void
assert_json (const KpSelection *selection, const char *path, const char *expected)
{
  g_autofree char *text = render (kp_report_json, selection);
  g_autoptr (JsonNode) root = json_from_string (text, NULL);
  g_autoptr (JsonNode) found = json_path_query (path, root, NULL);
  g_autofree char *actual = json_to_string (found, FALSE);

  g_assert_cmpstr (g_strdelimit (actual, "\"", '\''), ==, expected);
}

static void
test_json_has_a_row_for_each (Fixture *self, gconstpointer unused)
{
  const KpSelection *all;

  add_database (self);
  add_ticks (self, (ProfileProcess){ "old" }, "vfs_read_[g]", 1);
  all = select_process (self, NULL);
  assert_json (all, "$.processes[*].name", "['postgres','gzip','postgres','old']");
  assert_json (all, "$.processes[*].pid", "[10,20,11,null]");
  assert_json (all, "$.processes[*].samples", "[105,100,95,1]");
  assert_json (all, "$.processes[*].program", "['" POSTGRES "','/bin/gzip','" POSTGRES "',null]");
  assert_json (all, "$.processes[*].cgroup", "['/db.slice',null,null,null]");
  assert_json (all, "$.processes[*].arguments", "['postgres: writer',null,null,null]");
  assert_json (all, "$.processes[0].layers", "[{'guest-user':60,'guest-kernel':40,'host':5}]");
  assert_json (all, "$.processes[0].functions[*].name", "['sort','vfs_write','run']");
}

static void
test_namesakes_share_a_marker (Fixture *self, gconstpointer unused)
{
  g_autofree char *folded = NULL;

  add_database (self);
  folded = render (kp_report_folded, select_process (self, NULL));
  g_assert_nonnull (strstr (folded, "[guest];[process: postgres];main_[u];sort_[u] 90\n"));
}

static void
test_idle_task_has_only_its_interrupts (Fixture *self, gconstpointer unused)
{
  const ProfileProcess idle = { "swapper/0" };

  add_ticks (self, idle, "do_idle_[g];default_idle_[g]", 100);
  add_ticks (self, idle, "do_idle_[g];tick_nohz_idle_enter_[g]", 50);
  add_ticks (self, idle, "do_idle_[g];default_idle_[g];[exit: HLT];run_[k]", 20);
  add_ticks (self, idle, "default_idle_[g];asm_common_interrupt_[g];net_rx_action_[g]", 3);
  assert_json (select_process (self, NULL), "$.processes[*].samples", "[3]");
}

static void
test_filter (Fixture *self, gconstpointer unused)
{
  g_autoptr (GError) error = NULL;

  add_database (self);
  add_ticks (self, (ProfileProcess){ "[odd]", 30 }, "main_[u]", 7);
  assert_json (select_process (self, "postgres"), "$.samples", "[200]");
  assert_json (select_process (self, "*g*"), "$.samples", "[300]");
  assert_json (select_process (self, "[odd]"), "$.samples", "[7]");
  assert_json (select_process (self, "11"), "$.functions[*].name", "['scan','sort','main']");
  g_assert_null (kp_selection_new (self->profile, &(KpFilter){ .process = "1" }, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_NOT_FOUND);
}

static void
test_counters_belong_to_no_process (Fixture *self, gconstpointer unused)
{
  g_autofree char *whole = NULL, *part = NULL;

  add_database (self);
  kp_writer_set_fact (self->file.writer, KP_FACT_WAITS, "timed");
  kp_writer_set_fact (self->file.writer, KP_FACT_EXITS, "counted");
  profile_file_add_budget (&self->file, &vcpu, KP_BUDGET_GUEST, KP_NS_PER_S);
  whole = render (kp_report_text, select_process (self, NULL));
  part = render (kp_report_text, select_process (self, "gzip"));
  g_assert_nonnull (strstr (whole, "thread's time"));
  g_assert_null (strstr (part, "thread's time"));
  g_assert_nonnull (strstr (part, "Only the stacks of the process 'gzip'"));
  assert_json (self->selection, "$.budget", "[null]");
  assert_json (self->selection, "$.exits", "[null]");
  assert_json (self->selection, "$.range.process", "['gzip']");
}

static void
test_busy_function_is_of_the_busy_process (Fixture *self, gconstpointer unused)
{
  g_autoptr (KpFindings) findings = NULL;
  const KpFinding *busy;

  add_database (self);
  findings = kp_findings_new (select_process (self, NULL));
  busy = kp_findings_find (findings, "guest-busy");
  g_assert_true (g_str_has_suffix (busy->summary, "most of all postgres, in sort."));
  g_assert_nonnull (strstr (busy->remedy, "kvmprof report --process postgres FILE"));
  g_assert_cmpuint (busy->proof.stacks->len, ==, 4);
  for (guint i = 0; i < busy->proof.stacks->len; i++)
    g_assert_cmpstr (((const KpStackTotal *) busy->proof.stacks->pdata[i])->process->name, ==,
                     "postgres");
}

static void
test_unknown_work_blames_no_process (Fixture *self, gconstpointer unused)
{
  g_autoptr (KpFindings) findings = NULL;
  g_autofree char *text = NULL;

  add_ticks (self, (ProfileProcess){ "cron", 5 }, "main_[u]", 30);
  profile_file_add_ticks (&self->file, &vcpu, 0, "[guest];spin_[g]", 270);
  findings = kp_findings_new (select_process (self, NULL));
  g_assert_true (g_str_has_suffix (kp_findings_find (findings, "guest-busy")->summary,
                                   "most of all in spin."));
  text = render (kp_report_text, self->selection);
  g_assert_nonnull (strstr (text, "No process is known for 90.0% of a CPU"));
}

static void
test_brief_processes_drown_nothing (Fixture *self, gconstpointer unused)
{
  g_autoptr (GString) summary = g_string_new (NULL);
  g_autofree char *text = NULL;

  add_database (self);
  for (guint i = 0; i < 2000; i++) {
    g_autofree char *name = i < 1000 ? g_strdup ("sh") : g_strdup_printf ("job-%u", i);

    add_ticks (self, (ProfileProcess){ name, 100 + i }, "main_[u]", 1);
  }
  text = render (kp_report_text, select_process (self, NULL));
  g_assert_nonnull (strstr (text, "\nsh (1000) "));
  g_assert_nonnull (strstr (text, "\npostgres (2) "));
  g_assert_nonnull (strstr (text, "\n  And 995 more, "));
  kp_report_summary (self->selection, KP_EVENT_CPU, summary);
  g_assert_nonnull (strstr (summary->str, "sh (1000) "));
  g_assert_cmpuint (kp_layout_count_lines (summary), <, KP_SCREEN_ROWS);
}

static void
load_part (Fixture *self, KpLoadOptions options)
{
  g_autoptr (GBytes) bytes = profile_file_get_bytes (&self->file);

  g_clear_pointer (&self->selection, kp_selection_free);
  kp_profile_free (self->profile);
  self->profile = kp_profile_load_part (bytes, &options, NULL);
}

static void
test_endless_processes_are_merged (Fixture *self, gconstpointer unused)
{
  g_autoptr (GArray) shares = NULL;

  for (guint pid = 1; pid <= 10000; pid++)
    add_ticks (self, (ProfileProcess){ "sh", pid }, "main_[u]", 1);
  select_process (self, NULL);
  load_part (self, (KpLoadOptions){ KP_DETAIL_TOTALS, .kept_pid = 9000 });
  shares = kp_processes_measure (select_process (self, "sh"), FALSE);
  g_assert_true (kp_profile_has_gap (self->profile, "merged-processes"));
  g_assert_cmpuint (shares->len, ==, 4096 + 2);
  g_assert_cmpuint (kp_selection_count_events (self->selection, KP_EVENT_CPU), ==, 10000);
  g_assert_cmpuint (kp_selection_count_events (select_process (self, "9000"), KP_EVENT_CPU), ==, 1);
}

static void
add_frames (Fixture *self, const KpFrame *frames, guint n_frames)
{
  kp_writer_add_event (
      self->file.writer, &vcpu,
      &(KpEvent){ .weight_ns = TICK_NS,
                  .count = 1,
                  .stack = kp_writer_add_stack (self->file.writer, frames, n_frames) });
}

static void
test_whole_user_stacks (Fixture *self, gconstpointer unused)
{
  const KpFrame cut[] = { kp_frame_marker (KP_FRAME_CUT, KP_LAYER_GUEST_USER, "not-resident"),
                          { .mapping.section = KP_SECTION_JIT, .offset = 0x1000 },
                          { .layer = KP_LAYER_GUEST_KERNEL, "vfs_read" } };
  g_autofree char *folded = NULL;

  add_ticks (self, (ProfileProcess){ "dd", 1 }, "_start_[u];read_[u];vfs_read_[g]", 5);
  add_ticks (self, (ProfileProcess){ "kworker", 2 }, "kthread_[g]", 7);
  add_frames (self, cut, G_N_ELEMENTS (cut));
  add_frames (self, &(KpFrame){ .layer = KP_LAYER_GUEST_USER }, 1);
  assert_json (select_process (self, NULL), "$.stacks.guest_user",
               "[{'total':7,'complete':5,'cut':{'not-resident':1,'not-unwound':1}}]");
  assert_json (self->selection, "$.stacks.guest.complete", "[13]");
  folded = render (kp_report_folded, self->selection);
  g_assert_nonnull (strstr (folded, ";(JIT code)_[u];vfs_read_[g] 1\n"));
  g_assert_nonnull (strstr (folded, ";(user code)_[u] 1\n"));
}

static KpFrame
make_place (const char *build_id, const char *name, guint64 start, guint64 offset)
{
  return (KpFrame){
    .layer = KP_LAYER_GUEST_USER, name, .mapping = { "/no/app", build_id }, offset, start
  };
}

static void
assert_late_names (Fixture *self)
{
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ .is_offline = TRUE }, NULL, NULL);

  kp_profile_resolve (self->profile, origins, KP_RESOLVE_INLINES);
  assert_json (select_process (self, NULL), "$.functions[*].name",
               "['late','app+0x100','app+0x1ff','app+0x281']");
  assert_json (self->selection, "$.functions[*].self", "[3,1,1,1]");
}

static void
test_late_names (Fixture *self, gconstpointer unused)
{
  const KpFrame sampled[] = {
    make_place ("aa", NULL, 0x1ff, 0x1ff), make_place ("aa", NULL, 0x200, 0x200),
    make_place ("aa", NULL, 0x180, 0x240), make_place ("aa", NULL, 0x270, 0x280),
    make_place ("aa", NULL, 0x281, 0x281), make_place ("bb", NULL, 0x100, 0x240),
  };
  const KpFrame answers[] = { make_place ("aa", "late", 0x200, 0x280),
                              make_place ("aa", "late", 0x200, 0x210),
                              make_place ("aa", "unused", 0x900, 0x910) };
  g_autoptr (GByteArray) excerpt = g_byte_array_new ();

  for (gsize i = 0; i < G_N_ELEMENTS (sampled); i++)
    add_frames (self, &sampled[i], 1);
  for (guint second = 1; second < 400; second++)
    g_assert_true (kp_writer_flush (self->file.writer, second * KP_NS_PER_S, NULL));
  for (gsize i = 0; i < G_N_ELEMENTS (answers); i++)
    kp_writer_add_stack (self->file.writer, &answers[i], 1);
  self->profile = profile_file_finish (&self->file, 400 * KP_NS_PER_S);
  g_assert_true (
      kp_excerpt_write (self->profile, 400 * KP_NS_PER_S, kp_sink_for_bytes (excerpt), NULL));
  assert_late_names (self);

  load_part (self, (KpLoadOptions){ KP_DETAIL_TOTALS, 0, KP_NS_PER_S });
  assert_late_names (self);

  g_byte_array_append (g_byte_array_set_size (self->file.bytes, 0), excerpt->data, excerpt->len);
  load_part (self, (KpLoadOptions){ KP_DETAIL_TOTALS });
  assert_late_names (self);
}

int
main (int argc, char **argv)
{
  static const struct {
    const char *path;
    void (*run) (Fixture *, gconstpointer);
  } tests[] = {
    { "/processes/json", test_json_has_a_row_for_each },
    { "/processes/namesakes", test_namesakes_share_a_marker },
    { "/processes/idle-task", test_idle_task_has_only_its_interrupts },
    { "/processes/filter", test_filter },
    { "/processes/counters", test_counters_belong_to_no_process },
    { "/processes/guest-busy", test_busy_function_is_of_the_busy_process },
    { "/processes/unknown", test_unknown_work_blames_no_process },
    { "/processes/brief", test_brief_processes_drown_nothing },
    { "/processes/endless", test_endless_processes_are_merged },
    { "/programs/whole-stacks", test_whole_user_stacks },
    { "/programs/late-names", test_late_names },
  };

  g_test_init (&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (tests); i++)
    g_test_add (tests[i].path, Fixture, NULL, set_up, tests[i].run, tear_down);
  return g_test_run ();
}
