#include <string.h>
#include <unistd.h>

#include "src/analysis/disks.h"
#include "src/analysis/exits.h"
#include "src/base/encode.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"
#include "src/report/report.h"
#include "tests/unit/caps.h"
#include "tests/unit/profile-file.h"

static const KpThread worker = { 1, 100, KP_ROLE_WORKER, "worker" };

static char *
fold (const KpProfile *profile)
{
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  GString *text = g_string_new (NULL);

  kp_report_folded (all, KP_EVENT_CPU, text);
  return g_string_free (text, FALSE);
}

/* One tick a second, all on one stack. @ends gets the file's size after each second. */
static GByteArray *
record_seconds (guint n_seconds, gsize *ends)
{
  g_auto (ProfileFile) file = profile_file_new ();

  kp_writer_set_fact (file.writer, "target.name", "vm1");
  for (guint i = 0; i < n_seconds; i++) {
    const guint64 end_ns = (i + 1) * KP_NS_PER_S;

    profile_file_add_ticks (&file, &worker, end_ns - 1, "clone3;pwrite", 1);
    g_assert_true (
        (i + 1 < n_seconds ? kp_writer_flush : kp_writer_finish) (file.writer, end_ns, NULL));
    ends[i] = file.bytes->len;
  }
  return g_bytes_unref_to_array (profile_file_get_bytes (&file));
}

static KpProfile *
read_prefix (const GByteArray *file, gsize size, GError **error)
{
  g_autoptr (GBytes) bytes = g_bytes_new (file->data, size);

  return kp_profile_load (bytes, error);
}

static void
test_keeps_every_field (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  const KpFrame frame = { KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL,
                          "f",           .mapping = { "mod", "ab12", ".text", .boot = 2 },
                          G_MAXUINT64,   16 };
  const KpEvent late = {
    900, 50, 30, 3, kp_writer_add_stack (file.writer, &frame, 1), 0, 7, KP_EVENT_WAIT, KP_EVENT_IDLE
  };
  KpHistogram latency = { 0 };
  g_autoptr (KpProfile) profile = NULL;
  const KpEvent *events;
  const KpTally *tally;
  const KpFrame *kept;

  kp_histogram_add (&latency, 5);
  kp_histogram_add (&latency, 7);
  kp_writer_add_event (file.writer, &worker, &late);
  profile_file_add_ticks (&file, &worker, 100, "main", 1);
  kp_writer_add_tally (file.writer, &worker,
                       &(KpTallyKey){ "exit", "MSR", 0x7c, .stack = late.stack }, &latency);
  kp_writer_set_thread (file.writer, &(KpThread){ 1, 100, KP_ROLE_IOTHREAD, "renamed" });
  profile = profile_file_finish (&file, 1000);

  events = (const KpEvent *) kp_profile_get_events (profile)->data;
  g_assert_cmpmem (&events[0], sizeof late,
                   (&(KpEvent){ 900, 50, 30, 3, 1, 1, 7, KP_EVENT_WAIT, KP_EVENT_IDLE }),
                   sizeof late);
  g_assert_cmpuint (events[1].time_ns, ==, 100);

  kept = kp_stack_table_get_frame (kp_profile_get_stacks (profile), 0);
  g_assert_cmpstr (kept->mapping.path, ==, "mod");
  g_assert_cmpstr (kept->mapping.build_id, ==, "ab12");
  g_assert_cmpstr (kept->mapping.section, ==, ".text");
  g_assert_cmpuint (kept->mapping.boot, ==, 2);
  g_assert_cmphex (kept->offset, ==, G_MAXUINT64);
  g_assert_cmphex (kept->function_offset, ==, 16);

  tally = (const KpTally *) kp_profile_get_tallies (profile)->data;
  g_assert_cmpuint (tally->sum, ==, 12);
  g_assert_cmpuint (tally->first_bucket, ==, 5);
  g_assert_cmpmem (tally->buckets, tally->n_buckets * sizeof (guint64), ((guint64[]){ 1, 0, 1 }),
                   3 * sizeof (guint64));

  g_assert_cmpstr (kp_profile_find_thread (profile, 1)->name, ==, "renamed");
  g_assert_cmpuint (kp_profile_get_duration_ns (profile), ==, 1000);
  g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, 0);
}

static void
test_cut_at_any_byte (void)
{
  gsize ends[3];
  g_autoptr (GByteArray) file = record_seconds (3, ends);

  for (gsize size = 0; size <= file->len; size++) {
    g_autoptr (GError) error = NULL;
    g_autoptr (KpProfile) profile = read_prefix (file, size, &error);
    const guint n_whole = (size >= ends[0]) + (size >= ends[1]) + (size >= ends[2]);

    if (n_whole == 0) {
      g_assert_error (error, KP_ERROR, KP_ERROR_MALFORMED);
      continue;
    }
    g_assert_cmpuint (kp_profile_get_events (profile)->len, ==, n_whole);
    g_assert_cmpint (kp_profile_has_gap (profile, "file-unfinished"), ==, n_whole < 3);
  }
}

static void
test_damage_costs_one_chunk (void)
{
  gsize ends[3];
  g_autoptr (GByteArray) file = record_seconds (3, ends);

  for (gsize i = ends[0]; i < ends[1]; i++) {
    g_autoptr (KpProfile) profile = NULL;
    g_autofree char *folded = NULL;

    file->data[i] ^= 0x40;
    profile = read_prefix (file, file->len, NULL);
    file->data[i] ^= 0x40;
    folded = fold (profile);
    g_assert_cmpstr (folded, ==, "worker;clone3;pwrite 2\n");
    g_assert_true (kp_profile_has_gap (profile, "file-damaged"));
  }
}

static void
test_lost_stacks_return_with_the_next_run (void)
{
  gsize ends[100];
  g_autoptr (GByteArray) file = record_seconds (100, ends);
  g_autoptr (KpProfile) profile = NULL;
  g_autofree char *folded = NULL;

  file->data[ends[0] - 1] ^= 1;
  profile = read_prefix (file, file->len, NULL);
  folded = fold (profile);
  g_assert_cmpstr (folded, ==, "worker;[stack cut: damaged] 58\nworker;clone3;pwrite 41\n");
  g_assert_cmpstr (kp_profile_get_fact (profile, "target.name"), ==, "vm1");
}

static void
test_long_names_lose_nothing (void)
{
  const guint n_frames = 12000;
  g_auto (ProfileFile) file = profile_file_new ();
  g_autofree char *text = g_strnfill (4096, 'a');
  g_autoptr (KpProfile) profile = NULL;

  for (guint i = 0; i < n_frames; i++) {
    const KpFrame frame = { .name = text, .mapping.path = text, .offset = i };

    kp_writer_add_event (file.writer, &worker,
                         &(KpEvent){ .stack = kp_writer_add_stack (file.writer, &frame, 1) });
    g_assert_true (!kp_writer_is_full (file.writer) || kp_writer_flush (file.writer, i, NULL));
  }
  profile = profile_file_finish (&file, n_frames);
  g_assert_cmpuint (kp_profile_get_events (profile)->len, ==, n_frames);
  g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, 0);
}

static void
test_later_formats (void)
{
  gsize ends[1];
  g_autoptr (GByteArray) file = record_seconds (1, ends);
  g_autoptr (GByteArray) payload = g_byte_array_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (GError) error = NULL;

  kp_encode_varint (payload, 1000);
  kp_encode_varint (payload, 4);
  kp_encode_u32 (payload, 0);
  kp_chunk_append (file, KP_CHUNK_RECORDS, KP_CHUNK_REQUIRED, payload);
  kp_chunk_append (file, 77, 0, payload);
  profile = read_prefix (file, file->len, NULL);
  g_assert_cmpuint (kp_profile_get_events (profile)->len, ==, 1);
  g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, 0);

  kp_chunk_append (file, 77, KP_CHUNK_REQUIRED, payload);
  g_assert_null (read_prefix (file, file->len, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_UNSUPPORTED);
  g_clear_error (&error);

  file->data[strlen (KP_FORMAT_MAGIC)] = KP_FORMAT_VERSION + 1;
  g_assert_null (read_prefix (file, ends[0], &error));
  g_assert_nonnull (strstr (error->message, "upgrade kvmprof"));
}

static void
test_buckets_tile_the_numbers (void)
{
  for (guint bucket = 1; bucket < KP_HISTOGRAM_BUCKETS; bucket++) {
    g_assert_cmpuint (kp_histogram_bucket (kp_histogram_bucket_floor (bucket)), ==, bucket);
    g_assert_cmpuint (kp_histogram_bucket (kp_histogram_bucket_floor (bucket) - 1), ==, bucket - 1);
  }
  g_assert_cmpuint (kp_histogram_bucket (G_MAXUINT64), ==, KP_HISTOGRAM_BUCKETS - 1);
}

static void
test_quantiles (void)
{
  KpHistogram histogram = { 0 };
  guint64 value;

  g_assert_false (kp_histogram_quantile (&histogram, 0.5, &value));
  for (guint64 i = 1; i <= 10000; i++)
    kp_histogram_add (&histogram, i);
  for (guint percent = 1; percent < 100; percent++) {
    g_assert_true (kp_histogram_quantile (&histogram, percent / 100.0, &value));
    g_assert_cmpfloat_with_epsilon ((double) value / (percent * 100.0), 1, 0.13);
  }
}

/* Recorded in the lab, of a guest that runs dd. */
static void
test_opens_format_1 (void)
{
  g_autofree char *path = g_test_build_filename (G_TEST_DIST, "data", "format-1.kvmprof", NULL);
  g_autoptr (GMappedFile) file = g_mapped_file_new (path, FALSE, NULL);
  g_autoptr (GBytes) bytes = g_mapped_file_get_bytes (file);
  g_autoptr (KpProfile) profile = kp_profile_load (bytes, NULL);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (GArray) disks = kp_disks_measure (all);
  g_autoptr (GArray) submitters = kp_submitters_measure (all);
  g_autoptr (GPtrArray) exits = kp_exits_measure (all);
  g_autofree char *folded = fold (profile);

  g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, 0);
  g_assert_cmpuint (kp_profile_get_duration_ns (profile), ==, 513247944);
  g_assert_cmpuint (kp_selection_count_events (all, KP_EVENT_CPU), ==, 44);
  g_assert_cmpuint (kp_selection_count_events (all, KP_EVENT_WAIT), >, 0);
  g_assert_nonnull (strstr (folded, "CPU 0/KVM;[guest];[process: "));
  g_assert_cmpuint (((const KpExitReason *) g_ptr_array_index (exits, 0))->latency.count, ==, 42);
  g_assert_cmpuint (g_array_index (disks, KpDiskUse, 0).ops[KP_DISK_WRITE].size.sum, ==, 2359296);
  g_assert_cmpstr (g_array_index (submitters, KpSubmitter, 0).process, ==, "dd");
  g_assert_cmpuint (g_array_index (submitters, KpSubmitter, 0).time_ns, ==, 62395068);
}

/* If these all hash alike, the test runs out of its CPU time. */
static void
test_many_frames_at_one_offset (void)
{
  const guint n_frames = 200000;
  g_autoptr (KpStackTable) stacks = kp_stack_table_new ();

  for (guint i = 0; i < n_frames; i++) {
    g_autofree char *path = g_strdup_printf ("/bin/%u", i);

    kp_stack_table_add_frame (stacks, &(KpFrame){ .mapping.path = path, .offset = 0x1000 });
  }
  g_assert_cmpuint (kp_stack_table_count_frames (stacks), ==, n_frames);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (1024, 60);
  g_test_add_func ("/profile/keeps-every-field", test_keeps_every_field);
  g_test_add_func ("/profile/cut-at-any-byte", test_cut_at_any_byte);
  g_test_add_func ("/profile/damage-costs-one-chunk", test_damage_costs_one_chunk);
  g_test_add_func ("/profile/lost-stacks-return-with-the-next-run",
                   test_lost_stacks_return_with_the_next_run);
  g_test_add_func ("/profile/opens-format-1", test_opens_format_1);
  g_test_add_func ("/profile/long-names-lose-nothing", test_long_names_lose_nothing);
  g_test_add_func ("/profile/later-formats", test_later_formats);
  g_test_add_func ("/histogram/buckets-tile-the-numbers", test_buckets_tile_the_numbers);
  g_test_add_func ("/histogram/quantiles", test_quantiles);
  g_test_add_func ("/profile/many-frames-at-one-offset", test_many_frames_at_one_offset);
  return g_test_run ();
}
