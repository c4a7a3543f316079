#include "host/self-test/grade.h"

#include "src/analysis/budget.h"
#include "src/analysis/disks.h"
#include "src/analysis/exits.h"
#include "src/analysis/identities.h"

/* For what is sampled or timed. All else is counted, and must be exact. */
#define LEEWAY_PERCENT 10

#define ROOT "[process: " KP_TINY_PROCESS "];start_kernel;serve;"
#define SPINNER ";spend_time;"
#define LEAF SPINNER "read_clock;"

typedef struct {
  const char *id;
  const char *title;
  guint job;
  const char *head;  /* The function that only this job calls. */
  const char *stack; /* At its deepest. */
} Chain;

static const Chain chains[] = {
  { "long-chain", "Samples with a whole stack, 7 deep", KP_JOB_LONG_CHAIN, ";long_chain;",
    ROOT "long_chain;fixed_frame;varying_frame" LEAF },
  { "short-chain", "Samples with a whole stack, 5 deep", KP_JOB_SHORT_CHAIN, ";short_chain;",
    ROOT "short_chain" LEAF },
};

/* The guest also spins to time itself, and to await an order. */
static const char *const other_stacks[] = { ROOT "watch_clock" LEAF,
                                            ROOT "receive_order;await_byte" LEAF };

typedef struct {
  const char *id;
  const char *title;
  guint job;
  const char *function;
  const char *reason; /* A part of the name, where no access tells these exits from others. */
  const char *access;
  guint64 address;
  guint leeway_percent;
} ExitKind;

/* The newest AMD CPUs make no exit for a halt if an interrupt is already waiting. */
static const ExitKind exit_kinds[] = {
  { "cpuid", "Exits for CPUID", KP_JOB_CPUID, "ask_cpuid", "CPUID" },
  { "msr", "Exits to set the timer (MSR)", KP_JOB_MSR, "write_deadline", NULL, "msr", KP_TINY_MSR },
  { "port", "Exits for port I/O", KP_JOB_PORT, "write_to_port", NULL, "port", KP_TINY_PORT },
  { "mmio", "Exits for MMIO", KP_JOB_MMIO, "read_mmio", NULL, "mmio", KP_TINY_MMIO_GPA },
  { "halts", "Exits to halt", KP_JOB_HALT, "halt", "HLT", .leeway_percent = LEEWAY_PERCENT },
};

static void
add (GArray *grades, KpGrade grade)
{
  g_array_append_val (grades, grade);
}

/* Returns: (transfer full) (nullable): the guest's part of @stack, unless that is cut. */
static char *
fold_guest_stack (const KpSelection *selection, KpStackId stack)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (kp_selection_get_functions (selection), stack, path);
  g_autoptr (GString) text = g_string_new (NULL);

  for (guint i = 0; i < depth; i++) {
    const KpFrame *frame = path[i]->frame;

    if (frame->kind == KP_FRAME_CUT && frame->layer == KP_LAYER_GUEST_KERNEL)
      return NULL;
    if (frame->kind == KP_FRAME_PROCESS ||
        (frame->kind == KP_FRAME_CODE && kp_layer_is_guest (frame->layer)))
      g_string_append_printf (text, "%s;", path[i]->name);
  }
  return g_strdup (text->str);
}

/* All the ways to the spinner are known, so a stack that lacks its chain's head is wrong too. */
static gboolean
is_wrong (const char *stack)
{
  gboolean claims_chain = strstr (stack, SPINNER) != NULL;

  for (gsize i = 0; i < G_N_ELEMENTS (other_stacks); i++)
    if (g_str_has_prefix (other_stacks[i], stack))
      return FALSE;
  for (const Chain *chain = chains; chain < chains + G_N_ELEMENTS (chains); chain++) {
    if (g_str_has_prefix (chain->stack, stack))
      return FALSE;
    claims_chain |= strstr (stack, chain->head) != NULL;
  }
  return claims_chain;
}

static guint64
count_in_chain (const KpSelection *selection, const Chain *chain)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);
  guint64 count = 0;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    g_autofree char *stack = fold_guest_stack (selection, total->stack);

    if (stack != NULL && strstr (stack, chain->head) != NULL &&
        g_str_has_prefix (chain->stack, stack))
      count += total->count;
  }
  return count;
}

static void
grade_wrong_stacks (GArray *grades, const KpSelection *selection, gboolean has_right_ones)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);
  KpGrade grade = { "wrong-stacks", "Samples with a wrong stack", .is_measured = has_right_ones };

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    g_autofree char *stack = fold_guest_stack (selection, total->stack);

    if (stack == NULL || !is_wrong (stack))
      continue;
    grade.is_measured = TRUE;
    grade.measured += total->count;
    if (grade.clue == NULL)
      grade.clue = g_strdup_printf ("One wrong stack is %.*s", (int) strlen (stack) - 1, stack);
  }
  add (grades, grade);
}

static void
grade_calls (GArray *grades, const KpKnownWork *work, const KpSelection *selection)
{
  guint64 n_right = 0;

  for (const Chain *chain = chains; chain < chains + G_N_ELEMENTS (chains); chain++) {
    const guint64 count = count_in_chain (selection, chain);

    add (grades, (KpGrade){ chain->id, chain->title,
                            work->amounts[chain->job] * KP_TINY_FREQUENCY_HZ / KP_NS_PER_S,
                            LEEWAY_PERCENT, TRUE, count });
    n_right += count;
  }
  grade_wrong_stacks (grades, selection, n_right > 0);
}

static gboolean
is_of_kind (const KpExitReason *reason, const KpExitPlace *place, const ExitKind *kind)
{
  if (kind->reason != NULL)
    return strstr (reason->reason, kind->reason) != NULL;
  return g_strcmp0 (place->access, kind->access) == 0 && place->address == kind->address;
}

/* Adds to @n_misplaced those that aren't put down to the function that made them. */
static guint64
count_exits (const GPtrArray *reasons, const ExitKind *kind, guint64 *n_misplaced)
{
  guint64 count = 0;

  for (guint i = 0; i < reasons->len; i++) {
    const KpExitReason *reason = reasons->pdata[i];

    for (guint j = 0; j < reason->places->len; j++) {
      const KpExitPlace *place = &g_array_index (reason->places, KpExitPlace, j);

      if (!is_of_kind (reason, place, kind))
        continue;
      count += place->count;
      if (place->function == NULL ||
          !kp_function_is (place->function, KP_LAYER_GUEST_KERNEL, kind->function))
        *n_misplaced += place->count;
    }
  }
  return count;
}

static void
grade_exits (GArray *grades, const KpKnownWork *work, const KpSelection *selection)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);
  guint64 n_exits = 0, n_misplaced = 0;

  for (const ExitKind *kind = exit_kinds; kind < exit_kinds + G_N_ELEMENTS (exit_kinds); kind++) {
    const guint64 count = reasons != NULL ? count_exits (reasons, kind, &n_misplaced) : 0;

    add (grades, (KpGrade){ kind->id, kind->title, work->amounts[kind->job], kind->leeway_percent,
                            reasons != NULL, count });
    n_exits += count;
  }
  add (grades, (KpGrade){ "misplaced-exits", "Exits without their guest function",
                          .is_measured = n_exits > 0, n_misplaced });
}

static void
grade_halted_time (GArray *grades, const KpKnownWork *work, const KpSelection *selection)
{
  g_autoptr (GArray) budgets = kp_budgets_measure (selection, FALSE);
  const KpBudget *first = (const KpBudget *) budgets->data;
  KpGrade grade = { "halted-ms", "Time halted, in ms", work->halted_ns / KP_NS_PER_MS,
                    LEEWAY_PERCENT, budgets->len > 0 && first->thread->role == KP_ROLE_VCPU };

  if (grade.is_measured)
    grade.measured =
        (first->parts_ns[KP_PART_IDLE] + first->parts_ns[KP_PART_POLLING]) / KP_NS_PER_MS;
  add (grades, grade);
}

static void
grade_disk (GArray *grades, const KpKnownWork *work, const KpSelection *selection)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  const guint64 *amounts = work->amounts;
  KpLoad reads = { 0 }, writes = { 0 }, flushes = { 0 };
  gboolean is_timed = FALSE;

  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    is_timed |= disk->has_host_side;
    kp_load_add (&reads, kp_disk_get_served (disk, KP_READS));
    kp_load_add (&writes, kp_disk_get_served (disk, KP_WRITES));
    kp_load_add (&flushes, kp_disk_get_served (disk, KP_FLUSHES));
  }
  add (grades, (KpGrade){ "reads", "Disk reads", amounts[KP_JOB_READ], 0, is_timed, reads.count });
  add (grades,
       (KpGrade){ "writes", "Disk writes", amounts[KP_JOB_WRITE], 0, is_timed, writes.count });
  add (grades,
       (KpGrade){ "flushes", "Disk flushes", amounts[KP_JOB_FLUSH], 0, is_timed, flushes.count });
  add (grades, (KpGrade){ "bytes", "Bytes read and written",
                          amounts[KP_JOB_READ] * KP_TINY_READ_SIZE +
                              amounts[KP_JOB_WRITE] * KP_TINY_WRITE_SIZE,
                          0, is_timed, reads.bytes + writes.bytes });
}

static void
grade_sums (GArray *grades, const KpSelection *selection)
{
  g_auto (GStrv) broken = kp_identities_check (selection);

  add (grades, (KpGrade){ "broken-sums", "Sums that don't add up", .is_measured = TRUE,
                          g_strv_length (broken), g_strdup (broken[0]) });
}

static void
grade_clear (gpointer grade)
{
  g_free (((KpGrade *) grade)->clue);
}

GArray *
kp_grades_measure (const KpKnownWork *work)
{
  const KpSelection *selection = work->selection;
  GArray *grades = g_array_new (FALSE, FALSE, sizeof (KpGrade));

  g_array_set_clear_func (grades, grade_clear);
  grade_calls (grades, work, selection);
  grade_exits (grades, work, selection);
  grade_halted_time (grades, work, selection);
  grade_disk (grades, work, selection);
  grade_sums (grades, selection);
  return grades;
}

gboolean
kp_grade_passes (const KpGrade *self)
{
  const guint64 miss = MAX (self->expected, self->measured) - MIN (self->expected, self->measured);

  return self->is_measured && miss <= self->expected * self->leeway_percent / 100;
}

guint
kp_grades_count_failed (const GArray *grades)
{
  guint n_failed = 0;

  for (guint i = 0; i < grades->len; i++)
    n_failed += !kp_grade_passes (&g_array_index (grades, KpGrade, i));
  return n_failed;
}
