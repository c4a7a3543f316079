#include <json-glib/json-glib.h>
#include <string.h>

#include "src/base/error.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

#define HALT "clone3;ioctl;kvm_vcpu_halt_[k]"

static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };
static const KpThread worker = { 2, 11, KP_ROLE_WORKER, "worker" };
static const KpThread other_worker = { 3, 11, KP_ROLE_WORKER, "worker" };

static char *
render (const KpProfile *profile, const KpFilter *filter, KpReportFunc format, KpEventKind view)
{
  g_autoptr (KpSelection) selection =
      kp_selection_new (profile, filter != NULL ? filter : &(KpFilter){ 0 }, NULL);
  GString *text = g_string_new (NULL);

  if (format != NULL)
    format (selection, view, text);
  else
    kp_report_summary (selection, KP_EVENT_CPU, text);
  return g_string_free (text, FALSE);
}

static void
assert_folded (const KpProfile *profile, const KpFilter *filter, KpEventKind view,
               const char *expected)
{
  g_autofree char *folded = render (profile, filter, kp_report_folded, view);

  g_assert_cmpstr (folded, ==, expected);
}

/* @expected: the array of everything that @path matches. */
static void
assert_json (const KpProfile *profile, const KpFilter *filter, const char *path,
             const char *expected)
{
  g_autofree char *text = render (profile, filter, kp_report_json, KP_EVENT_CPU);
  g_autoptr (JsonNode) root = json_from_string (text, NULL);
  g_autoptr (JsonNode) matches = json_path_query (path, root, NULL);
  g_autofree char *found = json_to_string (matches, FALSE);

  g_assert_cmpstr (found, ==, expected);
}

static KpProfile *
build_busy_profile (void)
{
  g_auto (ProfileFile) file = profile_file_new ();

  profile_file_add_ticks (&file, &vcpu, 0, HALT, 50);
  profile_file_add_ticks (&file, &vcpu, 0, HALT ";asm_common_interrupt_[k];net_rx_action_[k]", 4);
  profile_file_add_ticks (&file, &vcpu, KP_NS_PER_S, "[guest];[process: dd];walk_[g];walk_[g]", 20);
  profile_file_add_ticks (&file, &worker, KP_NS_PER_S, "clone3;pwrite", 6);
  profile_file_add_ticks (&file, &other_worker, 2 * KP_NS_PER_S, "clone3;pwrite", 3);
  profile_file_add_ticks (&file, &worker, 2 * KP_NS_PER_S, "[stack cut: copy-ended];memcpy", 1);
  kp_writer_add_lost (file.writer, "cpu", 5);
  return profile_file_finish (&file, 3 * KP_NS_PER_S);
}

static void
test_filters (void)
{
  g_autoptr (KpProfile) profile = build_busy_profile ();
  g_autoptr (GError) error = NULL;

  assert_folded (profile, &(KpFilter){ .roles = 1 << KP_ROLE_WORKER }, KP_EVENT_CPU,
                 "worker;clone3;pwrite 9\nworker;[stack cut: copy-ended];memcpy 1\n");
  assert_folded (profile, &(KpFilter){ "CPU*", .from_ns = KP_NS_PER_S }, KP_EVENT_CPU,
                 "CPU 0/KVM;[guest];[process: dd];walk_[g];walk_[g] 20\n");
  assert_folded (profile, &(KpFilter){ "11", .to_ns = 2 * KP_NS_PER_S }, KP_EVENT_CPU,
                 "worker;clone3;pwrite 6\n");
  assert_json (profile, &(KpFilter){ .from_ns = KP_NS_PER_S }, "$.duration_ns", "[2000000000]");

  g_assert_null (kp_selection_new (profile, &(KpFilter){ "nobody" }, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_NOT_FOUND);
  g_assert_null (kp_selection_new (profile, &(KpFilter){ .from_ns = 3 * KP_NS_PER_S }, NULL));
}

static void
test_json (void)
{
  g_autoptr (KpProfile) profile = build_busy_profile ();

  assert_json (profile, NULL, "$.samples", "[84]");
  assert_json (profile, NULL, "$.lost", "[{\"cpu\":5}]");
  assert_json (profile, NULL, "$.threads[*].samples", "[74,7,3]");
  assert_json (profile, NULL, "$.stacks.complete", "[83]");
  assert_json (profile, NULL, "$.stacks.host",
               "[{\"total\":64,\"complete\":63,\"cut\":{\"copy-ended\":1}}]");
  assert_json (profile, NULL, "$.exits", "[null]");
  assert_json (profile, NULL, "$.budget", "[null]");
}

static void
test_idling_is_no_hotspot (void)
{
  g_autoptr (KpProfile) profile = build_busy_profile ();

  assert_json (
      profile, NULL, "$.layers",
      "[{\"guest-user\":0,\"guest-kernel\":20,\"host-kernel\":4,\"host-user\":10,\"idle\":50}]");
  assert_json (profile, NULL, "$.functions[0,1,2].name", "[\"walk\",\"pwrite\",\"net_rx_action\"]");
  assert_json (profile, NULL, "$.functions[0].total", "[20]");
}

static void
test_every_architectures_idle_loop_is_idle (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;

  profile_file_add_ticks (&file, &vcpu, 0, "[guest];cpu_do_idle_[g]", 1);
  profile_file_add_ticks (&file, &vcpu, 0, "[guest];do_idle_[g];arch_cpu_idle_[g]", 2);
  profile_file_add_ticks (&file, &vcpu, 0, "[guest];default_idle_call_[g]", 4);
  profile_file_add_ticks (&file, &vcpu, 0,
                          "[guest];default_idle_call_[g];el1h_64_irq_[g];handle_softirqs_[g]", 8);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  assert_json (profile, NULL, "$.layers.*", "[0,8,0,0,7]");
}

static void
test_nameless_code (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;

  for (guint64 offset = 0x120; offset < 0x123; offset++) {
    const KpFrame frame = { KP_FRAME_CODE, KP_LAYER_HOST_USER,
                            NULL,          .mapping = { "/usr/bin/qemu" },
                            offset,        0x100 };

    kp_writer_add_event (
        file.writer, &worker,
        &(KpEvent){ .count = 1, .stack = kp_writer_add_stack (file.writer, &frame, 1) });
  }
  profile = profile_file_finish (&file, KP_NS_PER_S);
  assert_folded (profile, NULL, KP_EVENT_CPU, "worker;qemu+0x100 3\n");
}

static void
test_names_stay_text (void)
{
  static const KpReportFunc formats[] = { kp_report_text, kp_report_json, kp_report_folded, NULL };
  const char *hostile = "\033[2J\xff;[guest]\n";
  const KpFrame frames[] = {
    kp_frame_marker (KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, "a];[exit: b"),
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, "f_[k]", .mapping = { hostile, hostile } },
  };
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;

  kp_writer_set_fact (file.writer, KP_FACT_NAME, "%s", hostile);
  kp_writer_set_fact (file.writer, hostile, "%s", hostile);
  kp_writer_set_gap (file.writer, &(KpGap){ hostile, hostile, hostile });
  kp_writer_add_event (file.writer, &(KpThread){ 1, 1, KP_ROLE_MAIN, "[guest]" },
                       &(KpEvent){ .weight_ns = 1,
                                   .count = 1,
                                   .stack = kp_writer_add_stack (file.writer, frames, 2) });
  profile = profile_file_finish (&file, KP_NS_PER_S);

  assert_folded (profile, NULL, KP_EVENT_CPU,
                 "\\x5bguest\\x5d;[process: a\\x5d\\x3b\\x5bexit: b];f_\\x5bk\\x5d 1\n");
  for (gsize i = 0; i < G_N_ELEMENTS (formats); i++) {
    g_autofree char *text = render (profile, NULL, formats[i], KP_EVENT_CPU);

    /* Folded stacks hold no facts or paths, and are compared whole above. */
    g_assert_true (formats[i] == kp_report_folded || strstr (text, "[2J") != NULL);
    g_assert_true (g_utf8_validate (text, -1, NULL));
    g_assert_null (strchr (text, '\033'));
  }
}

static void
add_budget (ProfileFile *file, const KpThread *thread, const char *part, guint64 ms)
{
  kp_writer_add_tally (file->writer, thread, &(KpTallyKey){ KP_TALLY_BUDGET, part },
                       &(KpHistogram){ .sum = ms * KP_NS_PER_MS });
}

static void
add_wait (ProfileFile *file, const KpThread *thread, const char *folded, guint flags,
          guint64 from_ms, guint64 ms)
{
  kp_writer_add_event (file->writer, thread,
                       &(KpEvent){ from_ms * KP_NS_PER_MS, ms * KP_NS_PER_MS, ms * KP_NS_PER_MS, 1,
                                   profile_file_add_stack (file, folded), .kind = KP_EVENT_WAIT,
                                   .flags = flags });
}

static void
add_exits (ProfileFile *file, const KpThread *thread, const char *reason, guint64 code, guint count,
           guint64 each_ns)
{
  KpHistogram latency = { 0 };

  for (guint i = 0; i < count; i++)
    kp_histogram_add (&latency, each_ns);
  kp_writer_add_tally (file->writer, thread, &(KpTallyKey){ KP_TALLY_EXIT, reason, code },
                       &latency);
}

/* Two seconds of a VM with @n_vcpus, in which everything was measured. */
static KpProfile *
build_waiting_profile (guint n_vcpus)
{
  g_auto (ProfileFile) file = profile_file_new ();

  kp_writer_set_fact (file.writer, KP_FACT_SUMS, "fitted");
  kp_writer_set_fact (file.writer, KP_FACT_WAITS, "timed");
  kp_writer_set_fact (file.writer, KP_FACT_EXITS, "counted");
  for (guint second = 0; second < 2; second++) {
    for (guint i = 0; i < n_vcpus; i++) {
      g_autofree char *name = g_strdup_printf ("CPU %u/KVM", i);
      g_autofree char *stack = g_strdup_printf ("[guest];%0100u_[g]", i);
      const KpThread thread = { 10 + i, 10 + i, KP_ROLE_VCPU, name };

      add_budget (&file, &thread, KP_BUDGET_WALL, 1000);
      add_budget (&file, &thread, KP_BUDGET_GUEST, 400);
      add_budget (&file, &thread, KP_BUDGET_IDLE, 590);
      add_exits (&file, &thread, second == 0 ? "IO" : "0x999", second == 0 ? 0x7b : 0x999, 10,
                 1000 + second);
      profile_file_add_ticks (&file, &thread, 0, stack, 3);
      profile_file_add_ticks (&file, &thread, 0, "[guest];main_[u]", 1);
    }
    kp_writer_add_tally (file.writer, NULL,
                         &(KpTallyKey){ KP_TALLY_EXIT_PORT, "IO", 0x80,
                                        .stack = profile_file_add_stack (&file, "write_port_[g]") },
                         &(KpHistogram){ 5, 50 });
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  add_wait (&file, &worker, "pwrite;vfs_write_[k];balance_dirty_pages.isra.0_[k]", 0, 500, 1000);
  add_wait (&file, &worker, "qemu_mutex_lock_iothread_impl;pthread_mutex_lock", 0, 0, 100);
  add_wait (&file, &other_worker, "pthread_cond_timedwait", KP_EVENT_IDLE, 0, 2000);
  return profile_file_finish (&file, 2 * KP_NS_PER_S);
}

static void
test_budget (void)
{
  g_autoptr (KpProfile) profile = build_waiting_profile (1);

  assert_json (profile, NULL, "$.budget[0].guest_user_ns", "[200000000]");
  assert_json (profile, NULL, "$.budget[0].guest_kernel_ns", "[600000000]");
  assert_json (profile, NULL, "$.budget[0].unaccounted_ns", "[20000000]");
  assert_json (profile, &(KpFilter){ .from_ns = KP_NS_PER_S }, "$.budget[0].wall_ns",
               "[1000000000]");
  /* That second has guest time, but no sample to split it by. */
  assert_json (profile, &(KpFilter){ .from_ns = KP_NS_PER_S }, "$.budget[0].guest_user_ns",
               "[null]");
}

static void
test_waits (void)
{
  g_autoptr (KpProfile) profile = build_waiting_profile (1);

  assert_json (profile, NULL, "$.waits[*].cause", "[\"dirty-limit\",\"global-lock\"]");
  assert_folded (profile, &(KpFilter){ .from_ns = 1200 * KP_NS_PER_MS }, KP_EVENT_WAIT,
                 "worker;pwrite;vfs_write_[k];balance_dirty_pages.isra.0_[k] 300000\n"
                 "worker;[idle];pthread_cond_timedwait 800000\n");
}

static void
test_exits (void)
{
  g_autoptr (KpProfile) profile = build_waiting_profile (2);

  assert_json (profile, NULL, "$.exits[*].reason", "[\"0x999\",\"IO\"]");
  assert_json (profile, NULL, "$.exits[1].time_ns", "[20000]");
  assert_json (profile, NULL, "$.exits[1].vcpus[*].count", "[10,10]");
  assert_json (
      profile, NULL, "$.exits[1].places",
      "[[{\"access\":\"port\",\"address\":\"0x80\",\"name\":\"I/O delay\",\"function\":\"write_port\",\"count\":10,\"time_ns\":100}]]");
}

static void
test_summary_fits_the_screen (void)
{
  g_autoptr (KpProfile) profile = build_waiting_profile (64);
  g_autofree char *text = render (profile, NULL, NULL, KP_EVENT_CPU);
  g_auto (GStrv) lines = g_strsplit (text, "\n", -1);

  g_assert_cmpuint (g_strv_length (lines), <=, KP_SCREEN_ROWS);
  for (char **line = lines; *line != NULL; line++)
    g_assert_cmpint (g_utf8_strlen (*line, -1), <=, KP_SCREEN_COLUMNS);
  g_assert_nonnull (strstr (text, "\nvCPUs (64) "));
  g_assert_true (g_str_has_suffix (text,
                                   "Whole stacks: 100% of 384 guest-kernel, 0% of 128 guest-user.\n"
                                   "Lost samples: none.\nNext: kvmprof report FILE\n"));
}

static void
test_figures (void)
{
  g_assert_cmpstr (kp_figure_count (1234567).text, ==, "1,234,567");
  g_assert_cmpstr (kp_figure_time (999960).text, ==, "1.0 ms");
  g_assert_cmpstr (kp_figure_bytes (1536).text, ==, "1.5 KiB");
  g_assert_cmpstr (kp_figure_share (99999, 100000).text, ==, "99.9%");
  g_assert_cmpstr (kp_figure_share (1, 100000).text, ==, "<0.1%");
  g_assert_cmpstr (kp_figure_share (0, 0).text, ==, "-");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/report/filters", test_filters);
  g_test_add_func ("/report/json", test_json);
  g_test_add_func ("/report/idling-is-no-hotspot", test_idling_is_no_hotspot);
  g_test_add_func ("/report/idle-loops", test_every_architectures_idle_loop_is_idle);
  g_test_add_func ("/report/nameless-code", test_nameless_code);
  g_test_add_func ("/report/names-stay-text", test_names_stay_text);
  g_test_add_func ("/report/budget", test_budget);
  g_test_add_func ("/report/waits", test_waits);
  g_test_add_func ("/report/exits", test_exits);
  g_test_add_func ("/report/summary-fits-the-screen", test_summary_fits_the_screen);
  g_test_add_func ("/report/figures", test_figures);
  return g_test_run ();
}
