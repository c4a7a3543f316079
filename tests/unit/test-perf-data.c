/* The cases that perf's users complain of, and that no machine at hand records by itself. */
#include <glib/gstdio.h>
#include <zstd.h>

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/perfdata/import.h"
#include "src/report/report.h"
#include "tests/unit/perf-file.h"

#define KERNEL PERF_RECORD_MISC_KERNEL
#define GUEST PERF_RECORD_MISC_GUEST_KERNEL
#define USER PERF_RECORD_MISC_USER
#define TEXT G_GUINT64_CONSTANT (0xffffffff81000000)
#define SLIDE 0x2a00000
#define PID 7
#define RECORD_FINISHED_ROUND 68
#define RECORD_COMPRESSED 81

#define ADD_SAMPLE(file, mode, ...)                                                                \
  perf_file_add_sample (file, mode, PID, (const guint64[]){ __VA_ARGS__ },                         \
                        sizeof ((const guint64[]){ __VA_ARGS__ }) / sizeof (guint64))

static const char system_map[] = "ffffffff81000000 T _text\n"
                                 "ffffffff81000100 T entry_SYSCALL_64\n"
                                 "ffffffff81000200 T vfs_read\n"
                                 "ffffffff81000300 T read_zero\n"
                                 "ffffffff81000400 T _etext\n";

static void
add_kernel (PerfFile *file, guint64 start, guint64 size)
{
  perf_file_add_map (file, KERNEL, PERF_FILE_KERNEL_PID, start, size, start,
                     "[kernel.kallsyms]_text");
}

/* @list: (nullable): given as --kallsyms and --guestkallsyms. @gaps: the ids, each with a space. */
static void
assert_report (const PerfFile *file, const char *list, const char *folded, const char *gaps)
{
  g_autofree char *path = NULL;
  kp_autofd int fd = list != NULL ? g_file_open_tmp (NULL, &path, NULL) : -1;
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;

  g_assert_true (list == NULL || kp_file_write (fd, list, strlen (list)));
  profile =
      perf_file_read (file, &(KpSymbolPaths){ .host.kallsyms = path, .guest.kallsyms = path });
  g_assert_true (list == NULL || g_unlink (path) == 0);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  kp_report_folded (all, KP_EVENT_CPU, text);
  g_assert_cmpstr (text->str, ==, folded);

  g_string_truncate (text, 0);
  for (guint i = 0; i < kp_profile_get_gaps (profile)->len; i++)
    g_string_append_printf (text, "%s ",
                            g_array_index (kp_profile_get_gaps (profile), KpGap, i).id);
  g_assert_cmpstr (text->str, ==, gaps);
}

static void
test_system_map_follows_kaslr (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  add_kernel (&file, TEXT + SLIDE, 0x400);
  ADD_SAMPLE (&file, KERNEL, PERF_CONTEXT_KERNEL, TEXT + SLIDE + 0x317, TEXT + SLIDE + 0x300,
              TEXT + SLIDE + 0x120);
  assert_report (&file, system_map, "TID 7;entry_SYSCALL_64_[k];vfs_read_[k];read_zero_[k] 1\n",
                 "kernel-unchecked ");
}

static void
test_another_kernels_symbols_are_refused (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  add_kernel (&file, TEXT + SLIDE, 0x480);
  ADD_SAMPLE (&file, KERNEL, TEXT + SLIDE + 0x317);
  assert_report (&file, system_map, "TID 7;[stack cut: not-unwound];vmlinux+0x317_[k] 1\n",
                 "kernel-mismatch ");
}

static void
test_hidden_addresses_need_that_boots_list (void)
{
  g_auto (PerfFile) same = perf_file_new ("x86_64");
  g_auto (PerfFile) moved = perf_file_new ("x86_64");

  add_kernel (&same, 0, 0);
  ADD_SAMPLE (&same, KERNEL, TEXT + 0x317);
  assert_report (&same, NULL, "TID 7;[stack cut: not-unwound];kernel+0xffffffff81000317_[k] 1\n",
                 "kernel-addresses ");
  assert_report (&same, system_map, "TID 7;[stack cut: not-unwound];read_zero_[k] 1\n", "");

  add_kernel (&moved, 0, 0);
  ADD_SAMPLE (&moved, KERNEL, TEXT + SLIDE + 0x317);
  assert_report (&moved, system_map,
                 "TID 7;[stack cut: not-unwound];kernel+0xffffffff83a00317_[k] 1\n",
                 "kernel-mismatch ");
}

static void
test_modules_may_lie_below_the_kernel (void)
{
  static const char kallsyms[] = "c0008000 T _text\nc0008100 T vfs_read\nc0008200 T _etext\n"
                                 "bf000000 t fat_read\t[fat]\nbf000080 t fat_write\t[fat]\n";
  g_auto (PerfFile) file = perf_file_new ("armv7l");
  g_auto (PerfFile) rebooted = perf_file_new ("armv7l");

  /* Old versions of perf let the last module reach over the kernel. */
  add_kernel (&file, 0xc0008000, 0x200);
  perf_file_add_map (&file, KERNEL, PERF_FILE_KERNEL_PID, 0xbf000000, 0x41000000, 0, "/lib/fat.ko");
  ADD_SAMPLE (&file, KERNEL, PERF_CONTEXT_KERNEL, 0xbf000010, 0xc0008110);
  assert_report (&file, kallsyms, "TID 7;vfs_read_[k];fat_read_[k] 1\n", "");

  add_kernel (&rebooted, 0xc0008000, 0x200);
  perf_file_add_map (&rebooted, KERNEL, PERF_FILE_KERNEL_PID, 0xbf000000, 0x1000, 0, "[loop]");
  ADD_SAMPLE (&rebooted, KERNEL, PERF_CONTEXT_KERNEL, 0xbf000010, 0xc0008110);
  assert_report (&rebooted, kallsyms, "TID 7;vfs_read_[k];loop+0x10_[k] 1\n", "");
}

static void
test_chains_end_at_a_bad_address (void)
{
  static const guint64 bad[] = { 0, 0x7fff12345678 };

  for (gsize i = 0; i < G_N_ELEMENTS (bad); i++) {
    g_auto (PerfFile) file = perf_file_new ("x86_64");

    perf_file_add_map (&file, USER, PID, 0x400000, 0x1000, 0, "/no/such/program");
    ADD_SAMPLE (&file, USER, PERF_CONTEXT_USER, 0x400100, 0x400201, bad[i], 0x400301);
    assert_report (&file, NULL, "TID 7;[stack cut: bad-address];program+0x200;program+0x100 1\n",
                   "");
  }
}

/* The linker defines this as the start of our own file, as it is mapped. */
extern const char __ehdr_start[];

/* Samples this very function, in a recording that lists this program with @build_id, if any, and
 * maps it with @path_suffix. @leaf: (nullable): the frame's name, if not that of nameless code. */
static void
assert_own_code_is (const char *build_id, const char *path_suffix, const char *leaf)
{
  const gsize offset = GPOINTER_TO_SIZE (assert_own_code_is) - GPOINTER_TO_SIZE (__ehdr_start);
  g_autofree char *own = g_file_read_link ("/proc/self/exe", NULL);
  g_autofree char *mapped = g_strconcat (own, path_suffix, NULL);
  g_autofree char *nameless = g_strdup_printf ("test-perf-data%s+0x%zx", path_suffix, offset);
  g_autofree char *folded =
      g_strdup_printf ("TID 7;[stack cut: not-unwound];%s 1\n", leaf != NULL ? leaf : nameless);
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  if (build_id != NULL)
    perf_file_add_build_id (&file, USER, own, build_id);
  perf_file_add_map (&file, USER, PID, 0x400000, 0x10000000, 0, mapped);
  ADD_SAMPLE (&file, USER, 0x400000 + offset);
  assert_report (&file, NULL, folded, "");
}

static void
test_a_file_without_proof_is_not_read (void)
{
  g_autoptr (KpElfFile) own = kp_elf_file_new_for_path ("/proc/self/exe");

  assert_own_code_is (kp_elf_file_get_build_id (own), "", "assert_own_code_is");
  assert_own_code_is (NULL, "", NULL);
  assert_own_code_is ("0123456789abcdef", "", NULL);
}

static void
test_records_are_taken_in_time_order (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  g_autoptr (GByteArray) nothing = g_byte_array_new ();

  file.time_ns = 2000;
  ADD_SAMPLE (&file, USER, 0x400100);
  perf_file_add_record (&file, 68, 0, nothing); /* The end of a round. */
  perf_file_add_record (&file, 999, 0, nothing);
  file.time_ns = 1000;
  perf_file_add_map (&file, USER, PID, 0x400000, 0x1000, 0, "/earlier");
  file.time_ns = 3000;
  perf_file_add_map (&file, USER, PID, 0x400000, 0x1000, 0, "/later");
  assert_report (&file, NULL, "TID 7;[stack cut: not-unwound];earlier+0x100 1\n",
                 "file-unknown-records ");
}

static void
test_guest_samples (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  ADD_SAMPLE (&file, GUEST, TEXT + 0x217);
  ADD_SAMPLE (&file, GUEST, TEXT + 0x217);
  ADD_SAMPLE (&file, GUEST, 0x400100);
  assert_report (&file, system_map,
                 "TID 7;[guest];[stack cut: not-unwound];vfs_read_[g] 2\n"
                 "TID 7;[guest];(user code)_[u] 1\n",
                 "");
}

static void
test_kernel_chains_end_at_a_user_address (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  add_kernel (&file, TEXT, 0x400);
  ADD_SAMPLE (&file, KERNEL, PERF_CONTEXT_KERNEL, TEXT + 0x317, 0x7ffd1234, TEXT + 0x120);
  assert_report (&file, system_map, "TID 7;[stack cut: bad-address];read_zero_[k] 1\n", "");
}

static void
test_each_guest_has_its_own_slide (void)
{
  static const char name[] = "[guest.kernel.kallsyms]_text";
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  perf_file_add_map (&file, GUEST, PID, TEXT, 0x400, TEXT, name);
  perf_file_add_map (&file, GUEST, PID + 1, TEXT + SLIDE, 0x400, TEXT + SLIDE, name);
  ADD_SAMPLE (&file, GUEST, TEXT + 0x217);
  perf_file_add_sample (&file, GUEST, PID + 1, (const guint64[]){ TEXT + SLIDE + 0x317 }, 1);
  assert_report (&file, system_map,
                 "TID 7;[guest];[stack cut: not-unwound];vfs_read_[g] 1\n"
                 "TID 8;[guest];[stack cut: not-unwound];read_zero_[g] 1\n",
                 "guest-kernel-unchecked ");
}

static void
test_one_guests_symbols_name_no_other (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  ADD_SAMPLE (&file, GUEST, TEXT + 0x217);
  perf_file_add_sample (&file, GUEST, PID + 1, (const guint64[]){ TEXT + 0x317 }, 1);
  perf_file_add_sample (&file, GUEST, PID + 1, (const guint64[]){ TEXT + SLIDE + 0x317 }, 1);
  assert_report (&file, system_map,
                 "TID 8;[guest];[stack cut: not-unwound];kernel+0xffffffff81000317_[g] 1\n"
                 "TID 8;[guest];[stack cut: not-unwound];kernel+0xffffffff83a00317_[g] 1\n"
                 "TID 7;[guest];[stack cut: not-unwound];vfs_read_[g] 1\n",
                 "guest-boot-mismatch ");
}

static void
test_32_bit_guest (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");

  perf_file_add_map (&file, GUEST, 0, 0xc1000000, 0x200, 0xc1000000,
                     "[guest.kernel.kallsyms]_text");
  ADD_SAMPLE (&file, GUEST, 0xc1000110);
  assert_report (&file, "c1000000 T _text\nc1000100 T vfs_read\nc1000200 T _etext\n",
                 "TID 7;[guest];[stack cut: not-unwound];vfs_read_[g] 1\n", "");
}

/* Returns: (transfer full) (nullable): the build ID of the code that @file has at 0x400100. */
static char *
sample_build_id (PerfFile *file, const char *path)
{
  g_autoptr (KpProfile) profile = NULL;
  KpFrameId frames[KP_STACK_MAX_DEPTH];
  const KpStackTable *stacks;
  guint depth;

  perf_file_add_map (file, USER, PID, 0x400000, 0x1000, 0, path);
  ADD_SAMPLE (file, USER, 0x400100);
  profile = perf_file_read (file, &(KpSymbolPaths){ NULL });
  stacks = kp_profile_get_stacks (profile);
  depth = kp_stack_table_unfold (
      stacks, g_array_index (kp_profile_get_events (profile), KpEvent, 0).stack, frames);
  return g_strdup (kp_stack_table_get_frame (stacks, frames[depth - 1])->mapping.build_id);
}

static void
test_build_ids_are_not_borrowed (void)
{
  static const char id[] = "0123456789abcdef0123456789abcdef01234567";
  static const struct {
    const char *listed, *mapped, *second_id, *expected;
  } cases[] = {
    { "/no/libc.so", "/no/libc.so", id, id },
    { "/no/libc.so", "/no/libc.so", "fedcba98", NULL },
    { "[vdso]", "[vdso]", id, NULL },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_auto (PerfFile) file = perf_file_new ("x86_64");
    g_autofree char *found = NULL;

    perf_file_add_build_id (&file, USER, cases[i].listed, id);
    perf_file_add_build_id (&file, USER, cases[i].listed, cases[i].second_id);
    found = sample_build_id (&file, cases[i].mapped);
    g_assert_cmpstr (found, ==, cases[i].expected);
  }
}

static void
test_a_deleted_file_is_not_its_successor (void)
{
  g_autoptr (KpElfFile) own = kp_elf_file_new_for_path ("/proc/self/exe");

  assert_own_code_is (kp_elf_file_get_build_id (own), " (deleted)", NULL);
}

static void
test_every_cut_keeps_the_whole_samples (void)
{
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ NULL }, NULL, NULL);
  const guint start = file.bytes->len;
  guint sample_size;

  for (int i = 0; i < 4; i++)
    ADD_SAMPLE (&file, USER, PERF_CONTEXT_USER, 0x400100, 0x400200);
  sample_size = (file.bytes->len - start) / 4;
  for (guint size = 8; size <= file.bytes->len; size++) {
    g_autoptr (GBytes) part = g_bytes_new (file.bytes->data, size);
    g_autoptr (GError) error = NULL;
    g_autoptr (KpProfile) profile =
        kp_perf_data_import ((KpPerfData){ part }, NULL, origins, &error);

    g_assert_true ((profile == NULL) == (error != NULL));
    if (size < start)
      continue;
    g_assert_cmpuint (kp_profile_get_events (profile)->len, ==, (size - start) / sample_size);
    g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, (size - start) % sample_size != 0);
  }
}

static void
count_record (gpointer n_records, const KpPerfEvent *event, const KpPerfRecord *record)
{
  ++*(guint *) n_records;
}

/* Packs half a million empty records of @type into one. Returns: how many were handed over. */
static guint
read_packed_flood (guint32 type)
{
  const guint n_packed = 1 << 19;
  g_autofree struct perf_event_header *records = g_new (struct perf_event_header, n_packed);
  g_autoptr (GByteArray) packed = g_byte_array_set_size (g_byte_array_new (), G_MAXINT16);
  g_auto (PerfFile) file = perf_file_new ("x86_64");
  KpPerfHeader *header = kp_perf_header_new ();
  g_autoptr (GBytes) bytes = NULL;
  g_autoptr (GError) error = NULL;
  KpPerfDamage damage;
  guint n_taken = 0;

  for (guint i = 0; i < n_packed; i++)
    records[i] = (struct perf_event_header){ type, 0, sizeof *records };
  g_byte_array_set_size (
      packed, ZSTD_compress (packed->data, packed->len, records, n_packed * sizeof *records, 1));
  perf_file_add_record (&file, RECORD_COMPRESSED, 0, packed);
  bytes = g_bytes_new (file.bytes->data, file.bytes->len);
  kp_perf_data_read ((KpPerfData){ bytes }, header, count_record, &n_taken, &damage, &error);
  kp_perf_header_free (header);
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
  return n_taken;
}

static void
test_packed_records_are_limited (void)
{
  g_assert_cmpuint (read_packed_flood (PERF_RECORD_THROTTLE), <, 1 << 17);
  g_assert_cmpuint (read_packed_flood (RECORD_FINISHED_ROUND), ==, 0);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/perf-data/kaslr", test_system_map_follows_kaslr);
  g_test_add_func ("/perf-data/another-kernel", test_another_kernels_symbols_are_refused);
  g_test_add_func ("/perf-data/hidden-addresses", test_hidden_addresses_need_that_boots_list);
  g_test_add_func ("/perf-data/modules-below", test_modules_may_lie_below_the_kernel);
  g_test_add_func ("/perf-data/bad-address", test_chains_end_at_a_bad_address);
  g_test_add_func ("/perf-data/unproven-file", test_a_file_without_proof_is_not_read);
  g_test_add_func ("/perf-data/order", test_records_are_taken_in_time_order);
  g_test_add_func ("/perf-data/guest", test_guest_samples);
  g_test_add_func ("/perf-data/bad-kernel-address", test_kernel_chains_end_at_a_user_address);
  g_test_add_func ("/perf-data/several-guests", test_each_guest_has_its_own_slide);
  g_test_add_func ("/perf-data/another-guest", test_one_guests_symbols_name_no_other);
  g_test_add_func ("/perf-data/32-bit-guest", test_32_bit_guest);
  g_test_add_func ("/perf-data/borrowed-build-id", test_build_ids_are_not_borrowed);
  g_test_add_func ("/perf-data/deleted-file", test_a_deleted_file_is_not_its_successor);
  g_test_add_func ("/perf-data/cut", test_every_cut_keeps_the_whole_samples);
  g_test_add_func ("/perf-data/packed-flood", test_packed_records_are_limited);
  return g_test_run ();
}
