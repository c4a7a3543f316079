/* The identities: each can fail, and they hold over any range, in any order, and after migration.
 */
#include <string.h>

#include "src/analysis/hotspots.h"
#include "src/analysis/identities.h"
#include "src/analysis/losses.h"
#include "src/profile/excerpt.h"
#include "src/profile/facts.h"
#include "src/report/report.h"
#include "tests/unit/profile-file.h"

#define MS KP_NS_PER_MS

static const KpThread vcpu = { 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" };

/* Each adds 7 ms, or 7 of something, to one figure of a second that is otherwise sound. */
typedef enum {
  SOUND,
  WALL,
  STATES,
  BLOCKED,
  IDLE,
  EXIT_TIME,
  IO_TIME,
  IO_COUNT,
  PLACE_TIME,
  PLACE_COUNT,
  N_FAULTS
} Fault;

static const char *const complaints[N_FAULTS] = {
  [WALL] = "The wall time of CPU 0/KVM: 7.0 ms more than the range, 1.0 s",
  [STATES] = "The states of CPU 0/KVM: 7.0 ms more than its wall time, 1.0 s",
  [BLOCKED] = "The wait stacks of CPU 0/KVM: 7.0 ms less than its blocked time, 300 ms",
  [IDLE] = "The idle stacks of CPU 0/KVM: 7.0 ms more than its idle time, 600 ms",
  [EXIT_TIME] = "The exits of CPU 0/KVM: 7.0 ms more than its time in KVM and QEMU, 100 ms",
  [IO_TIME] = "The I/O stacks of the disks: 7.0 ms more than their time, 200 ms",
  [IO_COUNT] = "The I/O stacks of the disks: 7 more than their requests, 20",
  [PLACE_TIME] = "The places of MSR: 7.0 ms more than its exits' time, 100 ms",
  [PLACE_COUNT] = "The places of MSR: 7 more than its exits, 50",
};

static ProfileFile
begin (gboolean is_old)
{
  const ProfileFile file = profile_file_new ();

  if (!is_old)
    kp_writer_set_fact (file.writer, KP_FACT_SUMS, "fitted");
  kp_writer_set_fact (file.writer, KP_FACT_WAITS, "timed");
  kp_writer_set_fact (file.writer, KP_FACT_EXITS, "counted");
  kp_writer_set_fact (file.writer, KP_FACT_IO, "timed");
  kp_writer_set_fact (file.writer, "disk.0.name", "vda");
  return file;
}

static void
add_tally (ProfileFile *file, const char *name, const char *label, guint64 count, guint64 ms)
{
  kp_writer_add_tally (file->writer, g_str_equal (name, KP_TALLY_DISK_TIME) ? NULL : &vcpu,
                       &(KpTallyKey){ name, label }, &(KpHistogram){ count, ms * MS });
}

static void
add_event (ProfileFile *file, KpEvent event, const char *stack)
{
  event.stack = profile_file_add_stack (file, stack);
  kp_writer_add_event (file->writer, &vcpu, &event);
}

static guint64
slip (Fault fault, Fault figure)
{
  return fault == figure ? 7 : 0;
}

static void
add_counters (ProfileFile *file, Fault fault)
{
  add_tally (file, KP_TALLY_BUDGET, KP_BUDGET_WALL, 0, 1000 + slip (fault, WALL));
  add_tally (file, KP_TALLY_BUDGET, KP_BUDGET_GUEST, 0, slip (fault, STATES));
  add_tally (file, KP_TALLY_BUDGET, KP_BUDGET_KVM, 0, 100);
  add_tally (file, KP_TALLY_BUDGET, KP_BUDGET_BLOCKED, 0, 300);
  add_tally (file, KP_TALLY_BUDGET, KP_BUDGET_IDLE, 0, 600);
  add_tally (file, KP_TALLY_EXIT, "MSR", 50, 100 + slip (fault, EXIT_TIME));
  add_tally (file, KP_TALLY_DISK_TIME, "vda", 20, 200);
}

/* The stacks are bunched at the start of the second, which the counters can't show. */
static void
add_stacks (ProfileFile *file, guint64 start_ns, Fault fault)
{
  add_event (
      file,
      (KpEvent){ start_ns, 300 * MS, (300 - slip (fault, BLOCKED)) * MS, 1, .kind = KP_EVENT_WAIT },
      "lock");
  add_event (file,
             (KpEvent){ start_ns, 600 * MS, (600 + slip (fault, IDLE)) * MS, 1,
                        .kind = KP_EVENT_WAIT, .flags = KP_EVENT_IDLE },
             "halt");
  for (guint i = 0; i < 20; i++) {
    const Fault own = i == 0 ? fault : SOUND;

    add_event (file,
               (KpEvent){ start_ns, 10 * MS, (10 + slip (own, IO_TIME)) * MS,
                          1 + slip (own, IO_COUNT), .kind = KP_EVENT_IO },
               "pread");
  }
  kp_writer_add_late_tally (
      file->writer, &vcpu, &(KpTallyKey){ KP_TALLY_EXIT_MSR, "MSR" },
      &(KpHistogram){ 50 + slip (fault, PLACE_COUNT),
                      (100 + slip (fault, EXIT_TIME) + slip (fault, PLACE_TIME)) * MS },
      start_ns, start_ns + KP_NS_PER_S);
}

static KpProfile *
build_second (gboolean is_old, Fault fault)
{
  g_auto (ProfileFile) file = begin (is_old);

  add_counters (&file, fault);
  add_stacks (&file, 0, fault);
  return profile_file_finish (&file, KP_NS_PER_S);
}

static void
assert_broken (const KpProfile *profile, KpFilter filter, const char *complaint)
{
  g_autoptr (KpSelection) selection = kp_selection_new (profile, &filter, NULL);
  g_auto (GStrv) broken = kp_identities_check (selection);

  g_assert_cmpstrv (broken, ((const char *[]){ complaint, NULL }));
}

static void
test_each_identity_can_fail (void)
{
  for (Fault fault = SOUND; fault < N_FAULTS; fault++) {
    g_autoptr (KpProfile) profile = build_second (FALSE, fault);

    assert_broken (profile, (KpFilter){ 0 }, complaints[fault]);
  }
}

static void
test_migration_mends_each (void)
{
  for (Fault fault = SOUND; fault < N_FAULTS; fault++) {
    g_autoptr (KpProfile) profile = build_second (TRUE, fault);

    assert_broken (profile, (KpFilter){ 0 }, NULL);
    assert_broken (profile, (KpFilter){ .from_ns = 123 * MS }, NULL);
  }
}

static void
test_every_output_tells (void)
{
  for (Fault fault = SOUND; fault <= WALL; fault++) {
    g_autoptr (KpProfile) profile = build_second (FALSE, fault);
    g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
    g_auto (GStrv) warnings = kp_losses_describe (all);
    g_autofree char *line =
        g_strdup_printf ("\nNote: Figures don't add up. %s.\n", complaints[WALL]);
    g_autoptr (GString) out = g_string_new (NULL);

    g_assert_cmpuint (g_strv_length (warnings), ==, fault == WALL);
    kp_report_text (all, KP_EVENT_CPU, out);
    g_assert_cmpint (strstr (out->str, line) != NULL, ==, fault == WALL);
    kp_report_summary (all, KP_EVENT_CPU, g_string_truncate (out, 0));
    g_assert_cmpint (strstr (out->str, "don't add up") != NULL, ==, fault == WALL);
    kp_report_json (all, KP_EVENT_CPU, g_string_truncate (out, 0));
    g_assert_cmpint (strstr (out->str, "\"id\" : \"sums\"") != NULL, ==, fault == WALL);
  }
}

/* The stacks of each second come @delay seconds after its counters. */
static KpProfile *
build_late (guint64 seconds, guint64 delay)
{
  g_auto (ProfileFile) file = begin (FALSE);

  for (guint64 second = 0; second < seconds; second++) {
    add_counters (&file, SOUND);
    if (second >= delay)
      add_stacks (&file, (second - delay) * KP_NS_PER_S, SOUND);
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  for (guint64 second = seconds - delay; second < seconds; second++)
    add_stacks (&file, second * KP_NS_PER_S, SOUND);
  return profile_file_finish (&file, seconds * KP_NS_PER_S);
}

static void
test_a_cut_second_is_shared (void)
{
  g_autoptr (KpProfile) profile = build_late (5, 2);
  const guint64 cuts_ns[] = { 0, 1250 * MS, 1500 * MS, 4100 * MS, 5000 * MS };

  for (gsize i = 1; i < G_N_ELEMENTS (cuts_ns); i++) {
    const KpFilter filter = { .from_ns = cuts_ns[i - 1], .to_ns = cuts_ns[i] };
    g_autoptr (KpSelection) part = kp_selection_new (profile, &filter, NULL);
    const KpAmount requests = kp_hotspots_overall (part, KP_EVENT_IO).all;

    assert_broken (profile, filter, NULL);
    g_assert_cmpuint (requests.count, ==, (filter.to_ns - filter.from_ns) / (50 * MS));
    g_assert_cmpuint (requests.weight_ns, ==, (filter.to_ns - filter.from_ns) / 5);
  }
}

static void
test_excerpt_takes_late_stacks (void)
{
  g_autoptr (KpProfile) profile = build_late (9, 3);
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) end = NULL;
  g_autoptr (GBytes) bytes = NULL;

  g_assert_true (kp_excerpt_write (profile, 4500 * MS, kp_sink_for_bytes (file.bytes), NULL));
  bytes = profile_file_get_bytes (&file);
  end = kp_profile_load (bytes, NULL);
  g_assert_cmpuint (kp_profile_get_events (end)->len, ==, 4 * 22UL);
  assert_broken (end, (KpFilter){ 0 }, NULL);
  assert_broken (end, (KpFilter){ .to_ns = 1500 * MS }, NULL);
}

static void
test_drafts_count_unless_withdrawn (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  const KpLoadOptions options = { KP_DETAIL_TOTALS, 70 * KP_NS_PER_S, 71 * KP_NS_PER_S };
  g_autoptr (GString) folded = g_string_new (NULL);
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) part = NULL;
  g_autoptr (GBytes) bytes = NULL;

  for (guint64 second = 0; second < 400; second++) {
    for (guint64 id = 1; id <= 3 && second == 70; id++) {
      kp_writer_begin_draft (file.writer, MIN (id, 2));
      profile_file_add_ticks (&file, &vcpu, options.from_ns, id == 1 ? "kept" : "withdrawn", 1);
    }
    if (second == 70 + 120) {
      kp_writer_withdraw_drafts (file.writer, 2);
      profile_file_add_ticks (&file, &vcpu, options.from_ns, "named", 2);
    }
    kp_writer_flush (file.writer, (second + 1) * KP_NS_PER_S, NULL);
  }
  bytes = profile_file_get_bytes (&file);
  profile = kp_profile_load_part (bytes, &options, NULL);
  part = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  kp_report_folded (part, KP_EVENT_CPU, folded);
  g_assert_cmpstr (folded->str, ==, "CPU 0/KVM;named 2\nCPU 0/KVM;kept 1\n");
}

static void
test_losses_have_their_own_causes (void)
{
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autofree char *lost = NULL;

  kp_writer_add_lost (file.writer, "guest-names", 3);
  kp_writer_add_lost (file.writer, "io", 9);
  kp_writer_add_lost (file.writer, "side-band", 7);
  kp_writer_add_lost (file.writer, "cpu", 5);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  lost = kp_losses_count (all);
  g_assert_cmpstr (lost, ==,
                   "5 cpu, 7 side-band, because buffers filled up; lower -F. "
                   "Also 9 io, because a table in the kernel was full. "
                   "Also 3 guest-names, because the guest passed the limit on new names; "
                   "they count under a cut stack");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/sums/each-identity-can-fail", test_each_identity_can_fail);
  g_test_add_func ("/sums/migration-mends-each", test_migration_mends_each);
  g_test_add_func ("/sums/every-output-tells", test_every_output_tells);
  g_test_add_func ("/sums/a-cut-second-is-shared", test_a_cut_second_is_shared);
  g_test_add_func ("/sums/excerpt-takes-late-stacks", test_excerpt_takes_late_stacks);
  g_test_add_func ("/sums/drafts-count-unless-withdrawn", test_drafts_count_unless_withdrawn);
  g_test_add_func ("/sums/losses-have-their-own-causes", test_losses_have_their_own_causes);
  return g_test_run ();
}
