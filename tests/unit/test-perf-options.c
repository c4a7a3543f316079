/* What those options of perf record write that need a CPU's own counters, or a newer perf or kernel
 * than the tests can count on. So these files are built. */
#include "src/perfdata/import.h"
#include "src/profile/facts.h"
#include "src/report/report.h"
#include "tests/unit/perf-file.h"

#define USER PERF_RECORD_MISC_USER
#define KERNEL PERF_RECORD_MISC_KERNEL
#define PID 7
#define TASK PERF_FILE_TASK (PID)
#define CODE 0x400000
#define TEXT G_GUINT64_CONSTANT (0xffffffff81000000)
#define RECORD_FINISHED_ROUND 68
#define RECORD_AUXTRACE 71
#define N_SEEDS 20

#define ADD_SAMPLE(file, mode, ...)                                                                \
  PERF_FILE_ADD_WORDS (file, PERF_RECORD_SAMPLE, mode, __VA_ARGS__)

static void
map_program (PerfFile *file, guint32 pid)
{
  perf_file_add_map (file, USER, pid, CODE, 0x1000, 0, "/no/app");
}

static KpProfile *
import (const PerfFile *file, const char *event, GError **error)
{
  g_autoptr (GBytes) bytes = g_bytes_new_static (file->bytes->data, file->bytes->len);
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ NULL }, NULL, NULL);

  return kp_perf_data_import ((KpPerfData){ bytes }, event, origins, error);
}

static void
assert_folded (const PerfFile *file, const char *event, const char *folded)
{
  g_autoptr (KpProfile) profile = import (file, event, NULL);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (GString) text = g_string_new (NULL);

  kp_report_folded (all, KP_EVENT_CPU, text);
  g_assert_cmpstr (text->str, ==, folded);
}

static void
assert_refused (const PerfFile *file, const char *event, const char *way_out)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (import (file, event, &error));
  g_assert_nonnull (strstr (error->message, way_out));
}

static PerfFile
start_with_branches (guint64 options)
{
  PerfFile file = perf_file_new_for_event (
      "x86_64",
      (struct perf_event_attr){ PERF_TYPE_SOFTWARE, .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                .branch_sample_type = options | PERF_SAMPLE_BRANCH_HW_INDEX });

  map_program (&file, PID);
  /* The chain of frame pointers is wrong, as it is in code that keeps none. */
  ADD_SAMPLE (&file, USER, CODE + 0x31, TASK, 2000, 3, PERF_CONTEXT_USER, CODE + 0x31, CODE + 0x9a,
              2, 0, CODE + 0x21, CODE + 0x30, 0, CODE + 0x11, CODE + 0x20, 0);
  return file;
}

static void
test_lbr_gives_the_callers (void)
{
  g_auto (PerfFile) file = start_with_branches (PERF_SAMPLE_BRANCH_CALL_STACK);

  ADD_SAMPLE (&file, KERNEL, TEXT, TASK, 2001, 4, PERF_CONTEXT_KERNEL, TEXT, PERF_CONTEXT_USER,
              CODE + 0x22, 1, 0, CODE + 0x11, CODE + 0x20, 0);
  assert_folded (
      &file, NULL,
      "TID 7;[stack cut: lbr-ended];app+0x11;app+0x21;app+0x31 1\n"
      "TID 7;[stack cut: lbr-ended];app+0x11;app+0x22;kernel+0xffffffff81000000_[k] 1\n");
}

static void
test_other_branches_are_no_callers (void)
{
  g_auto (PerfFile) file = start_with_branches (PERF_SAMPLE_BRANCH_ANY);

  assert_folded (&file, NULL, "TID 7;[stack cut: no-frame-pointer];app+0x99;app+0x31 1\n");
}

static void
add_deferring_sample (PerfFile *file, guint32 pid, guint64 cookie)
{
  ADD_SAMPLE (file, KERNEL, TEXT, PERF_FILE_TASK (pid), file->time_ns++, 4, PERF_CONTEXT_KERNEL,
              TEXT, KP_PERF_CONTEXT_DEFERRED, cookie);
}

static void
add_deferred_chain (PerfFile *file, guint32 pid, guint64 cookie, guint64 leaf)
{
  const guint64 time_ns = file->time_ns++;

  PERF_FILE_ADD_WORDS (file, KP_PERF_RECORD_DEFERRED_CHAIN, USER, cookie, 2, CODE + leaf,
                       CODE + 0x12, PERF_FILE_TASK (pid), time_ns);
}

static void
test_deferred_chains_are_stitched (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  map_program (&file, PID);
  map_program (&file, PID + 1);
  add_deferring_sample (&file, PID, 1);
  add_deferring_sample (&file, PID + 1, 1);
  add_deferring_sample (&file, PID, 1);
  add_deferred_chain (&file, PID + 1, 1, 0x81);
  add_deferred_chain (&file, PID, 1, 0x71);
  add_deferring_sample (&file, PID, 1);
  /* The chains of these are lost, and that of another stay in the kernel won't do. */
  add_deferring_sample (&file, PID, 2);
  add_deferred_chain (&file, PID, 3, 0x73);
  add_deferring_sample (&file, PID, 4);
  assert_folded (
      &file, NULL,
      "TID 7;[stack cut: no-frame-pointer];app+0x11;app+0x71;kernel+0xffffffff81000000_[k] 3\n"
      "TID 7;[stack cut: not-recorded];kernel+0xffffffff81000000_[k] 2\n"
      "TID 8;[stack cut: no-frame-pointer];app+0x11;app+0x81;kernel+0xffffffff81000000_[k] 1\n");
}

static void
test_vector_registers_are_stepped_over (void)
{
  const struct perf_event_attr event = { .sample_type =
                                             PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                         .sample_regs_user = 1 };
  /* After the header: the ABI, one register, 2 vectors of 2 words, 1 predicate, and the stack. */
  const guint64 words[] = {
    PERF_RECORD_SAMPLE, PERF_SAMPLE_REGS_ABI_64 | 4, 0xaa, 2, 2, 1, 1, 9, 9, 9, 9, 9, 8, 0xbb, 8
  };
  KpPerfRecord record;

  g_assert_true (kp_perf_record_parse (kp_cursor (words, sizeof words), &event, &record, NULL));
  g_assert_cmpmem (record.sample.user_regs.data, record.sample.user_regs.size, &words[2], 8);
  g_assert_cmpmem (record.sample.user_stack.data, record.sample.user_stack.size, &words[13], 8);
}

/* Two threads inherit the group, so each has its own counts under the same ids. */
static void
check_group (guint32 seed)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  struct perf_event_attr event = { .inherit = 1,
                                   .sample_type = PERF_SAMPLE_READ,
                                   .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID |
                                                  PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                  PERF_FORMAT_LOST };
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);
  guint64 counts[2][2] = { { 0 } };

  event.config = PERF_COUNT_HW_INSTRUCTIONS;
  perf_file_add_event (&file, event);
  map_program (&file, PID);
  map_program (&file, PID + 1);
  for (guint i = 0; i < 100; i++) {
    const guint thread = i % 3 == 2;

    counts[thread][0] += g_rand_int_range (random, 1, 1000);
    counts[thread][1] += g_rand_int_range (random, i == 0, 3);
    ADD_SAMPLE (&file, USER, CODE + 1, PERF_FILE_TASK (PID + thread), file.time_ns++, 2, 0,
                counts[thread][0], 1, 0, counts[thread][1], 2, 0, 0);
  }
  for (guint i = 0; i < 2; i++) {
    g_autofree char *folded =
        g_strdup_printf ("TID 7;[stack cut: not-unwound];app+0x1 %" G_GUINT64_FORMAT "\n"
                         "TID 8;[stack cut: not-unwound];app+0x1 %" G_GUINT64_FORMAT "\n",
                         counts[0][i], counts[1][i]);

    assert_folded (&file, i == 0 ? "cycles" : "instructions", folded);
  }
}

static void
test_group_gives_each_count (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++)
    check_group (seed);
}

/* @total: in millions. */
static void
assert_weighs (const PerfFile *file, const char *event, const char *name, guint64 total)
{
  g_autoptr (KpProfile) profile = import (file, event, NULL);
  const GArray *events = kp_profile_get_events (profile);
  guint64 sum = 0;

  for (guint i = 0; i < events->len; i++)
    sum += g_array_index (events, KpEvent, i).weight_ns;
  g_assert_cmpuint (sum, ==, total * 1000000);
  g_assert_cmpstr (kp_profile_get_fact (profile, KP_FACT_EVENT), ==, name);
}

static void
test_hybrid_pair_adds_up (void)
{
  struct perf_event_attr event = { .config = G_GUINT64_CONSTANT (8) << PERF_PMU_TYPE_SHIFT,
                                   .sample_period = 2000000,
                                   .sample_type = PERF_SAMPLE_IDENTIFIER };
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);

  event.config = G_GUINT64_CONSTANT (4) << PERF_PMU_TYPE_SHIFT;
  perf_file_add_event (&file, event);
  for (guint64 id = 1; id <= 2; id++)
    ADD_SAMPLE (&file, USER, id, CODE, TASK, file.time_ns++, 0);
  /* A recording that was never finished has no names for its events. */
  assert_weighs (&file, NULL, "cycles", 3);
}

static void
test_half_of_a_hybrid_pair_can_be_chosen (void)
{
  struct perf_event_attr event = { 8, .sample_period = 2000000,
                                   .sample_type = PERF_SAMPLE_IDENTIFIER };
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);

  event.type = PERF_TYPE_RAW;
  perf_file_add_event (&file, event);
  perf_file_name_event (&file, 1, "cpu_atom/cycles/P");
  perf_file_name_event (&file, 2, "cpu_core/cycles/P");
  for (guint64 id = 1; id <= 2; id++)
    ADD_SAMPLE (&file, USER, id, CODE, TASK, file.time_ns++, 0);
  assert_weighs (&file, NULL, "cycles", 3);
  assert_weighs (&file, "cycles", "cycles", 3);
  assert_weighs (&file, "cpu_core", "cpu_core/cycles/P", 2);
  assert_weighs (&file, "cpu_atom/cycles/P", "cpu_atom/cycles/P", 1);
}

static void
test_mappings_at_the_tail_serve_all_samples (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  for (guint i = 0; i < 4; i++) {
    perf_file_add_sample (&file, USER, PID, &(guint64){ CODE + 1 }, 1);
    perf_file_add_words (&file, RECORD_FINISHED_ROUND, 0, NULL, 0);
  }
  file.time_ns = 0;
  perf_file_add_name (&file, PID, "app");
  file.time_ns = 0;
  map_program (&file, PID);
  assert_folded (&file, NULL, "app;[stack cut: not-unwound];app+0x1 4\n");
}

static void
test_time_asleep_is_not_taken_for_work (void)
{
  const struct perf_event_attr event = { PERF_TYPE_SOFTWARE, .sample_period = 2000000,
                                         .sample_type = PERF_SAMPLE_IDENTIFIER };
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);

  perf_file_add_event (&file, event);
  perf_file_name_event (&file, 1, "offcpu-time");
  ADD_SAMPLE (&file, USER, 2, CODE, TASK, 2000, 0);
  ADD_SAMPLE (&file, USER, 1, CODE, TASK, G_MAXUINT64 << 32, 0);
  assert_weighs (&file, NULL, "cpu-clock", 2);
  assert_refused (&file, "offcpu-time", "--view wait");
}

static void
test_bare_trace_is_refused (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  PERF_FILE_ADD_WORDS (&file, RECORD_AUXTRACE, 0, 8, 0, 0, 0, 0);
  g_byte_array_append (file.bytes, (const guint8 *) "a trace", 8);
  assert_refused (&file, NULL, "perf inject --itrace");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/perf-options/lbr", test_lbr_gives_the_callers);
  g_test_add_func ("/perf-options/other-branches", test_other_branches_are_no_callers);
  g_test_add_func ("/perf-options/deferred-chains", test_deferred_chains_are_stitched);
  g_test_add_func ("/perf-options/vector-registers", test_vector_registers_are_stepped_over);
  g_test_add_func ("/perf-options/group", test_group_gives_each_count);
  g_test_add_func ("/perf-options/hybrid-pair", test_hybrid_pair_adds_up);
  g_test_add_func ("/perf-options/hybrid-half", test_half_of_a_hybrid_pair_can_be_chosen);
  g_test_add_func ("/perf-options/tail-synthesize", test_mappings_at_the_tail_serve_all_samples);
  g_test_add_func ("/perf-options/off-cpu", test_time_asleep_is_not_taken_for_work);
  g_test_add_func ("/perf-options/bare-trace", test_bare_trace_is_refused);
  return g_test_run ();
}
