/* Holds the rules and the starts that come from a file's code alone to its own unwind tables.
 * Given a file, it prints where they differ instead. */
#include <stdio.h>
#include <string.h>

#include "kvm/reader/program/sites.h"
#include "src/symbols/elf-unwind-index.h"
#include "tests/unit/paged-file.h"

#define LIBRARY "/lib/x86_64-linux-gnu/libglib-2.0.so.0"
#define N_FUNCTIONS 1500

typedef struct {
  guint n_places;
  guint n_without_rule;
  guint n_wrong[KP_N_RULE_ORIGINS];
  guint n_wrong_starts;
} Grade;

typedef struct {
  PagedFile *bare_file;
  PagedFile *whole_file;
  KpSites *sites;
  KpBinary *whole;
  gboolean is_verbose;
  Grade grades[2]; /* Of interrupted instructions, and of return addresses. */
} Exam;

static void
exam_clear (Exam *self)
{
  kp_sites_free (self->sites);
  kp_binary_free (self->whole);
  paged_file_free (self->bare_file);
  paged_file_free (self->whole_file);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Exam, exam_clear)

static Exam
exam_new (const char *path)
{
  Exam self = { paged_file_new (path, WITHHOLD_UNWIND_TABLES | WITHHOLD_SYMTAB),
                paged_file_new (path, WITHHOLD_NOTHING) };

  self.sites = kp_sites_new (paged_file_open (self.bare_file), path);
  self.whole = paged_file_open (self.whole_file);
  return self;
}

static guint64
find_file_offset (const Exam *self, guint64 address)
{
  const KpElfFile *file = paged_file_get_whole (self->whole_file);

  return kp_elf_file_get_bytes (file, address).data -
         (const guint8 *) g_bytes_get_data (kp_elf_file_get_binary (file), NULL);
}

/* Two rules from different registers can't be compared without a stack. */
static gboolean
contradicts (KpValue value, KpValue truth)
{
  return value.kind == truth.kind && value.base == truth.base && value.offset != truth.offset;
}

static void
grade_place (Exam *self, guint64 start, guint64 address, gboolean is_caller)
{
  static const KpRuleOrigin order[] = { KP_FROM_BODY, KP_FROM_GUESS, KP_FROM_WAY_OUT };
  Grade *grade = &self->grades[is_caller];
  gint64 budget = G_MAXINT;
  const KpFrameRule *rule = NULL;
  KpRuleOrigin origin;
  KpFrameRule truth;
  KpSite *site;
  gboolean is_wrong, is_misplaced;

  if (kp_binary_find_rule (self->whole, address, &truth) != KP_TABLE_RULE)
    return;
  site = kp_sites_find (self->sites, find_file_offset (self, address), is_caller, &budget);
  g_assert_null (kp_site_get_rule (site, KP_FROM_TABLE));
  g_assert_true (site->follows_call == is_caller);
  for (gsize i = 0; i < G_N_ELEMENTS (order) && rule == NULL; i++)
    rule = kp_site_get_rule (site, origin = order[i]);
  is_wrong = rule != NULL && (contradicts (rule->sp, truth.sp) || contradicts (rule->bp, truth.bp));
  is_misplaced = kp_site_get_frame (site)->function_offset != start;

  grade->n_places++;
  grade->n_without_rule += rule == NULL;
  grade->n_wrong[origin] += is_wrong;
  grade->n_wrong_starts += is_misplaced;
  if (self->is_verbose && (is_wrong || is_misplaced || rule == NULL))
    printf ("%s %" G_GINT64_MODIFIER "x in %" G_GINT64_MODIFIER "x: start %" G_GINT64_MODIFIER
            "x, %s rule from %d\n",
            is_caller ? "call" : "leaf", address, start, site->frame.function_offset,
            rule == NULL ? "no" : (is_wrong ? "wrong" : "right"), origin);
}

static void
grade_function (Exam *self, guint64 start, guint64 end)
{
  for (guint64 address = start; address < end;) {
    const KpCursor code = kp_elf_file_get_bytes (paged_file_get_whole (self->whole_file), address);
    const KpDecoded instruction = kp_x86_decode_flow (code.data, code.size, address);

    if (instruction.flow == KP_FLOW_UNKNOWN)
      return;
    if (instruction.flow != KP_FLOW_NOP && instruction.flow != KP_FLOW_TRAP)
      grade_place (self, start, address, FALSE);
    address += instruction.size;
    if (instruction.flow == KP_FLOW_CALL)
      grade_place (self, start, address - 1, TRUE);
  }
}

static void
grade_functions (Exam *self, GRand *random)
{
  const KpUnwindIndex index = kp_unwind_index_read (paged_file_get_whole (self->whole_file));

  for (guint i = 0; i < N_FUNCTIONS; i++) {
    const gsize entry = g_rand_int_range (random, 0, (gint32) index.n_entries - 1);
    gint32 offsets[3];

    memcpy (offsets, index.entries.data + entry * 2 * sizeof *offsets, sizeof offsets);
    grade_function (self, index.base + offsets[0], index.base + offsets[2]);
  }
}

static void
print_grade (const char *title, const Grade *grade)
{
  const double percent = 100.0 / grade->n_places;

  printf ("# %s: %u; no rule %.2f%%; wrong from the body %.3f%%, by a guess %.3f%%, by the way out "
          "%.3f%%; wrong start %.2f%%\n",
          title, grade->n_places, grade->n_without_rule * percent,
          grade->n_wrong[KP_FROM_BODY] * percent, grade->n_wrong[KP_FROM_GUESS] * percent,
          grade->n_wrong[KP_FROM_WAY_OUT] * percent, grade->n_wrong_starts * percent);
}

static void
sit (Exam *self)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  grade_functions (self, random);
  print_grade ("instructions", &self->grades[FALSE]);
  print_grade ("calls", &self->grades[TRUE]);
}

static void
test_rules_agree_with_tables (void)
{
  g_auto (Exam) exam = exam_new (LIBRARY);

  sit (&exam);
  for (gsize i = 0; i < G_N_ELEMENTS (exam.grades); i++) {
    const Grade *grade = &exam.grades[i];

    g_assert_cmpuint (grade->n_places, >, 2000);
    g_assert_cmpuint (grade->n_without_rule, <, grade->n_places / 50);
    g_assert_cmpuint (grade->n_wrong[KP_FROM_BODY], <, grade->n_places / 500);
    g_assert_cmpuint (grade->n_wrong_starts, <, grade->n_places / 25);
  }
}

static guint64
find_start (const Exam *self, guint64 file_offset)
{
  gint64 budget = G_MAXINT;

  return kp_site_get_frame (kp_sites_find (self->sites, file_offset, FALSE, &budget))
      ->function_offset;
}

static void
test_starts_do_not_depend_on_order (void)
{
  g_auto (Exam) forwards = exam_new (LIBRARY), backwards = exam_new (LIBRARY);
  g_autoptr (GRand) random = g_rand_new_with_seed (2);
  guint64 offsets[500], starts[G_N_ELEMENTS (offsets)];
  GElf_Shdr code;

  g_assert_true (
      kp_elf_file_find_section (paged_file_get_whole (forwards.whole_file), ".text", &code));
  for (gsize i = 0; i < G_N_ELEMENTS (offsets); i++) {
    offsets[i] = code.sh_offset + g_rand_int_range (random, 0, (gint32) code.sh_size);
    starts[i] = find_start (&forwards, offsets[i]);
  }
  for (gsize i = G_N_ELEMENTS (offsets); i-- > 0;)
    g_assert_cmphex (find_start (&backwards, offsets[i]), ==, starts[i]);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  if (argc == 2) {
    g_auto (Exam) exam = exam_new (argv[1]);

    exam.is_verbose = TRUE;
    sit (&exam);
    return 0;
  }
  g_test_add_func ("/program-rules/agree-with-tables", test_rules_agree_with_tables);
  g_test_add_func ("/program-rules/starts-do-not-depend-on-order",
                   test_starts_do_not_depend_on_order);
  return g_test_run ();
}
