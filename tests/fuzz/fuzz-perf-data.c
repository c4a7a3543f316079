/* Whatever can be imported can be reported in every format. */
#include "src/perfdata/import.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/perf-file.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const guint64 chain[] = { PERF_CONTEXT_KERNEL, 0xffffffff81000317, PERF_CONTEXT_USER,
                                   0x401010 };
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  perf_file_add_build_id (&file, PERF_RECORD_MISC_USER, "/none/program", "ab12");
  perf_file_add_build_id (&file, PERF_RECORD_MISC_KERNEL, "[kernel.kallsyms]", "cd34");
  perf_file_add_map (&file, PERF_RECORD_MISC_USER, 7, 0x401000, 0x1000, 0, "/none/program");
  perf_file_add_map (&file, PERF_RECORD_MISC_KERNEL, PERF_FILE_KERNEL_PID, 0xffffffff81000000,
                     0x400, 0xffffffff81000000, "[kernel.kallsyms]_text");
  perf_file_add_sample (&file, PERF_RECORD_MISC_KERNEL, 7, chain, G_N_ELEMENTS (chain));
  perf_file_add_sample (&file, PERF_RECORD_MISC_GUEST_KERNEL, 7, chain + 1, 1);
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
