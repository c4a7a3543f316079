/* What the samples of a perf.data weigh, and what its event leaves out. A VM has no cycles to
 * count, so these files are built. */
#include <json-glib/json-glib.h>

#include "src/perfdata/events.h"
#include "src/report/report.h"
#include "tests/unit/perf-file.h"

#define PID 7
#define CODE 0x400000
#define N_PLACES 4
#define N_SEEDS 20

static char *
render (const PerfFile *file, KpReportFunc format)
{
  g_autoptr (KpProfile) profile = perf_file_read (file, &(KpSymbolPaths){ NULL });
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  GString *text = g_string_new (NULL);

  format (all, KP_EVENT_CPU, text);
  return g_string_free (text, FALSE);
}

/* Returns: (transfer full): an array of all that @path matches. */
static JsonNode *
query (const PerfFile *file, KpReportFunc format, const char *path)
{
  g_autofree char *text = render (file, format);
  g_autoptr (JsonNode) root = json_from_string (text, NULL);

  return json_path_query (path, root, NULL);
}

static guint64
sum_matches (const PerfFile *file, KpReportFunc format, const char *path)
{
  g_autoptr (JsonNode) matches = query (file, format, path);
  JsonArray *numbers = json_node_get_array (matches);
  double sum = 0;

  for (guint i = 0; i < json_array_get_length (numbers); i++)
    sum += json_array_get_double_element (numbers, i);
  return (guint64) sum;
}

static void
check_periods (guint32 seed)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  g_auto (PerfFile) file =
      perf_file_new_for_event ("x86_64", (struct perf_event_attr){ .freq = 1 });
  guint64 cycles[N_PLACES] = { 0 }, total = 0;
  g_autofree char *folded = NULL;

  perf_file_add_map (&file, PERF_RECORD_MISC_USER, PID, CODE, 0x1000, 0, "/no/program");
  for (guint i = 0; i < 25 * N_PLACES; i++) {
    const guint64 address = CODE + 1 + i % N_PLACES;

    file.period = g_rand_int_range (random, 1, 100 << 4 * (i % N_PLACES));
    cycles[i % N_PLACES] += file.period;
    total += file.period;
    perf_file_add_sample (&file, PERF_RECORD_MISC_USER, PID, &address, 1);
  }
  folded = render (&file, kp_report_folded);
  for (guint i = 0; i < N_PLACES; i++) {
    g_autofree char *line =
        g_strdup_printf ("program+0x%x %" G_GUINT64_FORMAT "\n", i + 1, cycles[i]);

    g_assert_nonnull (strstr (folded, line));
  }
  g_assert_cmpuint (sum_matches (&file, kp_report_json, "$.functions[*].self_weight"), ==, total);
  g_assert_cmpuint (sum_matches (&file, kp_report_firefox, "$.threads[*].samples.weight[*]"), ==,
                    total);
}

static void
test_exports_weigh_periods (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++)
    check_periods (seed);
}

static void
assert_layers (struct perf_event_attr event, const char *thread, const char *layers,
               const char *gaps)
{
  g_auto (PerfFile) file = perf_file_new_for_event ("x86_64", event);
  const char *const paths[] = { "$.layers.*", "$.gaps[*].id" };
  const char *const expected[] = { layers, gaps };

  perf_file_add_name (&file, PID, thread);
  perf_file_add_sample (&file,
                        event.exclude_host ? PERF_RECORD_MISC_GUEST_USER : PERF_RECORD_MISC_USER,
                        PID, &(guint64){ CODE }, 1);
  for (gsize i = 0; i < G_N_ELEMENTS (paths); i++) {
    g_autoptr (JsonNode) matches = query (&file, kp_report_json, paths[i]);
    g_autofree char *found = json_to_string (matches, FALSE);

    g_assert_cmpstr (found, ==, expected[i]);
  }
}

static void
test_what_was_excluded_is_not_zero (void)
{
  assert_layers ((struct perf_event_attr){ 0 }, "CPU 0/KVM", "[0,0,0,1,0]", "[]");
  assert_layers ((struct perf_event_attr){ .exclude_guest = 1 }, "CPU 0/KVM", "[null,null,0,1,0]",
                 "[\"guest-excluded\"]");
  assert_layers ((struct perf_event_attr){ .exclude_host = 1 }, "CPU 0/KVM", "[1,0,null,null,0]",
                 "[\"host-excluded\"]");
  assert_layers ((struct perf_event_attr){ .exclude_guest = 1, .exclude_kernel = 1 }, "make",
                 "[0,0,null,1,0]", "[]");
  /* A clock's timer fires in a guest whatever the flag says. */
  assert_layers ((struct perf_event_attr){ PERF_TYPE_SOFTWARE, .exclude_guest = 1 }, "CPU 0/KVM",
                 "[0,0,0,1,0]", "[]");
}

static void
test_only_parts_of_one_count_add_up (void)
{
  const KpPerfEvent cycles = { { 0 }, 0, "cycles" };
  const KpPerfEvent user = { { .exclude_kernel = 1 }, 1, "cycles:u" };
  const KpPerfEvent kernel = { { .exclude_user = 1 }, 2, "cycles:k" };
  const KpPerfEvent misses = { { .config = PERF_COUNT_HW_CACHE_MISSES, .exclude_user = 1 },
                               3,
                               "misses:k" };
  const KpPerfEvent big = { { .config = G_GUINT64_CONSTANT (4) << 32 }, 4, "cpu_core/cycles/" };
  const KpPerfEvent little = { { .config = G_GUINT64_CONSTANT (8) << 32 }, 5, "cpu_atom/cycles/" };

  g_assert_true (kp_perf_event_adds_to (&user, &kernel, NULL));
  g_assert_true (kp_perf_event_adds_to (&big, &little, NULL));
  g_assert_false (kp_perf_event_adds_to (&cycles, &user, NULL));
  g_assert_false (kp_perf_event_adds_to (&user, &misses, NULL));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/perf-events/exports-weigh-periods", test_exports_weigh_periods);
  g_test_add_func ("/perf-events/excluded-is-not-zero", test_what_was_excluded_is_not_zero);
  g_test_add_func ("/perf-events/only-parts-add-up", test_only_parts_of_one_count_add_up);
  return g_test_run ();
}
