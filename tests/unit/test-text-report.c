/* What the text report shows of a profile, in what order, and what it leaves out. */
#include <string.h>

#include "src/analysis/gist.h"
#include "src/arch/exit-meanings.h"
#include "src/arch/exit-reasons.h"
#include "src/profile/facts.h"
#include "src/profile/tallies.h"
#include "src/report/layout.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

#define N_SEEDS 8
#define SECONDS 4

static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };

static KpSelection *
select_all (const KpProfile *profile)
{
  return kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
}

static char *
render (const KpProfile *profile, KpReportFunc format)
{
  g_autoptr (KpSelection) all = select_all (profile);
  GString *text = g_string_new (NULL);

  format (all, KP_EVENT_CPU, text);
  return g_string_free (text, FALSE);
}

static void
assert_has (const char *text, const char *pattern)
{
  if (!g_regex_match_simple (pattern, text, G_REGEX_MULTILINE, 0))
    g_error ("No /%s/ in:\n%s", pattern, text);
}

static void
assert_gist (const char *folded, KpEventKind view, const char *expected)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autofree char *gist = NULL;

  profile_file_add_ticks (&file, &vcpu, 0, folded, 1);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  all = select_all (profile);
  gist = kp_gist_describe (
      kp_selection_get_functions (all),
      ((const KpStackTotal *) kp_selection_get_stacks (all, KP_EVENT_CPU)->pdata[0])->stack, view,
      FALSE);
  g_assert_cmpstr (gist, ==, expected);
}

static void
test_telling_frames (void)
{
  assert_gist ("a;b;c;d;__x64_sys_write_[k];e_[k];f_[k];g_[k]", KP_EVENT_CPU,
               " ... c > d ... f_[k] > g_[k]");
  assert_gist ("[guest];[process: dd];a_[g];__x64_sys_read_[g];b_[g];c_[g];[exit: MSR];"
               "clone;kvm_cpu_exec;kvm_vcpu_ioctl;ioctl;__x64_sys_ioctl_[k];d_[k];e_[k]",
               KP_EVENT_CPU,
               " > [process: dd] ... __x64_sys_read_[g] ... c_[g] > [exit: MSR] ... d_[k] > e_[k]");
  assert_gist ("a_[k];b_[k];c_[k];schedule_[k];__schedule_[k]", KP_EVENT_WAIT,
               " ... b_[k] > c_[k]");
  assert_gist ("a_[k];schedule_[k];__schedule_[k]", KP_EVENT_CPU,
               " ... schedule_[k] > __schedule_[k]");
  assert_gist ("[stack cut: too-deep];a", KP_EVENT_CPU, " > [stack cut: too-deep] > a");
}

static void
test_callers_that_tie_are_one_row (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autofree char *text = NULL;

  profile_file_add_ticks (&file, &vcpu, 0, "clone;start_thread;z;y;x;write;w", 75);
  profile_file_add_ticks (&file, &vcpu, 0, "clone;start_thread;z;y;x;flush;f;flush;f", 25);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  text = render (profile, kp_report_text);
  assert_has (text,
              "^Functions with all that they call, as shares of the 1.0 s of busy CPU time\n"
              "  100%  z \\.\\.\\. x\n 75.0%  write \\.\\.\\. w\n 25.0%  flush \\.\\.\\. f\n\n");
  assert_has (text,
              "^ 75.0%  CPU 0/KVM \\.\\.\\. write > w\n 25.0%  CPU 0/KVM \\.\\.\\. flush > f\n");
}

static void
add_rival (ProfileFile *file, const char *name, guint pid, guint64 time_ms)
{
  kp_writer_add_tally (file->writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, name, pid },
                       &(KpHistogram){ .sum = time_ms * KP_NS_PER_MS });
}

static void
test_who_took_the_cpus (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autofree char *text = NULL;

  kp_writer_set_fact (file.writer, KP_FACT_PID, "9");
  add_rival (&file, "worker", 9, 100);
  add_rival (&file, "make", 20, 250);
  add_rival (&file, "kvmprof-reader", 30, 150);
  add_rival (&file, "make", 21, 250);
  add_rival (&file, KP_RIVAL_OTHERS, 0, 250);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  text = render (profile, kp_report_text);
  assert_has (text, "^Who took the VM's CPUs, as shares of the 1.0 s .*\n"
                    " 50.0% +500 ms  make\n 25.0% +250 ms  many small tasks\n"
                    " 15.0% +150 ms  kvmprof itself\n 10.0% +100 ms  this VM's other threads\n");
}

static void
test_threads_of_one_name (void)
{
  static const KpThread threads[] = {
    { 1, 10, KP_ROLE_MAIN, "kvm" },     { 2, 11, KP_ROLE_VCPU, "kvm" },
    { 3, 12, KP_ROLE_IOTHREAD, "kvm" }, { 4, 13, KP_ROLE_IOTHREAD, "kvm" },
    { 5, 14, KP_ROLE_WORKER, "kvm" },   { 6, 15, KP_ROLE_WORKER, "kvm" },
    { 7, 16, KP_ROLE_OTHER, "pit" },    { 8, 17, KP_ROLE_OTHER, "rcu" },
  };
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autofree char *text = NULL;

  for (guint i = 0; i < G_N_ELEMENTS (threads); i++)
    profile_file_add_budget (&file, &threads[i], KP_BUDGET_RUNNING,
                             threads[i].role != KP_ROLE_OTHER ? KP_NS_PER_S / (i + 1) : 0);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  text = render (profile, kp_report_text);
  assert_has (text, "^kvm \\(vcpu 11\\) .*\nkvm \\(main\\) .*\nkvm \\(worker\\) \\(2\\) .*\n"
                    "kvm \\(iothread 12\\) .*\nkvm \\(iothread 13\\) .*\nIdle: pit, rcu\n");
}

/* Far more of everything than fits. Returns: the number of its functions that ever ran. */
static guint
fill (ProfileFile *file, GRand *random)
{
  const guint n_threads = g_rand_int_range (random, 20, 200);

  kp_writer_set_fact (file->writer, KP_FACT_WAITS, "timed");
  for (guint i = 1; i <= n_threads; i++) {
    g_autofree char *name = g_strdup_printf ("name %u", i);
    g_autofree char *stack =
        g_strdup_printf ("outer%u_[g];%0*u_[g]", i % 7, g_rand_int_range (random, 4, 60), i);
    const KpThread thread = { i, i, g_rand_int_range (random, 0, KP_N_ROLES), name };

    for (guint second = 0; second < SECONDS; second++)
      profile_file_add_budget (file, &thread, KP_BUDGET_RUN_QUEUE,
                               g_rand_int_range (random, 0, KP_NS_PER_S));
    profile_file_add_process_ticks (file, &thread, 0, &(ProfileProcess){ name, i }, stack,
                                    g_rand_int_range (random, 1, 9));
    add_rival (file, name, i, g_rand_int_range (random, 1000, 4000));
  }
  return n_threads;
}

/* Returns: the rows that the table under @title shows, with those that it says it leaves out. */
static guint
count_rows (const char *text, const char *title, guint n_heading_lines)
{
  g_auto (GStrv) lines = g_strsplit (strstr (text, title), "\n", -1);
  guint n_rows = 0;

  for (char **line = lines + n_heading_lines; **line != '\0'; line++)
    n_rows += g_str_has_prefix (*line, "  And ") ? g_ascii_strtoull (*line + 6, NULL, 10) : 1;
  return n_rows;
}

static void
test_any_profile_fits (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) random = g_rand_new_with_seed (seed);
    g_auto (ProfileFile) file = profile_file_new ();
    const guint n_rows = fill (&file, random);
    g_autoptr (KpProfile) profile = profile_file_finish (&file, SECONDS * KP_NS_PER_S);
    g_autofree char *text = render (profile, kp_report_text),
                    *full = render (profile, kp_report_full);
    g_autofree char *summary = NULL;

    kp_profile_set_path (profile, "my vm.kvmprof");
    summary = render (profile, kp_report_summary);
    g_assert_cmpuint (kp_layout_count_lines (&(GString){ text }), <=, 200);
    g_assert_cmpuint (kp_layout_count_lines (&(GString){ summary }), <, KP_SCREEN_ROWS);
    assert_has (summary, "\\ALost: (.*\n)+1\\. cpu-contention(.*\n)+Guest process(.*\n)+"
                         "Next: kvmprof report 'my vm.kvmprof'( --view queue)?\n\\z");
    g_assert_true (strstr (text, "Who took") < strstr (text, "Busiest processes"));
    g_assert_cmpuint (count_rows (text, "Who took", 1), ==, n_rows);
    g_assert_cmpuint (count_rows (text, "Hottest functions", 2), ==, n_rows);
    g_assert_cmpuint (count_rows (full, "Hottest functions", 2), ==, n_rows);
    g_assert_null (strstr (full, "--format full"));
  }
}

static void
test_every_named_exit_is_explained (void)
{
  for (KpIsa isa = KP_ISA_VMX; isa <= KP_ISA_SVM; isa++) {
    for (guint32 code = 0; code <= 0x410; code++) {
      g_autofree char *reason = kp_exit_reason_name (isa, code);

      if (g_str_has_prefix (reason, "0x") != (kp_exit_reason_explain (reason) == NULL))
        g_error ("%s is explained wrongly", reason);
    }
  }
  g_assert_cmpstr (kp_exit_reason_explain ("VMMCALL"), ==, "called KVM (a hypercall)");
  g_assert_cmpstr (kp_exit_reason_explain ("VMRUN"), ==, "ran a hypervisor of its own");
}

static void
test_addresses_have_names (void)
{
  static const struct {
    const char *access;
    guint64 address;
    const char *text;
  } cases[] = {
    { "msr", 0x6e0, "MSR TSC_DEADLINE" }, { "msr", 0x830, "MSR X2APIC_ICR" },
    { "msr", 0x3f8, "MSR 0x3f8" },        { "port", 0x3fd, "port 0x3fd (serial port 1)" },
    { "port", 0xc000, "port 0xc000" },    { "mmio", 0xfed000f0, "MMIO 0xfed000f0 (HPET)" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *text = kp_exit_address_describe (cases[i].access, cases[i].address);

    g_assert_cmpstr (text, ==, cases[i].text);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/text-report/telling-frames", test_telling_frames);
  g_test_add_func ("/text-report/callers-that-tie", test_callers_that_tie_are_one_row);
  g_test_add_func ("/text-report/who-took-the-cpus", test_who_took_the_cpus);
  g_test_add_func ("/text-report/threads-of-one-name", test_threads_of_one_name);
  g_test_add_func ("/text-report/any-profile-fits", test_any_profile_fits);
  g_test_add_func ("/text-report/exits-are-explained", test_every_named_exit_is_explained);
  g_test_add_func ("/text-report/addresses-have-names", test_addresses_have_names);
  return g_test_run ();
}
