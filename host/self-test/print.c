#include "host/self-test/print.h"

#include "host/collect/collector.h"
#include "host/qemu/cpus.h"
#include "src/analysis/harm.h"
#include "src/analysis/losses.h"
#include "src/base/compare.h"
#include "src/profile/facts.h"
#include "src/report/json-builder.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define TITLE_WIDTH 36

static const char not_covered[] =
    "a real guest's kernel, with its modules, interrupts and several vCPUs; its programs, "
    "counters and waits; guests that aren't Linux; the host's stacks; how long exits, requests and "
    "waits for a CPU take; storms of exits; findings; libvirt; and storage other than one file.";

typedef struct {
  const char *key;
  const char *title;
  char *text; /* (nullable) */
} Detail;

static void
detail_clear (gpointer detail)
{
  g_free (((Detail *) detail)->text);
}

static char *
describe_cpu (void)
{
  g_autofree char *name = kp_cpus_read_field ("model name");
  g_autofree char *family = kp_cpus_read_field ("cpu family");
  g_autofree char *model = kp_cpus_read_field ("model");
  g_autofree char *flags = kp_cpus_read_field ("flags");
  g_autoptr (KpCpus) online = kp_cpus_list_online ();

  return g_strdup_printf ("%s (family %s, model %s), %u online%s", name, family, model, online->len,
                          strstr (flags, " hypervisor") != NULL ? ", itself in a VM" : "");
}

/* Returns: (transfer full): a Detail for each thing that the results may depend on. */
static GArray *
describe_machine (const KpKnownWork *work)
{
  const KpProfile *profile = work->profile;
  const Detail all[] = {
    { "kvmprof", "kvmprof", g_strdup (KP_VERSION) },
    { "system", "System", g_get_os_info (G_OS_INFO_KEY_PRETTY_NAME) },
    { "kernel", "Kernel", g_strdup (kp_profile_get_fact (profile, KP_FACT_HOST_KERNEL)) },
    { "cpu", "CPU", describe_cpu () },
    { "apicv", "APICv or AVIC", g_strdup (kp_profile_get_fact (profile, KP_FACT_APIC_ASSIST)) },
    { "qemu", "QEMU", g_strdup (work->qemu_version) },
    { "clock", "Clock's scope", g_strdup (kp_profile_get_fact (profile, "recording.scope")) },
    { "guest_stacks", "Guest stacks", g_strdup (kp_profile_get_fact (profile, "guest.stacks")) },
  };
  GArray *details = g_array_new (FALSE, FALSE, sizeof (Detail));

  g_array_set_clear_func (details, detail_clear);
  return g_array_append_vals (details, all, G_N_ELEMENTS (all));
}

/* Leaves out the gaps of things that so small a guest doesn't have, and the advice to give it an
 * agent. Returns: (transfer container) */
static GArray *
list_gaps (const KpKnownWork *work)
{
  static const char *const lacking[] = { "guest-counters", "guest-programs", "guest-tasks",
                                         "io-guest", NULL };
  const GArray *all = kp_profile_get_gaps (work->profile);
  GArray *gaps = g_array_new (FALSE, FALSE, sizeof (KpGap));

  for (guint i = 0; i < all->len; i++) {
    KpGap gap = g_array_index (all, KpGap, i);

    if (g_str_equal (gap.id, "guest-symbols"))
      gap.remedy = "The self-test's guest has no other source of names.";
    if (!g_strv_contains (lacking, gap.id))
      g_array_append_val (gaps, gap);
  }
  return gaps;
}

static const char *
name_state (const KpGrade *grade)
{
  return kp_grade_passes (grade) ? "ok" : "failed";
}

/* A hook that never ran has no cost to show, and nor has one that noise hides. */
static guint64
get_exit_cost_ns (const KpKnownWork *work)
{
  return kp_profile_get_fact (work->profile, KP_FACT_EXITS) != NULL
             ? kp_excess (work->exit.recorded_ns, work->exit.bare_ns)
             : 0;
}

static guint64
get_sample_cost_ns (const KpKnownWork *work)
{
  return kp_excess (work->interruptions.recorded_ns, work->interruptions.bare_ns);
}

/* Returns: the CPU time of kvmprof's processes, or 0. */
static guint64
get_own_cpu_ns (const KpKnownWork *work)
{
  const KpOwnCost cost = kp_own_cost_measure (work->selection);

  return cost.has_cpu_times ? cost.recorder_ns + cost.reader_ns : 0;
}

static void
write_grade (const KpGrade *grade, GString *out)
{
  g_autofree char *leeway = grade->leeway_percent > 0
                                ? g_strdup_printf ("%u%%", grade->leeway_percent)
                                : g_strdup ("exact");

  g_string_append_printf (out, "%-*s %9s %9s %7s  %s\n", TITLE_WIDTH, grade->title,
                          kp_figure_count (grade->expected).text,
                          grade->is_measured ? kp_figure_count (grade->measured).text : "-", leeway,
                          name_state (grade));
}

static void
write_costs (const KpKnownWork *work, GString *out)
{
  const guint64 sample_ns = get_sample_cost_ns (work), exit_ns = get_exit_cost_ns (work);
  const guint64 own_ns = get_own_cpu_ns (work);

  g_string_append_c (out, '\n');
  if (sample_ns > 0)
    kp_layout_paragraph (out, "A sample costs the guest %s: %s of a busy vCPU at %d Hz.",
                         kp_figure_time (sample_ns).text,
                         kp_figure_share (sample_ns * KP_DEFAULT_FREQUENCY_HZ, KP_NS_PER_S).text,
                         KP_DEFAULT_FREQUENCY_HZ);
  else
    kp_layout_paragraph (out, "The cost of a sample could not be measured.");
  if (exit_ns > 0)
    kp_layout_paragraph (out, "The exit hooks add %s to an exit that takes %s without them.",
                         kp_figure_time (exit_ns).text, kp_figure_time (work->exit.bare_ns).text);
  else
    kp_layout_paragraph (out, "The cost of the exit hooks could not be measured.");
  if (own_ns > 0)
    kp_layout_paragraph (
        out, "kvmprof's own processes used %s of one CPU, at %d Hz.",
        kp_figure_share (own_ns, kp_selection_get_measured_ns (work->selection)).text,
        KP_TINY_FREQUENCY_HZ);
}

/* The counts of cut and lost stacks may explain a failure, and are only noise otherwise. */
static void
write_notes (const KpKnownWork *work, const GArray *grades, GString *out)
{
  g_autoptr (GArray) gaps = list_gaps (work);
  g_autofree char *lost = kp_losses_count (work->selection);
  g_autoptr (GString) notes = g_string_new (NULL);

  for (guint i = 0; i < gaps->len; i++) {
    const KpGap *gap = &g_array_index (gaps, KpGap, i);

    kp_layout_paragraph (notes, "Note: %s. %s", gap->summary, gap->remedy);
  }
  for (guint i = 0; i < grades->len; i++)
    if (g_array_index (grades, KpGrade, i).clue != NULL)
      kp_layout_paragraph (notes, "Note: %s.", g_array_index (grades, KpGrade, i).clue);
  if (kp_grades_count_failed (grades) > 0)
    kp_text_health (work->selection, KP_EVENT_CPU, FALSE, notes);
  if (lost != NULL)
    kp_layout_paragraph (notes, "Lost samples: %s.", lost);
  if (notes->len > 0)
    g_string_append_printf (out, "\n%s", notes->str);
}

void
kp_self_test_write_text (const KpKnownWork *work, const GArray *grades, GString *out)
{
  g_autoptr (GArray) details = describe_machine (work);
  const guint n_failed = kp_grades_count_failed (grades);

  for (guint i = 0; i < details->len; i++) {
    const Detail *detail = &g_array_index (details, Detail, i);

    g_string_append_printf (out, "%-15s", detail->title);
    kp_layout_hanging (out, detail->text != NULL ? detail->text : "-");
  }
  g_string_append_printf (out, "\n%-*s %9s %9s %7s\n", TITLE_WIDTH, "", "Expected", "Measured",
                          "Within");
  for (guint i = 0; i < grades->len; i++)
    write_grade (&g_array_index (grades, KpGrade, i), out);
  write_costs (work, out);
  write_notes (work, grades, out);
  kp_layout_title (out, "Not covered: %s", not_covered);
  if (n_failed == 0)
    kp_layout_title (out, "The self-test passed all its %u checks.", grades->len);
  else
    kp_layout_title (out, "The self-test failed %u of its %u checks.", n_failed, grades->len);
}

static void
add_grade (JsonBuilder *json, const KpGrade *grade)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "id", grade->id);
  kp_json_add_text (json, "state", name_state (grade));
  kp_json_add_number (json, "expected", grade->expected);
  kp_json_add_measure (json, "measured", grade->is_measured, grade->measured);
  kp_json_add_number (json, "within_percent", grade->leeway_percent);
  kp_json_add_text (json, "clue", grade->clue);
  json_builder_end_object (json);
}

void
kp_self_test_write_json (const KpKnownWork *work, const GArray *grades, GString *out)
{
  const guint64 sample_ns = get_sample_cost_ns (work), exit_ns = get_exit_cost_ns (work);
  const guint64 own_ns = get_own_cpu_ns (work);
  g_autoptr (GArray) details = describe_machine (work);
  g_autoptr (GArray) gaps = list_gaps (work);
  g_autoptr (JsonBuilder) json = kp_json_new ();

  kp_json_add_boolean (json, "passed", kp_grades_count_failed (grades) == 0);
  kp_json_begin_object (json, "machine");
  for (guint i = 0; i < details->len; i++)
    kp_json_add_text (json, g_array_index (details, Detail, i).key,
                      g_array_index (details, Detail, i).text);
  json_builder_end_object (json);

  kp_json_begin_array (json, "checks");
  for (guint i = 0; i < grades->len; i++)
    add_grade (json, &g_array_index (grades, KpGrade, i));
  json_builder_end_array (json);

  kp_json_add_measure (json, "sample_cost_ns", sample_ns > 0, sample_ns);
  kp_json_add_measure (json, "exit_cost_ns", exit_ns > 0, exit_ns);
  kp_json_add_number (json, "bare_exit_ns", work->exit.bare_ns);
  kp_json_add_measure (json, "own_cpu_ns", own_ns > 0, own_ns);
  kp_json_add_number (json, "duration_ns", kp_selection_get_measured_ns (work->selection));
  kp_json_add_stacks (json, work->selection, KP_EVENT_CPU);
  kp_json_add_lost (json, work->selection);

  kp_json_begin_array (json, "gaps");
  for (guint i = 0; i < gaps->len; i++)
    kp_json_add_gap (json, &g_array_index (gaps, KpGap, i));
  json_builder_end_array (json);
  kp_json_add_text (json, "not_covered", not_covered);
  kp_json_finish (json, out);
}
