/* Whatever can be imported can be reported in every format. */
#include "src/perfdata/import.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/perf-file.h"

#define TEXT 0xffffffff81000000
#define TASK PERF_FILE_TASK (7)

/* After its time, a sample has counters, a call chain, the LBR's calls and registers. */
static void
add_samples (PerfFile *file)
{
  PERF_FILE_ADD_WORDS (file, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, TEXT + 0x317, TASK, 2000,
                       1, 100, 1, 4, PERF_CONTEXT_KERNEL, TEXT + 0x317, PERF_CONTEXT_USER, 0x401010,
                       0, 0);
  PERF_FILE_ADD_WORDS (file, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_GUEST_KERNEL, TEXT + 0x317, TASK,
                       2001, 0, 0, 0, 0);
  /* This one has a deferred chain, a call and a vector register. */
  PERF_FILE_ADD_WORDS (file, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, TEXT + 0x317, TASK, 2002,
                       2, 200, 1, 5, 2, 2, KP_PERF_CONTEXT_DEFERRED, 9, 1, 0x401020, 0x401000, 0,
                       PERF_SAMPLE_REGS_ABI_64 | 4, 1, 1, 0, 0, 0);
  PERF_FILE_ADD_WORDS (file, KP_PERF_RECORD_DEFERRED_CHAIN, PERF_RECORD_MISC_USER, 9, 1, 0x401010,
                       TASK, 2003);
}

void
fuzz_write_seed (GByteArray *seed)
{
  const struct perf_event_attr event = {
    PERF_TYPE_SOFTWARE,
    .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER,
    .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
    .branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK,
  };
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);

  perf_file_add_event (&file, event);
  perf_file_add_build_id (&file, PERF_RECORD_MISC_USER, "/none/program", "ab12");
  perf_file_add_build_id (&file, PERF_RECORD_MISC_KERNEL, "[kernel.kallsyms]", "cd34");
  perf_file_add_map (&file, PERF_RECORD_MISC_USER, 7, 0x401000, 0x1000, 0, "/none/program");
  perf_file_add_map (&file, PERF_RECORD_MISC_KERNEL, PERF_FILE_KERNEL_PID, TEXT, 0x400, TEXT,
                     "[kernel.kallsyms]_text");
  add_samples (&file);
  g_byte_array_append (seed, file.bytes->data, file.bytes->len);
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (GBytes) file = g_bytes_new_static (input.data, input.size);
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ NULL }, NULL, NULL);
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProfile) profile = NULL;

  if (!kp_perf_data_has_magic (file))
    return;
  profile = kp_perf_data_import ((KpPerfData){ file }, NULL, origins, &error);
  g_assert_true ((profile == NULL) == (error != NULL));
  if (profile == NULL)
    return;
  kp_profile_resolve (profile, origins, KP_RESOLVE_INLINES);
  fuzz_report (profile, input.size);
}
