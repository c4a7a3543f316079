/* What no lab guest shows: the edges of the rules, and names meant to do harm. */
#include "src/analysis/findings/findings.h"
#include "src/profile/facts.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

#define PID 77

static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };

typedef struct {
  guint seconds;
  guint queued_percent;
  const char *rival;
  guint rival_pid;
  const char *name;
} Story;

static KpProfile *
build (Story story)
{
  g_auto (ProfileFile) file = profile_file_new ();
  const guint64 queued_ns = KP_NS_PER_S / 100 * story.queued_percent;

  kp_writer_set_fact (file.writer, KP_FACT_NAME, "%s", story.name != NULL ? story.name : "vm1");
  kp_writer_set_fact (file.writer, KP_FACT_PID, "%d", PID);
  kp_writer_set_fact (file.writer, KP_FACT_LIBVIRT, "qemu:///system");
  kp_writer_set_fact (file.writer, KP_FACT_PINNING, "10=1");
  kp_writer_set_fact (file.writer, KP_FACT_HOST_CPUS, "0-3");
  for (guint second = 1; second <= story.seconds; second++) {
    profile_file_add_budget (&file, &vcpu, KP_BUDGET_RUN_QUEUE, queued_ns);
    kp_writer_add_tally (file.writer, NULL,
                         &(KpTallyKey){ KP_TALLY_RIVAL, story.rival, story.rival_pid },
                         &(KpHistogram){ 1, queued_ns });
    kp_writer_flush (file.writer, second * KP_NS_PER_S, NULL);
  }
  return profile_file_finish (&file, story.seconds * KP_NS_PER_S);
}

static KpVerdict
judge (Story story)
{
  g_autoptr (KpProfile) profile = build (story);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpFindings) findings = kp_findings_new (all);

  return findings->verdict;
}

static void
test_configuration_alone_is_no_finding (void)
{
  g_assert_cmpint (judge ((Story){ 5, 2, "hog" }), ==, KP_VERDICT_HEALTHY);
  g_assert_cmpint (judge ((Story){ 5, 30, "hog" }), ==, KP_VERDICT_FINDINGS);
}

static void
test_too_short_gets_no_guess (void)
{
  g_assert_cmpint (judge ((Story){ 2, 90, "hog" }), ==, KP_VERDICT_TOO_SHORT);
  g_assert_cmpint (judge ((Story){ 3, 90, "hog" }), ==, KP_VERDICT_FINDINGS);
}

static void
test_who_counts_as_a_rival (void)
{
  g_assert_cmpint (judge ((Story){ 5, 60, "kvmprof" }), ==, KP_VERDICT_HEALTHY);
  g_assert_cmpint (judge ((Story){ 5, 30, "worker", PID }), ==, KP_VERDICT_HEALTHY);
  g_assert_cmpint (judge ((Story){ 5, 60, "worker", PID }), ==, KP_VERDICT_FINDINGS);
}

static void
test_no_budget_is_not_health (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = profile_file_finish (&file, 5 * KP_NS_PER_S);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpFindings) findings = kp_findings_new (all);

  g_assert_cmpint (findings->verdict, ==, KP_VERDICT_UNMEASURED);
}

static void
test_names_stay_text (void)
{
  const char *name = "a'; rm -rf $HOME #";
  g_autoptr (KpProfile) profile = build ((Story){ 5, 60, "\033[2Jhog\n", PID + 1, .name = name });
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpFindings) findings = kp_findings_new (all);
  g_autoptr (GString) summary = g_string_new (NULL);
  g_auto (GStrv) argv = NULL;

  g_assert_true (g_shell_parse_argv (kp_findings_find (findings, "cpu-contention")->command, NULL,
                                     &argv, NULL));
  g_assert_cmpstrv (argv,
                    ((const char *[]){ "virsh", "vcpupin", name, "0", "0-3", "--live", NULL }));
  kp_report_summary (all, summary);
  g_assert_nonnull (strstr (summary->str, "\\x1b[2Jhog\\x0a"));
  g_assert_null (strchr (summary->str, '\033'));
}

static void
test_clone_is_its_own_proof (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autoptr (KpFindings) findings = NULL;

  profile_file_add_ticks (&file, &vcpu, 0, "[guest];[process: dd];copy.isra.0_[g]", 300);
  profile = profile_file_finish (&file, 3 * KP_NS_PER_S);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  findings = kp_findings_new (all);
  g_assert_nonnull (kp_findings_find (findings, "guest-busy")->proof);
}

/* A vCPU's time, in percent. It is idle for the rest. */
typedef struct {
  guint guest, kvm, queued;
  gboolean lacks_samples;
} Shares;

/* Returns: (transfer full): each finding's id and sentence, a line each. */
static char *
find_in_shares (Shares shares)
{
  const char *const parts[] = { KP_BUDGET_WALL, KP_BUDGET_GUEST, KP_BUDGET_KVM, KP_BUDGET_RUN_QUEUE,
                                KP_BUDGET_IDLE };
  const guint percents[] = { 100, shares.guest, shares.kvm, shares.queued,
                             100 - shares.guest - shares.kvm - shares.queued };
  const guint64 percent_ns = 5 * KP_NS_PER_S / 100;
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autoptr (KpFindings) findings = NULL;
  GString *text = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    kp_writer_add_tally (file.writer, &vcpu, &(KpTallyKey){ KP_TALLY_BUDGET, parts[i] },
                         &(KpHistogram){ .sum = percents[i] * percent_ns });
  kp_writer_add_tally (file.writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, "hog", 1 },
                       &(KpHistogram){ 1, shares.queued * percent_ns });
  if (!shares.lacks_samples)
    profile_file_add_ticks (&file, &vcpu, 0, "[guest];[process: dd];read_zero_[g]",
                            shares.guest * 5);
  profile = profile_file_finish (&file, 100 * percent_ns);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  findings = kp_findings_new (all);
  for (guint i = 0; i < findings->list->len; i++) {
    const KpFinding *finding = g_ptr_array_index (findings->list, i);

    g_string_append_printf (text, "%s: %s\n", finding->id, finding->summary);
  }
  return g_string_free (text, FALSE);
}

static void
test_sleepless_vcpu_is_not_healthy (void)
{
  g_autofree char *dominant = find_in_shares ((Shares){ 80, 5, 5 });
  g_autofree char *sleepless = find_in_shares ((Shares){ 67, 15, 18 });
  g_autofree char *resting = find_in_shares ((Shares){ 67, 10, 5 });
  g_autofree char *starved = find_in_shares ((Shares){ 60, 10, 30 });

  g_assert_true (g_str_has_prefix (dominant, "guest-busy: The host is not the cause: "));
  g_assert_cmpstr (sleepless, ==,
                   "guest-busy: The guest itself kept 0.7 vCPUs busy, most of all dd, in "
                   "read_zero.\n");
  g_assert_cmpstr (resting, ==, "");
  g_assert_true (g_str_has_prefix (starved, "cpu-contention: "));
  g_assert_null (strstr (starved, "guest-busy"));
}

/* As in top's first seconds, when the samples still wait for the host's symbols. */
static void
test_busy_guest_without_samples (void)
{
  g_autofree char *found = find_in_shares ((Shares){ 80, 15, 5, .lacks_samples = TRUE });

  g_assert_cmpstr (
      found, ==, "guest-busy: The host is not the cause: the guest itself kept 0.8 vCPUs busy.\n");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/findings/configuration-alone-is-no-finding",
                   test_configuration_alone_is_no_finding);
  g_test_add_func ("/findings/too-short-gets-no-guess", test_too_short_gets_no_guess);
  g_test_add_func ("/findings/who-counts-as-a-rival", test_who_counts_as_a_rival);
  g_test_add_func ("/findings/no-budget-is-not-health", test_no_budget_is_not_health);
  g_test_add_func ("/findings/names-stay-text", test_names_stay_text);
  g_test_add_func ("/findings/clone-is-its-own-proof", test_clone_is_its_own_proof);
  g_test_add_func ("/findings/sleepless-vcpu-is-not-healthy", test_sleepless_vcpu_is_not_healthy);
  g_test_add_func ("/findings/busy-guest-without-samples", test_busy_guest_without_samples);
  return g_test_run ();
}
