/* Profiles in which one thing has very many siblings. No report may compare each with each. */
#include "src/profile/facts.h"
#include "src/report/report.h"
#include "tests/unit/caps.h"
#include "tests/unit/profile-file.h"

/* Enough that a search of the siblings breaks the cap, where there is one. */
#define N_SIBLINGS (KP_SANITIZED ? 100 : 100000)

typedef struct {
  const char *before_number;
  const char *after_number;
  gboolean has_many_threads;
  KpEventKind view;
} Shape;

static KpProfile *
build_profile (const Shape *shape)
{
  g_auto (ProfileFile) file = profile_file_new ();

  kp_writer_set_fact (file.writer, KP_FACT_SUMS, "fitted");
  kp_writer_set_fact (file.writer, KP_FACT_WAITS, "all");
  kp_writer_set_fact (file.writer, KP_FACT_IO, "all");
  for (guint i = 1; i <= N_SIBLINGS; i++) {
    const guint id = shape->has_many_threads ? i : 1;
    g_autofree char *name = g_strdup_printf ("thread %u", id);
    g_autofree char *stack = g_strdup_printf ("%s%u%s", shape->before_number,
                                              shape->has_many_threads ? 0 : i, shape->after_number);
    const KpThread thread = { id, id, KP_ROLE_WORKER, name };
    const KpEvent event = { .kind = shape->view,
                            .weight_ns = TICK_NS,
                            .count = 1,
                            .stack = profile_file_add_stack (&file, stack) };

    kp_writer_add_event (file.writer, &thread, &event);
    g_assert_true (!kp_writer_is_full (file.writer) || kp_writer_flush (file.writer, i, NULL));
  }
  return profile_file_finish (&file, 10 * KP_NS_PER_S);
}

static void
test_shape (gconstpointer data)
{
#define AS_FUNCTION(name, write, kind, is_readable, detail) write,
  static const KpReportFunc formats[] = { KP_REPORT_FORMATS (AS_FUNCTION) };
  const Shape *shape = data;
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) selection = NULL;

  /* Each shape has a cap of its own. */
  if (!g_test_subprocess ()) {
    g_test_trap_subprocess (NULL, 0, G_TEST_SUBPROCESS_INHERIT_STDERR);
    g_test_trap_assert_passed ();
    return;
  }
  cap_resources (2048, 60);
  profile = build_profile (shape);
  selection = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (formats); i++) {
    g_autoptr (GString) text = g_string_new (NULL);

    formats[i](selection, shape->view, text);
    g_assert_cmpuint (text->len, >, 0);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_data_func ("/hostile-shapes/callees", &(Shape){ "main;f", "" }, test_shape);
  g_test_add_data_func ("/hostile-shapes/callers", &(Shape){ "f", ";leaf" }, test_shape);
  g_test_add_data_func ("/hostile-shapes/cuts", &(Shape){ "[stack cut: ", "];leaf" }, test_shape);
  g_test_add_data_func ("/hostile-shapes/threads", &(Shape){ "f", "", TRUE }, test_shape);
  g_test_add_data_func ("/hostile-shapes/waiters",
                        &(Shape){ "f", ";fdatasync", TRUE, KP_EVENT_WAIT }, test_shape);
  g_test_add_data_func (
      "/hostile-shapes/submitters",
      &(Shape){ "[guest];[process: ", "];[inferred link];pwrite", FALSE, KP_EVENT_IO }, test_shape);
  return g_test_run ();
}
