/* Small files that stand for a great deal. */
#include <string.h>
#include <zstd.h>

#include "src/base/encode.h"
#include "src/perfdata/import.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"
#include "src/profile/load.h"
#include "src/symbols/kallsyms.h"
#include "tests/unit/caps.h"
#include "tests/unit/perf-file.h"

#define MIB (1 << 20)
#define N_COPIES 4096
#define PERF_RECORD_COMPRESSED 81

static void
append_copies (GByteArray *out, const GByteArray *part, guint n_copies)
{
  for (guint i = 0; i < n_copies; i++)
    g_byte_array_append (out, part->data, part->len);
}

static GByteArray *
pack (const GByteArray *bytes)
{
  GByteArray *packed = g_byte_array_set_size (g_byte_array_new (), ZSTD_compressBound (bytes->len));

  return g_byte_array_set_size (
      packed, ZSTD_compress (packed->data, packed->len, bytes->data, bytes->len, 1));
}

static void
add_record (GByteArray *records, guint type, const guint64 *fields, gsize n_fields)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varints (body, fields, n_fields);
  kp_encode_varint (records, type);
  kp_encode_varint (records, body->len);
  append_copies (records, body, 1);
}

static void
assert_profile_is_refused (const GByteArray *records, const char *pattern)
{
  g_autoptr (GByteArray) chunk = g_byte_array_new ();
  GByteArray *file = g_byte_array_new ();
  g_autoptr (GBytes) bytes = NULL;
  g_autoptr (GError) error = NULL;

  g_byte_array_append (file, (const guint8 *) KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC));
  kp_encode_u32 (file, KP_FORMAT_VERSION);
  kp_chunk_append (chunk, KP_CHUNK_RECORDS, KP_CHUNK_REQUIRED, records);
  append_copies (file, chunk, N_COPIES);
  bytes = g_byte_array_free_to_bytes (file);
  g_assert_null (kp_profile_load (bytes, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
  g_assert_true (g_pattern_match_simple (pattern, error->message));
}

static void
test_profile_of_endless_events (void)
{
  g_autoptr (GByteArray) records = g_byte_array_new ();

  add_record (records, KP_RECORD_SPAN, (const guint64[]){ 1, 0, 1, 0, 1 }, 5);
  add_record (records, KP_RECORD_THREAD, (const guint64[]){ 1, 1, 0, 0 }, 4);
  while (records->len < 8 * MIB)
    add_record (records, KP_RECORD_EVENT, (const guint64[9]){ KP_EVENT_CPU, 1 }, 9);
  assert_profile_is_refused (records, "it unpacks to far more than*");
}

static void
test_profile_of_endless_padding (void)
{
  g_autoptr (GByteArray) records = g_byte_array_new_take (g_malloc0 (MIB), MIB);

  assert_profile_is_refused (records, "it unpacks to far more than*");
}

static void
test_profile_of_missing_stacks (void)
{
  g_autoptr (GByteArray) records = g_byte_array_new ();

  for (guint run = 1; run < 1000; run++)
    add_record (records, KP_RECORD_SPAN, (const guint64[]){ run, 0, 1, 15 << 20, 15 << 20 }, 5);
  assert_profile_is_refused (records, "it lacks over * stacks*");
}

static void
assert_perf_data_is_refused (const PerfFile *file, const char *pattern)
{
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ NULL }, NULL, NULL);
  g_autoptr (GBytes) bytes = g_bytes_new_static (file->bytes->data, file->bytes->len);
  g_autoptr (GError) error = NULL;

  g_assert_null (kp_perf_data_import ((KpPerfData){ bytes }, NULL, origins, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
  g_assert_true (g_pattern_match_simple (pattern, error->message));
}

static void
test_perf_data_of_endless_samples (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  g_auto (PerfFile) sample = { g_byte_array_new () };
  g_autoptr (GByteArray) samples = g_byte_array_new ();
  g_autoptr (GByteArray) packed = NULL;

  perf_file_add_sample (&sample, PERF_RECORD_MISC_USER, 7, (const guint64[]){ 0x401000 }, 1);
  append_copies (samples, sample.bytes, 16384);
  packed = pack (samples);
  for (guint i = 0; i < N_COPIES; i++)
    perf_file_add_record (&file, PERF_RECORD_COMPRESSED, 0, packed);
  assert_perf_data_is_refused (&file, "it unpacks to more records*");
}

static PerfFile
make_process_with_pages (guint32 pid, guint64 n_pages)
{
  PerfFile file = perf_file_new ("x86_64");

  for (guint64 page = n_pages; page > 0; page--)
    perf_file_add_map (&file, PERF_RECORD_MISC_USER, pid, page * 4096, 4096, 0, "//anon");
  return file;
}

/* A JIT maps without end, and perf records no unmapping. */
static void
test_perf_data_of_many_mappings (void)
{
  const guint64 n_pages = 500000;
  g_auto (PerfFile) file = make_process_with_pages (7, n_pages);
  g_autoptr (KpProfile) profile = NULL;
  const KpStackTable *stacks;
  KpStackId stack;

  perf_file_add_sample (&file, PERF_RECORD_MISC_USER, 7, (const guint64[]){ 0x401234 }, 1);
  profile = perf_file_read (&file, &(KpSymbolPaths){ NULL });
  stacks = kp_profile_get_stacks (profile);
  stack = g_array_index (kp_profile_get_events (profile), KpEvent, 0).stack;
  g_assert_cmphex (
      kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, stack))->offset, ==,
      0x401000);
}

static void
test_perf_data_of_endless_forks (gconstpointer n_children)
{
  g_auto (PerfFile) file = make_process_with_pages (7, 1000);

  for (guint i = 0; i < 200000; i++)
    perf_file_add_fork (&file, 7, 8 + i % GPOINTER_TO_UINT (n_children));
  assert_perf_data_is_refused (&file, "its forks pass the limit*");
}

static void
add_user_sample (PerfFile *file, guint32 pid)
{
  perf_file_add_sample (file, PERF_RECORD_MISC_USER, pid, (const guint64[]){ 0x401000 }, 1);
}

static const char *
get_sampled_name (const KpProfile *profile)
{
  const GArray *events = kp_profile_get_events (profile);

  g_assert_cmpuint (events->len, ==, 1);
  return kp_profile_find_thread (profile, g_array_index (events, KpEvent, 0).thread_id)->name;
}

static void
test_perf_data_of_forks_that_exit (void)
{
  g_auto (PerfFile) file = make_process_with_pages (7, 9000);
  g_autoptr (KpProfile) profile = NULL;

  perf_file_add_name (&file, 7, "jit");
  for (guint32 pid = 8; pid < 308; pid++) {
    perf_file_add_fork (&file, 7, pid);
    perf_file_add_exit (&file, 7, pid);
  }
  add_user_sample (&file, 307);
  profile = perf_file_read (&file, &(KpSymbolPaths){ NULL });
  g_assert_cmpstr (get_sampled_name (profile), ==, "jit");
}

/* Each fork would copy the name. */
static void
test_perf_data_of_long_name (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  g_autofree char *name = g_strnfill (60000, 'a');
  g_autoptr (KpProfile) profile = NULL;

  perf_file_add_name (&file, 7, name);
  for (guint32 pid = 8; pid < 30000; pid++)
    perf_file_add_fork (&file, 7, pid);
  add_user_sample (&file, 7);
  profile = perf_file_read (&file, &(KpSymbolPaths){ NULL });
  g_assert_cmpstr (get_sampled_name (profile), ==, "TID 7");
}

static void
test_perf_data_of_endless_paths (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  for (guint i = 0; i < 20000; i++) {
    g_autofree char *path = g_strdup_printf ("/%4000u", i);

    perf_file_add_map (&file, PERF_RECORD_MISC_USER, 7, 4096, 4096, 0, path);
  }
  assert_perf_data_is_refused (&file, "the names of its mappings pass*");
}

static void
test_perf_data_of_endless_guests (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  for (guint32 pid = 1; pid < 500000; pid++)
    perf_file_add_map (&file, PERF_RECORD_MISC_GUEST_KERNEL, pid, 4096, 4096, 0, "[blk]");
  assert_perf_data_is_refused (&file, "* guests;*");
}

static void
test_perf_data_of_endless_threads (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  for (guint32 tid = 1; tid < 1100000; tid++)
    perf_file_add_name (&file, tid, "a");
  assert_perf_data_is_refused (&file, "* threads;*");
}

static void
test_perf_data_of_endless_processes (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  for (guint32 pid = 1; pid < 500000; pid++)
    add_user_sample (&file, pid);
  assert_perf_data_is_refused (&file, "* processes at once*");
}

static void
test_symbol_list_that_unpacks_to_gigabytes (void)
{
  g_autoptr (GByteArray) blanks = g_byte_array_new_take (g_malloc0 (MIB), MIB);
  g_autoptr (GByteArray) packed = pack (blanks);
  GByteArray *file = g_byte_array_new ();
  g_autoptr (GBytes) bytes = NULL;
  g_autoptr (GError) error = NULL;

  append_copies (file, packed, N_COPIES);
  bytes = g_byte_array_free_to_bytes (file);
  g_assert_null (kp_kallsyms_parse (bytes, NULL, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (1024, 60);
  g_test_add_func ("/hostile-files/endless-events", test_profile_of_endless_events);
  g_test_add_func ("/hostile-files/endless-padding", test_profile_of_endless_padding);
  g_test_add_func ("/hostile-files/missing-stacks", test_profile_of_missing_stacks);
  g_test_add_func ("/hostile-files/endless-samples", test_perf_data_of_endless_samples);
  g_test_add_func ("/hostile-files/many-mappings", test_perf_data_of_many_mappings);
  g_test_add_data_func ("/hostile-files/forks-that-stay", GUINT_TO_POINTER (10000),
                        test_perf_data_of_endless_forks);
  g_test_add_data_func ("/hostile-files/forks-that-go", GUINT_TO_POINTER (1),
                        test_perf_data_of_endless_forks);
  g_test_add_func ("/hostile-files/forks-that-exit", test_perf_data_of_forks_that_exit);
  g_test_add_func ("/hostile-files/long-name", test_perf_data_of_long_name);
  g_test_add_func ("/hostile-files/endless-paths", test_perf_data_of_endless_paths);
  g_test_add_func ("/hostile-files/endless-guests", test_perf_data_of_endless_guests);
  g_test_add_func ("/hostile-files/endless-threads", test_perf_data_of_endless_threads);
  g_test_add_func ("/hostile-files/endless-processes", test_perf_data_of_endless_processes);
  g_test_add_func ("/hostile-files/huge-symbol-list", test_symbol_list_that_unpacks_to_gigabytes);
  return g_test_run ();
}
