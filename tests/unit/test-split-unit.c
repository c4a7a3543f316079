/* A .dwp file of DWARF 5, made by hand, and then damaged at random. */
#include <dwarf.h>

#include "src/symbols/dwarf-sections.h"
#include "src/symbols/split-unit.h"

#define SEED 21
#define N_ROUNDS 2000
#define ID 0x77
#define BASE 0x4000

#define U32(value) (value) & 0xff, (value) >> 8, 0, 0
#define U64(value) U32 (value), U32 (0)
#define SECTION(name, ...)                                                                         \
  {                                                                                                \
    name,                                                                                          \
    {                                                                                              \
      (const guint8[]){ __VA_ARGS__ }, sizeof ((const guint8[]){ __VA_ARGS__ })                    \
    }                                                                                              \
  }

/* clang-format off */
static const KpDwarfSection program_sections[] = {
  SECTION (".debug_abbrev", 1, DW_TAG_skeleton_unit, 0, DW_AT_low_pc, DW_FORM_addr, 0, 0, 0),
  SECTION (".debug_info", U32 (25), 5, 0, DW_UT_skeleton, 8, U32 (0), U64 (ID), 1, U64 (BASE)),
};

/* Four bytes of another unit's come first in each section. */
static const KpDwarfSection package_sections[] = {
  SECTION (".debug_line", 0), /* Without it, an old libdw makes no view that has the index. */
  SECTION (".debug_abbrev.dwo", U32 (0),
           1, DW_TAG_compile_unit, 1, 0, 0,
           2, DW_TAG_subprogram, 0, DW_AT_ranges, DW_FORM_rnglistx, 0, 0, 0),
  SECTION (".debug_info.dwo", U32 (0),
           U32 (20), 5, 0, DW_UT_split_compile, 8, U32 (0), U64 (ID), 1, 2, 0, 0),
  SECTION (".debug_rnglists.dwo", U32 (0),
           U32 (16), 5, 0, 8, 0, U32 (1), U32 (4), DW_RLE_offset_pair, 0x10, 0x30, DW_RLE_end_of_list),
  SECTION (".debug_cu_index", U32 (5), U32 (3), U32 (2), U32 (2),
           U64 (0x66), U64 (ID), U32 (1), U32 (2),
           U32 (DW_SECT_INFO), U32 (DW_SECT_ABBREV), U32 (DW_SECT_RNGLISTS),
           U32 (0), U32 (0), U32 (0), U32 (4), U32 (4), U32 (4),
           U32 (4), U32 (4), U32 (4), U32 (24), U32 (13), U32 (20)),
};
/* clang-format on */

/* A view's headers make a file whose sections are empty, and can be filled. */
static KpElfFile *
make_file (const KpDwarfSection *sections, guint n_sections)
{
  g_autoptr (KpElfFile) like = kp_elf_file_new_for_path ("/proc/self/exe");
  g_autoptr (KpDwarfView) view = kp_dwarf_view_new (like, sections, n_sections);
  size_t size;
  const char *headers = elf_rawfile (dwarf_getelf (kp_dwarf_view_get_dwarf (view)), &size);
  g_autoptr (GBytes) binary = g_bytes_new (headers, size);
  KpElfFile *file = kp_elf_file_new (binary);

  for (guint i = 0; i < n_sections; i++) {
    g_autoptr (GBytes) contents = g_bytes_new (sections[i].bytes.data, sections[i].bytes.size);

    kp_elf_file_replace_section (file, elf_getscn (kp_elf_file_get_elf (file), i + 1), contents);
  }
  return file;
}

/* Returns: whether @package gives the unit's function a range. */
static gboolean
find_range (const KpDwarfSection *package, Dwarf_Addr *start, Dwarf_Addr *end)
{
  g_autoptr (KpElfFile) program = make_file (program_sections, G_N_ELEMENTS (program_sections));
  g_autoptr (KpElfFile) file = make_file (package, G_N_ELEMENTS (package_sections));
  Dwarf *dwarf = dwarf_begin_elf (kp_elf_file_get_elf (program), DWARF_C_READ, NULL);
  Dwarf_Die skeleton, function;
  KpSplitUnit *unit;
  gboolean is_found;
  Dwarf_Addr base;
  Dwarf_CU *first;

  g_assert_cmpint (dwarf_get_units (dwarf, NULL, &first, NULL, NULL, &skeleton, NULL), ==, 0);
  unit = kp_split_unit_new (program, &skeleton, file);
  is_found = unit != NULL && dwarf_child (kp_split_unit_get_die (unit), &function) == 0 &&
             kp_split_unit_next_range (unit, &function, 0, &base, start, end) > 0;
  kp_split_unit_free (unit);
  dwarf_end (dwarf);
  return is_found;
}

static void
test_ranges_count_from_the_skeleton (void)
{
  Dwarf_Addr start = 0, end = 0;

  g_assert_true (find_range (package_sections, &start, &end));
  g_assert_cmphex (start, ==, BASE + 0x10);
  g_assert_cmphex (end, ==, BASE + 0x30);
}

static void
test_damaged_index_gives_the_right_range_or_none (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (SEED);
  guint n_refused = 0;

  for (guint round = 0; round < N_ROUNDS; round++) {
    KpDwarfSection damaged[G_N_ELEMENTS (package_sections)];
    KpCursor *index = &damaged[G_N_ELEMENTS (damaged) - 1].bytes;
    g_autofree guint8 *bytes = NULL;
    Dwarf_Addr start, end;

    memcpy (damaged, package_sections, sizeof damaged);
    index->data = bytes = g_memdup2 (index->data, index->size);
    bytes[g_rand_int (random) % index->size] = g_rand_int (random);
    if (find_range (damaged, &start, &end))
      g_assert_cmphex (start, ==, BASE + 0x10);
    else
      n_refused++;
  }
  g_assert_cmpuint (n_refused, >, N_ROUNDS / 4);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/split-unit/ranges-count-from-the-skeleton",
                   test_ranges_count_from_the_skeleton);
  g_test_add_func ("/split-unit/damaged-index", test_damaged_index_gives_the_right_range_or_none);
  return g_test_run ();
}
