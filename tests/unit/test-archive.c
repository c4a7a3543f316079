/* Archives: that those of format 1 stay readable, that they change no report, and that no damaged
 * or hostile one does harm. */
#include "src/base/file.h"
#include "src/report/report.h"
#include "tests/unit/archive-file.h"

#define N_MUTATIONS 300

static GBytes *
load_sample (const char *name)
{
  g_autoptr (GError) error = NULL;
  GBytes *file = kp_file_load (g_test_get_filename (G_TEST_DIST, "data", name, NULL), &error);

  g_assert_no_error (error);
  return file;
}

static char *
render (const KpProfile *profile, const char *format, KpEventKind view)
{
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  GString *text = g_string_new (NULL);

  if (all != NULL)
    kp_report_find_format (format, NULL)->write (all, view, text);
  return g_string_free (text, FALSE);
}

static void
assert_has (const char *text, const char *part)
{
  if (text == NULL || strstr (text, part) == NULL)
    g_error ("'%s' is not in: %s", part, text);
}

static void
assert_refused (GBytes *file, KpErrorCode code)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (archive_file_read (file, &error));
  g_assert_error (error, KP_ERROR, (int) code);
}

static void
test_format_1_of_a_perf_data (void)
{
  g_autoptr (GBytes) file = load_sample ("archive-1-perf.kvmarc");
  g_autoptr (KpProfile) profile = archive_file_read (file, NULL);
  g_autofree char *folded = render (profile, "folded", KP_EVENT_CPU);
  g_autofree char *listing = archive_file_annotate (file, "outer");

  assert_has (folded, ";main;outer;inner;three_parts;spin 26\n");
  assert_has (folded, ";main;outer;inner;one_part;spin 7\n");
  assert_has (listing, "100%     51      inner ();\n");
  assert_has (listing, "60.6%      12b7  addq    %rax, %rdx\n");
}

static void
test_format_1_of_a_profile (void)
{
  g_autoptr (GBytes) file = load_sample ("archive-1.kvmarc");
  g_autoptr (KpProfile) profile = archive_file_read (file, NULL);
  g_autofree char *folded = render (profile, "folded", KP_EVENT_CPU);
  g_autofree char *listing = archive_file_annotate (file, "outer");

  assert_has (folded, ";__libc_start_call_main;main;outer;inner;three_parts;spin 6\n");
  assert_has (listing, "# line 51, in spin\n");
  assert_has (listing, "--source");
}

/* Gives each frame of code a made-up name where it has none, and up to three inlined calls. */
static KpNames *
invent_names (const KpProfile *profile)
{
  static const KpSourceLevel levels[] = { { NULL, "a.c", 1 },
                                          { "first", "b.h", 2 },
                                          { "second", NULL, 0 },
                                          { "third", "a.c", G_MAXUINT32 } };
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  KpNames *names = kp_names_new ();

  names->system.packages = kp_packages_new_for_family ("debian", FALSE);
  kp_names_add_gap (names, &(KpGap){ "debuginfod", "It was silent", "Try again" });
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *recorded = kp_stack_table_get_frame (stacks, id);
    KpNamedFrame frame = { *recorded, *recorded, id % 5, levels };

    frame.named.name = recorded->name != NULL ? recorded->name : "found";
    if (recorded->kind == KP_FRAME_CODE && id % 7 != 0)
      kp_names_add (names, &frame);
  }
  return names;
}

/* Returns: (transfer full): @file with other names. */
static GBytes *
replace_names (GBytes *file, const KpNames *names)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();

  kp_archive_write_names (bytes, names);
  return archive_file_replace (file, KP_ARCHIVE_NAMES, kp_cursor (bytes->data, bytes->len));
}

static GBytes *
pack (GBytes *file, const KpNames *names)
{
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ .is_offline = TRUE }, NULL, NULL);
  g_autoptr (KpProfile) profile = kp_profile_load (file, NULL);
  g_auto (KpContainerWriter) writer = { NULL };

  g_assert_true (kp_container_begin (&writer, file, NULL));
  g_assert_true (kp_archive_write_part (&writer, &(KpArchivePart){ NULL, profile, names, origins },
                                        (KpArchiveExtras){ FALSE }, NULL));
  return kp_container_finish (&writer);
}

#define FORMAT_WRITER(name, write, kind, is_readable, detail) write,

static void
test_every_format_and_view_is_the_same (void)
{
  static const KpReportFunc writers[] = { KP_REPORT_FORMATS (FORMAT_WRITER) };
  g_autoptr (GBytes) file = load_sample ("format-1.kvmprof");
  g_autoptr (KpProfile) original = kp_profile_load (file, NULL);
  g_autoptr (KpNames) names = invent_names (original);
  g_autoptr (GBytes) archive = pack (file, names);
  g_autoptr (KpProfile) copy = archive_file_read (archive, NULL);
  g_autoptr (KpSelection) here = NULL;
  g_autoptr (KpSelection) there = kp_selection_new (copy, &(KpFilter){ 0 }, NULL);
  g_autofree char *folded = render (copy, "folded", KP_EVENT_CPU);

  assert_has (folded, "first");
  kp_names_apply (names, original, KP_RESOLVE_INLINES);
  here = kp_selection_new (original, &(KpFilter){ 0 }, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (writers) * KP_N_EVENT_KINDS; i++) {
    g_autoptr (GString) expected = g_string_new (NULL);
    g_autoptr (GString) actual = g_string_new (NULL);

    writers[i / KP_N_EVENT_KINDS](here, i % KP_N_EVENT_KINDS, expected);
    writers[i / KP_N_EVENT_KINDS](there, i % KP_N_EVENT_KINDS, actual);
    g_assert_cmpmem (actual->str, actual->len, expected->str, expected->len);
  }
}

static void
test_any_cut_or_flipped_byte_is_refused (void)
{
  g_autoptr (GBytes) file = load_sample ("archive-1-perf.kvmarc");

  for (gsize i = 0; i < g_bytes_get_size (file); i++) {
    g_autoptr (GBytes) cut = g_bytes_new_from_bytes (file, 0, i);
    guint8 *bytes = g_memdup2 (g_bytes_get_data (file, NULL), g_bytes_get_size (file));
    g_autoptr (GBytes) flipped = NULL;

    bytes[i] ^= 1 << i % 8;
    flipped = g_bytes_new_take (bytes, g_bytes_get_size (file));
    assert_refused (cut, KP_ERROR_MALFORMED);
    g_assert_null (archive_file_read (flipped, NULL));
  }
}

static void
test_mutated_sections_do_no_harm (void)
{
  g_autoptr (GBytes) file = load_sample ("archive-1-perf.kvmarc");
  g_autoptr (GRand) source = g_rand_new_with_seed (1);
  guint n_read = 0;

  for (guint i = 0; i < N_MUTATIONS; i++) {
    const KpArchiveSection section = KP_ARCHIVE_SAMPLES + i % 3;
    g_autoptr (GByteArray) bytes = archive_file_unpack (file, section);
    g_autoptr (GBytes) mutant = NULL;
    g_autoptr (KpProfile) profile = NULL;

    bytes->data[g_rand_int (source) % bytes->len] = g_rand_int (source);
    mutant = archive_file_replace (file, section, kp_cursor (bytes->data, bytes->len));
    profile = archive_file_read (mutant, NULL);
    if (profile == NULL)
      continue;
    n_read++;
    g_free (render (profile, "text", KP_EVENT_CPU));
    g_free (archive_file_annotate (mutant, "outer"));
  }
  g_assert_cmpuint (n_read, >, 0);
  g_assert_cmpuint (n_read, <, N_MUTATIONS);
}

/* The writer adds noise to what packs that well. Without it, the same sections are a bomb. */
static void
test_packing_is_limited (void)
{
  g_autoptr (GBytes) file = load_sample ("archive-1-perf.kvmarc");
  g_autoptr (GBytes) zeros = g_bytes_new_take (g_malloc0 (8 << 20), 8 << 20);
  g_autoptr (GBytes) padded =
      archive_file_replace (file, KP_ARCHIVE_LISTINGS, kp_cursor_for_bytes (zeros));
  g_autoptr (KpProfile) profile = archive_file_read (padded, NULL);
  g_autoptr (GBytes) bomb = g_bytes_new_from_bytes (padded, 0, 16 << 10);

  g_assert_nonnull (profile);
  assert_refused (bomb, KP_ERROR_LIMIT);
}

static KpProfile *
load_unnamed (GBytes *file)
{
  g_autoptr (KpArchive) archive = kp_archive_open (file, NULL, NULL);

  return kp_archive_load_profile (archive, &(KpLoadOptions){ KP_DETAIL_ALL }, NULL);
}

static char *
advise_with_owner (const char *owner)
{
  g_autoptr (GBytes) sample = load_sample ("archive-1-perf.kvmarc");
  g_autoptr (KpNames) names = kp_names_new ();
  g_autoptr (GBytes) file = NULL;
  g_autoptr (KpProfile) profile = NULL;

  names->system.packages = kp_packages_new_for_family ("debian", FALSE);
  g_tree_insert (names->system.owners, g_strdup ("98450c511fb76cfedbbc6c4bc9d79900d97fcbe8"),
                 g_strdup (owner));
  file = replace_names (sample, names);
  profile = archive_file_read (file, NULL);
  return render (profile, "text", KP_EVENT_CPU);
}

static void
test_archive_offers_no_command_of_its_own (void)
{
  g_autofree char *honest = advise_with_owner ("chain");
  g_autofree char *hostile = advise_with_owner ("chain; reboot #");

  assert_has (honest, "\n      kvmprof report FILE --debuginfod\n  Or add Debian's debug archive");
  assert_has (honest, "\n    sudo apt install chain-dbgsym\n");
  g_assert_null (strstr (hostile, "reboot"));
}

static void
test_name_makes_no_marker (void)
{
  g_autoptr (GBytes) sample = load_sample ("archive-1-perf.kvmarc");
  g_autoptr (KpProfile) profile = load_unnamed (sample);
  g_autoptr (KpNames) names = invent_names (profile);
  g_autoptr (GBytes) file = NULL;

  ((KpNamedFrame *) names->frames->pdata[0])->named.kind = KP_FRAME_GUEST;
  file = replace_names (sample, names);
  assert_refused (file, KP_ERROR_MALFORMED);
}

static void
test_inlined_calls_are_limited (void)
{
  static const KpSourceLevel levels[KP_SOURCE_MAX_LEVELS] = { { NULL } };
  const KpFrame leaf = { .layer = KP_LAYER_HOST_USER, .name = "leaf" };
  g_autoptr (KpProfile) profile = kp_profile_new ();
  g_autoptr (KpNames) names = kp_names_new ();
  const guint n_callers = 50000;

  for (guint i = 1; i <= n_callers; i++)
    kp_stack_table_add (kp_profile_get_stacks (profile),
                        (KpFrame[]){ { .name = "caller", .offset = i }, leaf }, 2);
  kp_names_add (names, &(KpNamedFrame){ leaf, leaf, KP_SOURCE_MAX_LEVELS, levels });
  kp_names_apply (names, profile, KP_RESOLVE_INLINES);
  g_assert_true (kp_profile_has_gap (profile, "inlined-calls"));
  g_assert_cmpuint (kp_stack_table_count_stacks (kp_profile_get_stacks (profile)), ==,
                    2 * n_callers + 1);
}

static void
test_flaw_in_source_lines_is_told_only_with_them (void)
{
  g_autoptr (KpProfile) profile = kp_profile_new ();
  g_autoptr (KpNames) names = kp_names_new ();

  kp_names_add_gap (names, &(KpGap){ KP_GAP_DEBUG_INFO, "A .dwo file is missing", "Find it" });
  kp_names_apply (names, profile, KP_RESOLVE_NAMES);
  g_assert_false (kp_profile_has_gap (profile, KP_GAP_DEBUG_INFO));
  kp_names_apply (names, profile, KP_RESOLVE_INLINES);
  g_assert_true (kp_profile_has_gap (profile, KP_GAP_DEBUG_INFO));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/archive/format-1-of-a-perf-data", test_format_1_of_a_perf_data);
  g_test_add_func ("/archive/format-1-of-a-profile", test_format_1_of_a_profile);
  g_test_add_func ("/archive/every-format-and-view", test_every_format_and_view_is_the_same);
  g_test_add_func ("/archive/cut-or-flipped", test_any_cut_or_flipped_byte_is_refused);
  g_test_add_func ("/archive/mutated-sections", test_mutated_sections_do_no_harm);
  g_test_add_func ("/archive/packing", test_packing_is_limited);
  g_test_add_func ("/archive/no-command", test_archive_offers_no_command_of_its_own);
  g_test_add_func ("/archive/no-marker", test_name_makes_no_marker);
  g_test_add_func ("/archive/inlined-calls", test_inlined_calls_are_limited);
  g_test_add_func ("/archive/flaw", test_flaw_in_source_lines_is_told_only_with_them);
  return g_test_run ();
}
