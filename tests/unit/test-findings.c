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
  g_autoptr (KpProfile) profile = build ((Story){ 5, 60, "\033[2Jhog\n", .name = name });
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
  return g_test_run ();
}
