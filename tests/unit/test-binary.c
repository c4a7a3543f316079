/* What is read from some of a file's pages is what the whole file says, or nothing. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kvm/wire/abi.h"
#include "src/confine/sandbox.h"
#include "src/symbols/demangle.h"
#include "src/symbols/elf-unwind-index.h"
#include "src/unwind/cfi.h"
#include "tests/unit/paged-file.h"

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"
#define LIBSTDCXX "/lib/x86_64-linux-gnu/libstdc++.so.6"
#define SELF "/proc/self/exe"

#define SEED 1
#define N_PLACES 20000
#define N_ROUNDS 40
#define BYTES_PER_FLAW 64
#define MAX_OTHER_PAGES 16 /* Headers, hashes, versions and one name. */

typedef struct {
  PagedFile *file;
  KpElfSymbols *symbols;
  KpUnwindIndex index;
  Dwarf_CFI *tables;
  KpAddressRange code;
  GRand *random;
} Fixture;

typedef struct {
  guint n_names;
  guint n_ranges;
  guint n_rules;
} Answers;

static void
set_up (Fixture *fixture, gconstpointer path)
{
  g_autoptr (KpBinary) binary = NULL;
  KpElfFile *whole;
  GElf_Shdr text;

  fixture->file = paged_file_new (path, WITHHOLD_NOTHING);
  whole = paged_file_get_whole (fixture->file);
  fixture->symbols = kp_elf_symbols_load (whole, NULL);
  fixture->index = kp_unwind_index_read (whole);
  fixture->tables = dwarf_getcfi_elf (kp_elf_file_get_elf (whole));
  fixture->random = g_rand_new_with_seed (SEED);

  binary = paged_file_open (fixture->file);
  g_assert_true (kp_elf_file_find_section (whole, ".text", &text));
  fixture->code = kp_binary_find_segment (binary, text.sh_addr);
  g_assert_cmphex (fixture->code.end, >=, text.sh_addr + text.sh_size);
}

static void
tear_down (Fixture *fixture, gconstpointer path)
{
  g_rand_free (fixture->random);
  dwarf_cfi_end (fixture->tables);
  kp_elf_symbols_free (fixture->symbols);
  paged_file_free (fixture->file);
}

static guint64
pick_address (Fixture *fixture)
{
  return fixture->code.start +
         g_rand_int_range (fixture->random, 0, fixture->code.end - fixture->code.start);
}

static char *
demangle (const char *name)
{
  const char *suffix = strchrnul (name, '@');
  g_autofree char *stem = g_strndup (name, suffix - name);
  g_autofree char *demangled = kp_demangle (stem);

  return g_strconcat (demangled != NULL ? demangled : stem, suffix, NULL);
}

static gboolean
has_alias (const Fixture *fixture, const KpElfFunction *function)
{
  Elf *elf = kp_elf_file_get_elf (paged_file_get_whole (fixture->file));
  GElf_Shdr header;
  GElf_Sym entry;

  for (Elf_Scn *section = NULL; gelf_getshdr (section = elf_nextscn (elf, section), &header);) {
    for (int i = 0; (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
                    gelf_getsym (elf_getdata (section, NULL), i, &entry) != NULL;
         i++) {
      g_autofree char *name = entry.st_value == function->start && entry.st_size == function->size
                                  ? demangle (elf_strptr (elf, header.sh_link, entry.st_name))
                                  : NULL;

      if (name != NULL && strncmp (name, function->name, strcspn (name, "@")) == 0 &&
          function->name[strcspn (name, "@")] == '\0')
        return TRUE;
    }
  }
  return FALSE;
}

/* Only a section's header tells of the code that all stubs share, so the reader has no name for it.
 */
static const KpElfFunction *
find_expected (const Fixture *fixture, guint64 address)
{
  const KpElfFunction *function = kp_elf_symbols_lookup (fixture->symbols, address);

  return function != NULL && g_str_equal (function->name, ".plt") ? NULL : function;
}

/* These three return whether there is an answer, having checked it. */

static gboolean
check_name (Fixture *fixture, KpBinary *binary, guint64 address, gboolean is_whole)
{
  const KpElfFunction *expected = find_expected (fixture, address);
  const KpElfFunction *found = kp_binary_find_symbol (binary, address);
  g_autofree char *name = expected != NULL ? demangle (expected->name) : NULL;
  const KpAddressRange gap = kp_binary_find_gap (binary, address);

  g_assert_true (gap.start <= address && address < gap.end);
  if (!is_whole && found != NULL && g_strcmp0 (found->name, name) != 0) {
    g_assert_true (address - found->start < found->size && has_alias (fixture, found));
    return TRUE;
  }
  if (found != NULL || is_whole)
    g_assert_cmpstr (found != NULL ? found->name : NULL, ==, name);
  if (found == NULL || expected == NULL)
    return FALSE;
  g_assert_cmphex (found->start, ==, expected->start);
  g_assert_cmpuint (found->size, ==, expected->size);
  return TRUE;
}

static gboolean
check_range (Fixture *fixture, KpBinary *binary, guint64 address, gboolean is_whole)
{
  guint64 start = 0, next = 0;
  const gboolean is_indexed = kp_unwind_index_find (&fixture->index, address, &start, &next);
  KpAddressRange found;

  if (!kp_binary_find_indexed (binary, address, &found)) {
    g_assert_false (is_whole && is_indexed);
    return FALSE;
  }
  g_assert_true (is_indexed);
  g_assert_cmphex (found.start, ==, start);
  g_assert_cmphex (found.end, ==, MIN (next, fixture->code.end));
  return TRUE;
}

static void
assert_value (KpValue found, KpValue expected)
{
  g_assert_cmpmem (&found, sizeof found, &expected, sizeof expected);
}

static gboolean
check_rule (Fixture *fixture, KpBinary *binary, guint64 address, gboolean is_whole)
{
  const KpUnwindRule expected =
      kp_cfi_derive_rule (fixture->tables, kp_arch_for_machine (EM_X86_64), address);
  const guint base = expected.kind == KP_CFI_FROM_SP ? KP_X86_SP : KP_X86_BP;
  const gint32 bp_slot = expected.cfa_offset + expected.fp_offset;
  KpFrameRule rule;
  const KpTableAnswer answer = kp_binary_find_rule (binary, address, &rule);

  if (answer == KP_TABLE_SILENT && !is_whole)
    return FALSE;
  g_assert_cmpint (answer == KP_TABLE_OUTERMOST, ==, expected.kind == KP_CFI_OUTERMOST);
  if (expected.kind == KP_CFI_NONE || expected.is_signal_frame)
    g_assert_cmpint (answer, ==, KP_TABLE_SILENT);
  if (expected.kind != KP_CFI_FROM_SP && expected.kind != KP_CFI_FROM_FP)
    return FALSE;

  g_assert_cmpint (answer, ==, KP_TABLE_RULE);
  assert_value (rule.sp, kp_value_of_register (base, expected.cfa_offset));
  assert_value (rule.ip, kp_value_loaded_from (base, expected.cfa_offset + expected.return_offset));
  if (expected.fp_offset == 0 || (base == KP_X86_SP && bp_slot < 0))
    assert_value (rule.bp, kp_value_of_register (KP_X86_BP, 0));
  else
    assert_value (rule.bp, kp_value_loaded_from (base, bp_slot));
  return TRUE;
}

static void
check_places (Fixture *fixture, guint n_places, gboolean is_whole, Answers *answers)
{
  g_autoptr (KpBinary) binary = paged_file_open (fixture->file);

  for (guint i = 0; i < n_places; i++) {
    const guint64 address = pick_address (fixture);

    answers->n_names += check_name (fixture, binary, address, is_whole);
    answers->n_ranges += check_range (fixture, binary, address, is_whole);
    answers->n_rules += check_rule (fixture, binary, address, is_whole);
  }
}

static void
test_all_pages (Fixture *fixture, gconstpointer path)
{
  Answers answers = { 0 };

  check_places (fixture, N_PLACES, TRUE, &answers);
  g_assert_cmpuint (answers.n_names, >, N_PLACES / 10);
  g_assert_cmpuint (answers.n_ranges, >, N_PLACES / 2);
  g_assert_cmpuint (answers.n_rules, >, N_PLACES / 2);
}

static void
test_some_pages (Fixture *fixture, gconstpointer path)
{
  Answers answers = { 0 };

  for (guint round = 1; round <= N_ROUNDS; round++) {
    const double missing_share = (double) round * round / N_ROUNDS / N_ROUNDS;

    for (guint64 i = 1; i < paged_file_get_n_pages (fixture->file); i++)
      paged_file_set_resident (fixture->file, i, g_rand_double (fixture->random) >= missing_share);
    check_places (fixture, N_PLACES / N_ROUNDS, FALSE, &answers);
  }
  g_assert_cmpuint (answers.n_names, >, N_PLACES / 25);
  g_assert_cmpuint (answers.n_rules, >, 0);
  g_assert_cmpuint (answers.n_rules, <, answers.n_ranges);
}

static void
test_plt_without_sections (Fixture *fixture, gconstpointer path)
{
  g_autoptr (PagedFile) file = paged_file_new (path, WITHHOLD_SECTION_HEADERS);
  g_autoptr (KpBinary) binary = paged_file_open (file);
  guint n_names = 0;
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (paged_file_get_whole (file), section, &header, &name));)
    for (guint64 i = 0; g_str_has_prefix (name, ".plt") && i < header.sh_size; i++)
      n_names += check_name (fixture, binary, header.sh_addr + i, TRUE);
  g_assert_cmpuint (n_names, >, 0);
}

static void
test_without_dynamic_section (Fixture *fixture, gconstpointer path)
{
  g_autoptr (KpBinary) binary = NULL;
  GElf_Shdr dynamic;

  g_assert_true (
      kp_elf_file_find_section (paged_file_get_whole (fixture->file), ".dynamic", &dynamic));
  paged_file_set_resident (fixture->file, dynamic.sh_offset / KP_PAGE_SIZE, FALSE);
  binary = paged_file_open (fixture->file);
  for (guint i = 0; i < N_PLACES / N_ROUNDS; i++) {
    const guint64 address = pick_address (fixture);
    const KpElfFunction *expected = find_expected (fixture, address);

    g_assert_cmpint (check_name (fixture, binary, address, FALSE), ==,
                     expected != NULL && !g_str_has_suffix (expected->name, "@plt"));
  }
}

/* Returns: the page that has the start of the index's entry of this number. */
static guint64
find_index_page (const Fixture *fixture, guint entry)
{
  const guint8 *file =
      g_bytes_get_data (kp_elf_file_get_binary (paged_file_get_whole (fixture->file)), NULL);

  return (fixture->index.entries.data - file + entry * 2 * sizeof (gint32)) / KP_PAGE_SIZE;
}

static void
test_index_needs_only_neighbours (Fixture *fixture, gconstpointer path)
{
  const guint last = fixture->index.n_entries - 1;
  const guint64 first_page = find_index_page (fixture, 0);

  for (guint entry = 0; entry <= last; entry++) {
    g_autoptr (KpBinary) binary = paged_file_open (fixture->file);
    const guint64 own = find_index_page (fixture, entry);
    const guint64 next = find_index_page (fixture, MIN (entry + 1, last));
    gint32 start;

    memcpy (&start, fixture->index.entries.data + entry * 2 * sizeof start, sizeof start);
    for (guint64 i = first_page + 1; i <= find_index_page (fixture, last); i++)
      paged_file_set_resident (fixture->file, i, i == own || i == next);
    g_assert_true (check_range (fixture, binary, fixture->index.base + start, TRUE));
    if (next != first_page) {
      paged_file_set_resident (fixture->file, next, FALSE);
      g_assert_false (check_range (fixture, binary, fixture->index.base + start, FALSE));
    }
  }
}

/* Newer linkers put some notes far from the header. */
static guint
count_pages_of_header_and_notes (const KpElfFile *file)
{
  guint64 last_page = 0;
  guint n_pages = 1;
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (file, section, &header, &name)) != NULL;)
    if (header.sh_type == SHT_NOTE && (header.sh_flags & SHF_ALLOC)) {
      n_pages += header.sh_offset / KP_PAGE_SIZE != last_page;
      last_page = header.sh_offset / KP_PAGE_SIZE;
    }
  return n_pages;
}

static void
test_fetches_little (Fixture *fixture, gconstpointer path)
{
  const KpElfFile *whole = paged_file_get_whole (fixture->file);
  g_autoptr (KpBinary) binary = paged_file_open (fixture->file);
  GElf_Shdr dynsym, symtab = { 0 };
  guint64 address;

  g_assert_cmpstr (kp_binary_get_build_id (binary), ==, kp_elf_file_get_build_id (whole));
  g_assert_cmphex (kp_binary_get_entry (binary), ==, kp_elf_file_get_header (whole)->e_entry);
  g_assert_cmpuint (paged_file_count_fetched (fixture->file), ==,
                    count_pages_of_header_and_notes (whole));

  do
    address = pick_address (fixture);
  while (kp_elf_symbols_lookup (fixture->symbols, address) == NULL);
  g_assert_true (check_name (fixture, binary, address, TRUE));
  g_assert_true (kp_elf_file_find_section (whole, ".dynsym", &dynsym));
  if (!kp_elf_file_find_section (whole, ".symtab", &symtab))
    symtab.sh_size = 0;
  g_assert_cmpuint (paged_file_count_fetched (fixture->file), <=,
                    (dynsym.sh_size + symtab.sh_size) / KP_PAGE_SIZE + MAX_OTHER_PAGES);
}

static void
test_without_header (Fixture *fixture, gconstpointer path)
{
  GBytes *contents = kp_elf_file_get_binary (paged_file_get_whole (fixture->file));
  const guint8 *bytes = g_bytes_get_data (contents, NULL);
  const guint64 offset = 2 * KP_PAGE_SIZE - 4;
  g_autoptr (KpBinary) binary = NULL;
  guint8 buffer[8];
  KpFrameRule rule;
  guint64 address;

  paged_file_set_resident (fixture->file, 0, FALSE);
  paged_file_set_resident (fixture->file, 2, FALSE);
  binary = paged_file_open (fixture->file);
  g_assert_false (kp_binary_has_header (binary));
  g_assert_null (kp_binary_get_build_id (binary));
  g_assert_true (kp_binary_place_code (binary, offset, &address));
  g_assert_cmphex (address, ==, offset);
  g_assert_cmphex (kp_binary_find_gap (binary, address).start, ==, 0);
  g_assert_cmphex (kp_binary_find_gap (binary, address).end, ==, g_bytes_get_size (contents));
  g_assert_null (kp_binary_find_symbol (binary, address));
  g_assert_cmpint (kp_binary_find_rule (binary, address, &rule), ==, KP_TABLE_SILENT);
  g_assert_cmpuint (kp_binary_read (binary, address, buffer, sizeof buffer), ==, 4);
  g_assert_cmpmem (buffer, 4, bytes + offset, 4);
}

/* Whatever gets as far as libdw must not crash it, or make it leak or allocate without bound. */
static void
test_damaged_tables (Fixture *fixture, gconstpointer path)
{
  const KpElfFile *whole = paged_file_get_whole (fixture->file);
  g_autoptr (KpBinary) binary = paged_file_open (fixture->file);
  guint n_rules = 0;
  GElf_Shdr header;
  KpFrameRule rule;
  guint8 *bytes;

  g_assert_true (kp_elf_file_find_section (whole, ".eh_frame", &header));
  bytes = paged_file_get_bytes (fixture->file) + header.sh_offset;
  for (guint round = 0; round < N_ROUNDS; round++) {
    memcpy (bytes, kp_elf_file_read_section (whole, &header).data, header.sh_size);
    for (guint64 i = 0; i < header.sh_size / BYTES_PER_FLAW; i++)
      bytes[g_rand_int_range (fixture->random, 0, header.sh_size)] = g_rand_int (fixture->random);
    for (guint i = 0; i < N_PLACES / 10; i++)
      n_rules += kp_binary_find_rule (binary, pick_address (fixture), &rule) == KP_TABLE_RULE;
  }
  g_assert_cmpuint (n_rules, >, 0);
}

static void
test_in_sandbox (Fixture *fixture, gconstpointer path)
{
  Answers answers = { 0 };
  const pid_t child = fork ();
  int status;

  if (child == 0) {
    g_assert_true (kp_sandbox_enter (NULL));
    check_places (fixture, N_PLACES / N_ROUNDS, TRUE, &answers);
    syscall (SYS_exit_group, answers.n_rules > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  g_assert_cmpint (waitpid (child, &status, 0), ==, child);
  g_assert_cmpint (status, ==, 0);
}

int
main (int argc, char **argv)
{
  static const char *const files[][2] = { { "libc", LIBC }, { "c++", LIBSTDCXX }, { "own", SELF } };
  static const struct {
    const char *name;
    void (*run) (Fixture *fixture, gconstpointer path);
  } tests[] = {
    { "all-pages", test_all_pages },
    { "some-pages", test_some_pages },
    { "plt-without-sections", test_plt_without_sections },
    { "index-needs-only-neighbours", test_index_needs_only_neighbours },
    { "fetches-little", test_fetches_little },
    { "damaged-tables", test_damaged_tables },
    { "without-header", test_without_header },
  };

  g_test_init (&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (files); i++) {
    for (gsize j = 0; j < G_N_ELEMENTS (tests); j++) {
      g_autofree char *name = g_strdup_printf ("/binary/%s/%s", files[i][0], tests[j].name);

      g_test_add (name, Fixture, files[i][1], set_up, tests[j].run, tear_down);
    }
  }
  g_test_add ("/binary/without-dynamic-section", Fixture, LIBSTDCXX, set_up,
              test_without_dynamic_section, tear_down);
  g_test_add ("/binary/in-sandbox", Fixture, LIBC, set_up, test_in_sandbox, tear_down);
  return g_test_run ();
}
