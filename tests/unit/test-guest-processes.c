/* Finding a guest process's mappings, files and names, in RAM that is sound, changing or hostile.
 */
#include <string.h>

#include "kvm/reader/cache.h"
#include "kvm/reader/linux/page-cache.h"
#include "kvm/reader/linux/paths.h"
#include "src/base/time.h"
#include "tests/unit/caps.h"
#include "tests/unit/fake-process.h"

#define WHOLE_CENSUS 64
#define CODE_GVA (FAKE_AREA_GVA (FAKE_AREA_PROGRAM) + 5)
#define JIT_GVA FAKE_AREA_GVA (FAKE_AREA_JIT)

typedef struct {
  FakeProcess *fake;
  FakeProcessRam *ram;
  KpKernelView *view;
  KpProcesses *processes;
  KpPageCache *pages;
  KpGuestFile file;
} Fixture;

static void
set_up (Fixture *fixture, gconstpointer has_list)
{
  fixture->fake = fake_process_new (has_list != NULL);
  fixture->ram = &fixture->fake->ram;
  fixture->view = fake_process_view (fixture->fake);
  fixture->processes = kp_processes_new (fixture->view);
  fixture->pages = kp_page_cache_new (fixture->view);
  fixture->file = fake_process_snapshot (fixture->fake, 0).header.program.file;
}

static void
tear_down (Fixture *fixture, gconstpointer has_list)
{
  kp_page_cache_free (fixture->pages);
  kp_processes_free (fixture->processes);
  fake_process_free (fixture->fake);
}

static void
turn_to (const Fixture *fixture, const FakeProcessSnapshot *bytes)
{
  KpSnapshot snapshot;

  g_assert_true (kp_snapshot_parse (&snapshot, (const guint8 *) bytes, sizeof *bytes, NULL));
  kp_processes_turn_to (fixture->processes, &snapshot);
}

static void
sample (const Fixture *fixture, guint n_census_steps)
{
  const FakeProcessSnapshot bytes = fake_process_snapshot (fixture->fake, n_census_steps);

  turn_to (fixture, &bytes);
}

static KpMapped
find (const Fixture *fixture, guint64 gva)
{
  return kp_processes_find_mapped (fixture->processes, gva);
}

/* Returns: the letter that fills the page, or 0. */
static int
read_page (const Fixture *fixture, guint64 index)
{
  const guint8 *page;

  kp_kernel_view_advance (fixture->view, kp_now_ns ());
  page = kp_page_cache_get (fixture->pages, &fixture->file, index);
  return page != NULL ? page[KP_PAGE_SIZE - 1] : 0;
}

static void
assert_path (const Fixture *fixture, const char *expected)
{
  g_autofree char *path = NULL;

  kp_kernel_view_advance (fixture->view, kp_now_ns ());
  path = kp_path_read_file (fixture->view, &fixture->file);
  g_assert_cmpstr (path, ==, expected);
}

static void
test_any_census_gives_the_same_mappings (Fixture *fixture, gconstpointer has_list)
{
  static const KpMappedKind kinds[] = { KP_MAPPED_FILE, KP_MAPPED_NO_CODE, KP_MAPPED_JIT,
                                        KP_MAPPED_FILE };

  for (guint n_steps = 0; n_steps <= WHOLE_CENSUS; n_steps++) {
    fixture->ram->mm.id++;
    sample (fixture, n_steps);
    for (guint i = 0; i < FAKE_N_AREAS; i++) {
      g_assert_cmpint (find (fixture, FAKE_AREA_GVA (i) - 1).kind, ==, KP_MAPPED_NO_CODE);
      g_assert_cmpint (find (fixture, FAKE_AREA_GVA (i) + FAKE_AREA_SIZE - 1).kind, ==, kinds[i]);
      g_assert_cmpint (find (fixture, FAKE_AREA_GVA (i)).kind, ==, kinds[i]);
      g_assert_cmpint (find (fixture, FAKE_AREA_GVA (i) + FAKE_AREA_SIZE).kind, ==,
                       KP_MAPPED_NO_CODE);
    }
    g_assert_cmphex (find (fixture, CODE_GVA).file_offset, ==, KP_PAGE_SIZE + 5);
    g_assert_cmphex (find (fixture, FAKE_AREA_GVA (FAKE_AREA_VDSO) + 9).file_offset, ==, 9);
    g_assert_cmpstr (kp_sites_get_path (find (fixture, FAKE_AREA_GVA (FAKE_AREA_VDSO)).sites), ==,
                     "vdso");
  }
}

static void
test_census_outlives_its_process (Fixture *fixture, gconstpointer has_list)
{
  const FakeProcessSnapshot without = fake_process_snapshot (fixture->fake, 0);
  const FakeProcessSnapshot with = fake_process_snapshot (fixture->fake, WHOLE_CENSUS);

  fixture->ram->mm.users = 0;
  turn_to (fixture, &without);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_UNREADABLE);
  turn_to (fixture, &with);
  turn_to (fixture, &without);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
}

static void
test_torn_census_is_passed_over (Fixture *fixture, gconstpointer has_list)
{
  const guint64 flags = fixture->ram->areas[FAKE_AREA_JIT].flags;
  FakeProcessSnapshot torn;

  fixture->ram->areas[FAKE_AREA_JIT].flags = 0;
  torn = fake_process_snapshot (fixture->fake, WHOLE_CENSUS);
  fixture->ram->areas[FAKE_AREA_JIT].flags = flags;
  turn_to (fixture, &torn);
  g_assert_cmpint (find (fixture, JIT_GVA).kind, ==, KP_MAPPED_JIT);

  sample (fixture, WHOLE_CENSUS);
  fixture->ram->mm.users = 0;
  turn_to (fixture, &torn);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
}

static void
test_mappings_of_another_time_are_not_used (Fixture *fixture, gconstpointer has_list)
{
  const FakeProcessSnapshot before = fake_process_snapshot (fixture->fake, 0);

  sample (fixture, WHOLE_CENSUS);
  fixture->ram->areas[FAKE_AREA_JIT].flags = 0;
  fixture->ram->mm.n_code_pages -= 2;
  sample (fixture, 0);
  g_assert_cmpint (find (fixture, JIT_GVA).kind, ==, KP_MAPPED_NO_CODE);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
  turn_to (fixture, &before);
  g_assert_cmpint (find (fixture, JIT_GVA).kind, ==, KP_MAPPED_UNREADABLE);
}

static void
test_tree_that_loops (Fixture *fixture, gconstpointer has_list)
{
  FakeProcessRam *ram = fixture->ram;

  ram->maple_root.words[KP_MAPLE_PIVOTS_WITH_GAPS + 1] = ram->mm.areas;
  ram->areas[1].next = FAKE_AT (ram, areas[0]);
  ram->areas[1].node.right = ram->mm.areas;
  sample (fixture, 100000);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
  g_assert_cmpint (find (fixture, JIT_GVA).kind, ==, KP_MAPPED_UNREADABLE);
}

static void
test_warm_sample_reads_nothing (Fixture *fixture, gconstpointer unused)
{
  FakeProcessSnapshot later;

  sample (fixture, WHOLE_CENSUS);
  kp_processes_read_texts (fixture->processes, TRUE);
  find (fixture, CODE_GVA);
  g_assert_cmpuint (fixture->fake->n_reads, >, 0);

  later = fake_process_snapshot (fixture->fake, WHOLE_CENSUS);
  fixture->fake->n_reads = 0;
  turn_to (fixture, &later);
  kp_processes_read_texts (fixture->processes, TRUE);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
  g_assert_cmpint (find (fixture, FAKE_AREA_GVA (FAKE_N_AREAS)).kind, ==, KP_MAPPED_NO_CODE);
  g_assert_cmpuint (fixture->fake->n_reads, ==, 0);
}

static void
test_file_is_shared_until_written (Fixture *fixture, gconstpointer unused)
{
  const KpSites *first;

  sample (fixture, WHOLE_CENSUS);
  first = find (fixture, CODE_GVA).sites;
  fixture->ram->mm.id++;
  sample (fixture, WHOLE_CENSUS);
  g_assert_true (find (fixture, CODE_GVA).sites == first);

  fixture->ram->inode.time++;
  sample (fixture, WHOLE_CENSUS);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
  g_assert_true (find (fixture, CODE_GVA).sites != first);
}

static void
test_file_is_opened_again_for_its_header (Fixture *fixture, gconstpointer unused)
{
  FakeProcessSnapshot later = fake_process_snapshot (fixture->fake, WHOLE_CENSUS);

  fixture->ram->branches[0].slots[0] = 0;
  turn_to (fixture, &later);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);

  fixture->ram->branches[0].slots[0] = FAKE_AT (fixture->ram, pages[0]);
  fixture->ram->frames[0][0] = 'n'; /* So it never was an ELF file. */
  later.header.program.taken_ns = kp_now_ns () + 2 * KP_NS_PER_S;
  turn_to (fixture, &later);
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_JIT);
}

static void
test_changing_memfd_is_a_jits (Fixture *fixture, gconstpointer unused)
{
  fixture->ram->fake.parent = FAKE_AT (fixture->ram, fake);
  assert_path (fixture, "/fake");
  sample (fixture, WHOLE_CENSUS);
  fixture->ram->inode.time++;
  g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_JIT);
}

static void
test_pages_of_each_kind (Fixture *fixture, gconstpointer unused)
{
  fixture->ram->branches[0].slots[3] = 0x1235; /* What an evicted page leaves behind. */
  g_assert_cmpint (read_page (fixture, 2), ==, 'c');
  g_assert_cmpint (read_page (fixture, 0), ==, 'a');
  g_assert_cmpint (read_page (fixture, FAKE_FAR_PAGE), ==, 'd');
  fixture->fake->n_reads = 0;
  g_assert_cmpint (read_page (fixture, 1), ==, 'b');
  g_assert_cmpuint (fixture->fake->n_reads, ==, 0);

  g_assert_cmpint (read_page (fixture, 3), ==, 0);
  g_assert_cmpint (read_page (fixture, 4), ==, 0);
  g_assert_cmpint (read_page (fixture, 64 * 64 + 1), ==, 0);
}

static void
test_page_is_used_once_it_is_read_in (Fixture *fixture, gconstpointer unused)
{
  fixture->ram->pages[3].flags = 0;
  g_assert_cmpint (read_page (fixture, FAKE_FAR_PAGE), ==, 0);
  fixture->ram->pages[3].flags = fixture->fake->lookup.uptodate_flag;
  g_assert_cmpint (read_page (fixture, FAKE_FAR_PAGE), ==, 'd');
}

static void
evict_first_page (FakeProcessRam *ram)
{
  ram->pages[0].cache = 0;
}

static void
write_to_file (FakeProcessRam *ram)
{
  ram->inode.time++;
}

static void
test_page_that_changes_while_read (Fixture *fixture, gconstpointer unused)
{
  fixture->fake->after_frame_read = evict_first_page;
  g_assert_cmpint (read_page (fixture, 0), ==, 0);
  g_assert_cmpint (read_page (fixture, 1), ==, 'b');
  fixture->fake->after_frame_read = write_to_file;
  g_assert_cmpint (read_page (fixture, FAKE_FAR_PAGE), ==, 0);
}

static void
test_xarray_that_loops (Fixture *fixture, gconstpointer unused)
{
  fixture->ram->branches[0].slots[0] = fixture->ram->cache.pages;
  fixture->ram->branches[0].slots[1] = fixture->ram->branches[0].slots[2];
  g_assert_cmpint (read_page (fixture, 0), ==, 0);
  g_assert_cmpint (read_page (fixture, 1), ==, 0);
}

static void
test_paths (Fixture *fixture, gconstpointer unused)
{
  FakeProcessRam *ram = fixture->ram;
  const FakeProcessRam sound = *ram;

  assert_path (fixture, "/usr/bin/fake");
  ram->usr_mount.point = FAKE_AT (ram, root); /* As a container's root is mounted. */
  assert_path (fixture, "/bin/fake");
  ram->root_mount.parent = FAKE_AT (ram, usr_mount);
  ram->root_mount.point = FAKE_AT (ram, usr_root);
  assert_path (fixture, NULL);

  *ram = sound;
  ram->bin.parent = FAKE_AT (ram, fake);
  assert_path (fixture, NULL);
  *ram = sound;
  ram->fake.inode = 0;
  assert_path (fixture, NULL);
  *ram = sound;
  ram->inode.number++;
  assert_path (fixture, NULL);

  *ram = sound;
  ram->file.mode = KP_FILE_UNCOUNTED;
  ram->file.overlay_mount = FAKE_AT (ram, root_mount.root);
  ram->file.overlay_dentry = FAKE_AT (ram, usr);
  ram->usr.inode = FAKE_AT (ram, inode);
  fixture->file = fake_process_snapshot (fixture->fake, 0).header.program.file;
  assert_path (fixture, "/usr");
}

static KpProcessTexts
describe_new_process (const Fixture *fixture, gboolean with_arguments)
{
  fixture->ram->mm.id++;
  sample (fixture, 0);
  kp_processes_read_texts (fixture->processes, with_arguments);
  return kp_processes_get_texts (fixture->processes);
}

static void
test_texts (Fixture *fixture, gconstpointer unused)
{
  const KpProcessTexts texts = describe_new_process (fixture, TRUE);

  g_assert_cmpstr (texts.program, ==, "/usr/bin/fake");
  g_assert_cmpstr (texts.cgroup, ==, "/fake.slice/fake.service");
  g_assert_cmpstr (texts.arguments, ==, "fake --secret");
  g_assert_null (describe_new_process (fixture, FALSE).arguments);

  fixture->ram->cgroups[0].parent = FAKE_AT (fixture->ram, cgroups[2]);
  strcpy (fixture->ram->cgroups[0].name, "x");
  g_assert_null (describe_new_process (fixture, TRUE).cgroup);
  fixture->ram->mm.users = 0;
  g_assert_null (describe_new_process (fixture, TRUE).arguments);
}

/* Without eviction, these would pass the cap on memory. */
static void
test_endless_processes_and_files (Fixture *fixture, gconstpointer unused)
{
  for (guint i = 0; i < 50000; i++) {
    fixture->ram->mm.id++;
    fixture->ram->inode.number++;
    sample (fixture, WHOLE_CENSUS);
    kp_processes_read_texts (fixture->processes, TRUE);
    g_assert_cmpint (find (fixture, CODE_GVA).kind, ==, KP_MAPPED_FILE);
  }
}

static void
test_random_damage (Fixture *fixture, gconstpointer has_list)
{
  const gint32 n_words = offsetof (FakeProcessRam, frames) / sizeof (guint64);
  const FakeProcessRam sound = *fixture->ram;
  guint64 *words = (guint64 *) fixture->ram;
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  for (guint round = 0; round < 2000; round++) {
    *fixture->ram = sound;
    fixture->ram->mm.id = fixture->ram->inode.number = round;
    for (guint i = 0; i < 30; i++)
      words[g_rand_int_range (random, 0, n_words)] = words[g_rand_int_range (random, 0, n_words)];
    sample (fixture, round % WHOLE_CENSUS);
    kp_processes_read_texts (fixture->processes, TRUE);
    for (guint i = 0; i < FAKE_N_AREAS; i++) {
      const KpMapped mapped = find (fixture, FAKE_AREA_GVA (i));

      g_assert_true ((mapped.kind == KP_MAPPED_FILE) == (mapped.sites != NULL));
    }
  }
}

static void
test_snapshot_with_too_many_mappings (Fixture *fixture, gconstpointer unused)
{
  FakeProcessSnapshot bytes = fake_process_snapshot (fixture->fake, WHOLE_CENSUS);
  KpSnapshot snapshot;

  g_assert_cmpuint (bytes.header.program.n_mappings, ==, 3);
  g_assert_cmphex (bytes.header.program.census_end_gva, ==, KP_USER_END_GVA);
  bytes.header.program.n_mappings++;
  g_assert_false (kp_snapshot_parse (&snapshot, (const guint8 *) &bytes, sizeof bytes, NULL));
}

static void
test_registers_that_are_partly_saved (void)
{
  KpSnapshot snapshot = { .header.registers = { [KP_X86_BP] = 100, [KP_X86_BX] = 200 } };
  KpKernelRegs regs;

  for (guint i = 0; i < KP_N_SAVED_WORDS; i++)
    snapshot.header.program.saved[i] = i;
  snapshot.header.program.n_unsaved = 5; /* RBX has been pushed, and RBP is next. */
  regs = kp_snapshot_get_user_registers (&snapshot);
  g_assert_cmpuint (regs.values[KP_X86_BX], ==, 5);
  g_assert_cmpuint (regs.values[KP_X86_BP], ==, 100);

  snapshot.header.program.n_unsaved = KP_N_SAVED_WORDS;
  regs = kp_snapshot_get_user_registers (&snapshot);
  g_assert_cmpuint (regs.values[KP_X86_BX], ==, 200);
  g_assert_cmpuint (regs.values[KP_X86_SP], ==, KP_SAVED_SP);
  g_assert_cmpuint (regs.ip, ==, KP_SAVED_IP);
}

static gsize
read_weight (gconstpointer value)
{
  return *(const gsize *) value;
}

static void
test_cache_drops_what_was_used_longest_ago (void)
{
  g_autoptr (KpCache) cache = kp_cache_new (3500, read_weight, g_free);

  for (guint i = 0; i < 3; i++)
    kp_cache_add (cache, (KpCacheKey){ { i } }, g_memdup2 (&(gsize){ 1000 }, sizeof (gsize)));
  kp_cache_trim (cache);
  *(gsize *) kp_cache_lookup (cache, (KpCacheKey){ { 0 } }) = 2000;
  kp_cache_trim (cache);
  g_assert_nonnull (kp_cache_lookup (cache, (KpCacheKey){ { 0 } }));
  g_assert_null (kp_cache_lookup (cache, (KpCacheKey){ { 1 } }));
  g_assert_nonnull (kp_cache_lookup (cache, (KpCacheKey){ { 2 } }));
}

typedef void (*Test) (Fixture *fixture, gconstpointer has_list);

static void
add (const char *name, Test test)
{
  g_autofree char *path = g_strconcat ("/guest-processes/", name, NULL);

  g_test_add (path, Fixture, NULL, set_up, test, tear_down);
}

static void
add_for_both_trees (const char *name, Test test)
{
  g_autofree char *path = g_strconcat ("/guest-processes/listed/", name, NULL);

  add (name, test);
  g_test_add (path, Fixture, GINT_TO_POINTER (TRUE), set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (128, 60);
  add_for_both_trees ("any-census", test_any_census_gives_the_same_mappings);
  add_for_both_trees ("torn-census", test_torn_census_is_passed_over);
  add_for_both_trees ("census-outlives", test_census_outlives_its_process);
  add_for_both_trees ("another-time", test_mappings_of_another_time_are_not_used);
  add_for_both_trees ("tree-loops", test_tree_that_loops);
  add_for_both_trees ("random-damage", test_random_damage);
  add ("warm-sample", test_warm_sample_reads_nothing);
  add ("shared-file", test_file_is_shared_until_written);
  add ("late-header", test_file_is_opened_again_for_its_header);
  add ("memfd", test_changing_memfd_is_a_jits);
  add ("pages", test_pages_of_each_kind);
  add ("page-read-in", test_page_is_used_once_it_is_read_in);
  add ("page-changes", test_page_that_changes_while_read);
  add ("xarray-loops", test_xarray_that_loops);
  add ("paths", test_paths);
  add ("texts", test_texts);
  add ("endless", test_endless_processes_and_files);
  add ("too-many-mappings", test_snapshot_with_too_many_mappings);
  g_test_add_func ("/guest-processes/registers", test_registers_that_are_partly_saved);
  g_test_add_func ("/guest-processes/cache", test_cache_drops_what_was_used_longest_ago);
  return g_test_run ();
}
