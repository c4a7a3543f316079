/* Patches to a snapshot, and to what it leads to in a guest's RAM: either kind of tree of mappings,
 * the page cache, paths and cgroups. */
#include <string.h>

#include "kvm/reader/linux/page-cache.h"
#include "kvm/reader/linux/paths.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-process.h"

/* The reader must look up the rest. */
#define CENSUS_STEPS 6

typedef struct {
  FakeProcessSnapshot snapshot;
  guint8 structures[offsetof (FakeProcessRam, frames)];
} Subject;

static struct {
  FakeProcess *fake;
  Subject sound;
} guests[2];

void
fuzz_write_seed (GByteArray *seed)
{
  for (gsize i = 0; i < G_N_ELEMENTS (guests); i++) {
    guests[i].fake = fake_process_new (i == 1);
    guests[i].sound.snapshot = fake_process_snapshot (guests[i].fake, CENSUS_STEPS);
    guests[i].sound.snapshot.header.program.taken_ns = 0;
    memcpy (guests[i].sound.structures, &guests[i].fake->ram, sizeof guests[i].sound.structures);
  }
  for (gsize offset = 0; offset < sizeof (Subject); offset += sizeof (guint64)) {
    const guint8 *word = (const guint8 *) &guests[0].sound + offset;

    if (*word != 0 && memcmp (word, (guint8 *) &guests[1].sound + offset, sizeof (guint64)) == 0)
      fuzz_add_piece (seed, offset, word, sizeof (guint16));
  }
}

static void
read_process (FakeProcess *fake, const KpSnapshot *snapshot)
{
  KpKernelView *view = fake_process_view (fake);
  g_autoptr (KpProcesses) processes = kp_processes_new (view);
  g_autoptr (KpPageCache) pages = kp_page_cache_new (view);
  KpProcessTexts texts;

  kp_processes_turn_to (processes, snapshot);
  kp_processes_read_texts (processes, TRUE);
  texts = kp_processes_get_texts (processes);
  g_assert_true (texts.program == NULL || strlen (texts.program) <= KP_MAX_PATH_LENGTH);
  g_assert_true (texts.cgroup == NULL || strlen (texts.cgroup) <= KP_MAX_PATH_LENGTH);
  for (guint i = 0; i <= FAKE_N_AREAS; i++) {
    const KpMapped mapped = kp_processes_find_mapped (processes, FAKE_AREA_GVA (i));

    g_assert_true ((mapped.kind == KP_MAPPED_FILE) == (mapped.sites != NULL));
  }
  kp_page_cache_get (pages, &snapshot->header.program.file, 2);
  kp_page_cache_get (pages, &snapshot->header.program.file, FAKE_FAR_PAGE);
  kp_snapshot_get_user_registers (snapshot);
}

void
fuzz_one (KpCursor input)
{
  for (gsize i = 0; i < G_N_ELEMENTS (guests); i++) {
    Subject subject = guests[i].sound;
    KpSnapshot snapshot;

    fuzz_patch (input, &subject, sizeof subject);
    memcpy (&guests[i].fake->ram, subject.structures, sizeof subject.structures);
    kp_memory_forget (guests[i].fake->tables);
    if (kp_snapshot_parse (&snapshot, (const guint8 *) &subject, sizeof subject.snapshot, NULL))
      read_process (guests[i].fake, &snapshot);
  }
}
