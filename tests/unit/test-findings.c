/* What no lab guest shows: the edges of the rules, and names meant to do harm. */
#include "src/analysis/findings/findings.h"
#include "src/analysis/io-limit.h"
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
  guint behind_idle_percent; /* Of the time, and part of the queueing. */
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
  kp_writer_set_fact (file.writer, KP_FACT_SHARED_CPUS, "0-2");
  for (guint second = 1; second <= story.seconds; second++) {
    profile_file_add_budget (&file, &vcpu, KP_BUDGET_RUN_QUEUE, queued_ns);
    kp_writer_add_tally (
        file.writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, story.rival, story.rival_pid },
        &(KpHistogram){ 1, queued_ns - KP_NS_PER_S / 100 * story.behind_idle_percent });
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
assert_first_finding (Story story, const char *id)
{
  g_autoptr (KpProfile) profile = build (story);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (KpFindings) findings = kp_findings_new (all);

  g_assert_cmpuint (findings->list->len, ==, 1);
  g_assert_cmpstr (((const KpFinding *) findings->list->pdata[0])->id, ==, id);
}

static void
test_every_rival_counts (void)
{
  assert_first_finding ((Story){ 5, 60, "kvmprof", PID + 1 }, "profiler-overhead");
  assert_first_finding ((Story){ 5, 60, "kvmprof-reader", PID + 1 }, "profiler-overhead");
  assert_first_finding ((Story){ 5, 30, "worker", PID }, "cpu-contention");
}

static void
test_known_rival_is_no_mystery (void)
{
  assert_first_finding ((Story){ 5, 21, "hog", .behind_idle_percent = 2 }, "cpu-contention");
  assert_first_finding ((Story){ 5, 21, "hog", .behind_idle_percent = 12 }, "unexplained-loss");
  g_assert_cmpint (judge ((Story){ 5, 19, "hog" }), ==, KP_VERDICT_HEALTHY);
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
                    ((const char *[]){ "virsh", "vcpupin", name, "0", "0-2", "--live", NULL }));
  kp_report_summary (all, KP_EVENT_CPU, summary);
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
  g_assert_cmpuint (kp_findings_find (findings, "guest-busy")->proof.stacks->len, >, 0);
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

  g_assert_true (g_str_has_prefix (dominant, "guest-busy: No host cause was found: "));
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

  g_assert_cmpstr (found, ==,
                   "guest-busy: No host cause was found: the guest itself kept 0.8 vCPUs busy.\n");
}

/* Five seconds of a vCPU, of which it loses a share in one way. It is idle for the rest. */
typedef struct {
  const char *part;
  guint percent;
  const char *stack;  /* (nullable): of its waits. */
  const char *reason; /* (nullable): of its exits, */
  guint64 each_ns;    /* how long each takes, */
  const char *access; /* (nullable): and their tally of places. */
  guint64 address;
  const char *facts[4][2];
} Loss;

static void
add_exits (ProfileFile *file, const Loss *loss, guint64 time_ns)
{
  KpHistogram exits = { time_ns / loss->each_ns, time_ns };

  exits.buckets[kp_histogram_bucket (loss->each_ns)] = exits.count;
  kp_writer_add_tally (file->writer, &vcpu, &(KpTallyKey){ KP_TALLY_EXIT, loss->reason }, &exits);
  kp_writer_add_tally (file->writer, &vcpu,
                       &(KpTallyKey){ loss->access != NULL ? loss->access : KP_TALLY_EXIT_SITE,
                                      loss->reason, loss->address },
                       &(KpHistogram){ exits.count, exits.sum });
}

/* Fails unless the summary, on one line, matches @pattern. */
static void
assert_summary (Loss loss, const char *pattern)
{
  const guint64 lost_ns = KP_NS_PER_S / 100 * loss.percent;
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (GString) summary = g_string_new (NULL);
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;

  kp_writer_set_fact (file.writer, KP_FACT_SUMS, "fitted");
  if (loss.reason != NULL)
    kp_writer_set_fact (file.writer, KP_FACT_EXITS, "counted");
  for (gsize i = 0; i < G_N_ELEMENTS (loss.facts) && loss.facts[i][0] != NULL; i++)
    kp_writer_set_fact (file.writer, loss.facts[i][0], "%s", loss.facts[i][1]);
  for (guint second = 0; second < 5; second++) {
    profile_file_add_budget (&file, &vcpu, loss.part, lost_ns);
    if (loss.stack != NULL)
      kp_writer_add_event (file.writer, &vcpu,
                           &(KpEvent){ second * KP_NS_PER_S, KP_NS_PER_S, lost_ns, 50,
                                       profile_file_add_stack (&file, loss.stack),
                                       .kind = KP_EVENT_WAIT });
    if (loss.reason != NULL)
      add_exits (&file, &loss, lost_ns);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  profile = profile_file_finish (&file, 5 * KP_NS_PER_S);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  kp_report_summary (all, KP_EVENT_CPU, summary);
  g_string_replace (summary, "\n  ", " ", 0);
  if (!g_regex_match_simple (pattern, summary->str, G_REGEX_DOTALL, 0))
    g_error ("No '%s' in:\n%s", pattern, summary->str);
}

/* No emulated CPU detects a split lock, so this stack is from Linux's source. */
static void
test_split_locks (void)
{
  assert_summary (
      (Loss){ KP_BUDGET_BLOCKED, 40,
              "[guest];[exit: EXCEPTION_NMI];kvm_cpu_exec;handle_exception_nmi_[k];"
              "handle_guest_split_lock_[k];split_lock_warn_[k];msleep_interruptible_[k]" },
      "^Lost: 40.0% of vCPU time.*1. split-lock: .*40.0%(?!.*unexplained)");
}

static void
test_loss_without_a_cause_is_a_finding (void)
{
  assert_summary (
      (Loss){ KP_BUDGET_BLOCKED, 15, "kvm_cpu_exec;novel_call_[k]" },
      "1. unexplained-loss: .*15.0%.*blocked.*Stack: CPU 0/KVM > kvm_cpu_exec > novel_call");
  assert_summary ((Loss){ KP_BUDGET_RUN_QUEUE, 25 },
                  "1. unexplained-loss: .*25.0%.*waiting for a host CPU");
  assert_summary ((Loss){ KP_BUDGET_RUN_QUEUE, 5 },
                  "Nothing stands out. Checked: .*Not checked: .*the network");
}

static void
test_brief_stops_add_up (void)
{
  assert_summary ((Loss){ KP_BUDGET_BLOCKED, 50, "ioctl;get_signal_[k];do_signal_stop_[k]" },
                  "^Lost: 0% of vCPU time.*stopped for 2.5 s.*1. vm-stalled: .*under a second");
}

static void
test_health_needs_the_important_checks (void)
{
  assert_summary ((Loss){ KP_BUDGET_RUNNING, 50 },
                  "No verdict: no host cause was found.*Not checked: exits");
  assert_summary ((Loss){ KP_BUDGET_RUNNING, 1 }, "Nothing stands out.*Not checked: exits");
  assert_summary ((Loss){ KP_BUDGET_GUEST, 1,
                          .facts = { { "disk.0.name", "vda" }, { "disk.0.aio", "native" } } },
                  "disk waits unmeasured.*No verdict.*Not checked: disk requests");
  assert_summary ((Loss){ KP_BUDGET_GUEST, 1,
                          .facts = { { "disk.0.name", "vda" }, { "disk.0.aio", "threads" } } },
                  "Nothing stands out");
}

static void
test_slow_exits_are_no_storm (void)
{
  assert_summary ((Loss){ KP_BUDGET_KVM, 60, .reason = "IOIO", 200 * KP_NS_PER_MS },
                  "1. unexplained-loss: .*in exits");
}

static void
test_cure_fits_the_exit (void)
{
  static const struct {
    const char *reason, *access;
    guint64 address;
    const char *assist, *cure;
  } cases[] = {
    { "MSR_WRITE", KP_TALLY_EXIT_MSR, 0x6e0, "N", "its timer(?!.*APICv)" },
    { "MSR", KP_TALLY_EXIT_MSR, 0x830, "N", "interrupt each other.*AVIC.*is off" },
    { "MSR", KP_TALLY_EXIT_MSR, 0x830, "Y", "interrupt each other(?!.*APICv)" },
    { "APIC_WRITE", NULL, 0, "Y", "interrupt each other(?!.*APICv)" },
    { "AVIC_INCOMPLETE_IPI", NULL, 0, "Y", "interrupt each other" },
    { "PREEMPTION_TIMER", NULL, 0, "Y", "its timer" },
    { "IDLE_HLT", NULL, 0, "Y", "cpuidle-haltpoll force=Y" },
    { "IOIO", KP_TALLY_EXIT_PORT, 0xc050, "Y", "driving a device" },
    { "NPF", KP_TALLY_EXIT_MMIO, 0xfe003000, "Y", "driving a device" },
    { "EPT_VIOLATION", NULL, 0, "Y", "hugepages" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *pattern = g_strconcat ("1. exit-storm: .*Remedy: .*", cases[i].cure, NULL);

    assert_summary ((Loss){ KP_BUDGET_KVM,
                            60,
                            NULL,
                            cases[i].reason,
                            2000,
                            cases[i].access,
                            cases[i].address,
                            { { KP_FACT_APIC_ASSIST, cases[i].assist } } },
                    pattern);
  }
}

static const char *
find_io_limit (const char *devices, const char *limits)
{
  g_autoptr (KpProfile) profile = kp_profile_new ();
  KpDiskUse disk = { profile, .has_host_side = TRUE };

  disk.ops[KP_DISK_WRITE].latency.count = 100;
  kp_profile_set_fact (profile, "disk.0.devices", devices);
  kp_profile_set_fact (profile, "cgroup.0.path", "/vm");
  kp_profile_set_fact (profile, "cgroup.0.io.max", limits);
  return kp_io_limit_find (&disk, 5 * KP_NS_PER_S, 0, 0).key;
}

/* The disk makes 20 writes a second. */
static void
test_io_limit_must_be_the_disks_and_be_hit (void)
{
  g_assert_cmpstr (find_io_limit ("253:0,8:0", "8:16 riops=1 wiops=max,8:0 riops=5 wiops=20"), ==,
                   "wiops");
  g_assert_cmpstr (find_io_limit ("253:0,8:0", "8:16 riops=max wiops=20"), ==, NULL);
  g_assert_cmpstr (find_io_limit ("253:0,8:0", "8:0 riops=20 wiops=500"), ==, NULL);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/findings/configuration-alone-is-no-finding",
                   test_configuration_alone_is_no_finding);
  g_test_add_func ("/findings/too-short-gets-no-guess", test_too_short_gets_no_guess);
  g_test_add_func ("/findings/every-rival-counts", test_every_rival_counts);
  g_test_add_func ("/findings/known-rival-is-no-mystery", test_known_rival_is_no_mystery);
  g_test_add_func ("/findings/no-budget-is-not-health", test_no_budget_is_not_health);
  g_test_add_func ("/findings/names-stay-text", test_names_stay_text);
  g_test_add_func ("/findings/clone-is-its-own-proof", test_clone_is_its_own_proof);
  g_test_add_func ("/findings/sleepless-vcpu-is-not-healthy", test_sleepless_vcpu_is_not_healthy);
  g_test_add_func ("/findings/busy-guest-without-samples", test_busy_guest_without_samples);
  g_test_add_func ("/findings/split-locks", test_split_locks);
  g_test_add_func ("/findings/loss-without-a-cause-is-a-finding",
                   test_loss_without_a_cause_is_a_finding);
  g_test_add_func ("/findings/brief-stops-add-up", test_brief_stops_add_up);
  g_test_add_func ("/findings/health-needs-the-important-checks",
                   test_health_needs_the_important_checks);
  g_test_add_func ("/findings/slow-exits-are-no-storm", test_slow_exits_are_no_storm);
  g_test_add_func ("/findings/cure-fits-the-exit", test_cure_fits_the_exit);
  g_test_add_func ("/findings/io-limit-must-be-the-disks-and-be-hit",
                   test_io_limit_must_be_the_disks_and_be_hit);
  return g_test_run ();
}
