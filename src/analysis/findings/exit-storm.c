/* The vCPUs spend much of their time in exits that no other finding explains. */
#include "src/analysis/findings/rules.h"
#include "src/arch/exit-meanings.h"
#include "src/profile/cut-reason.h"

#define LEAST_PERCENT 30

/* An exit that takes this long is held up by something else, and is no part of a storm. */
#define LONG_EXIT_NS (50 * KP_NS_PER_MS)

#define MSR_TSC_DEADLINE 0x6e0
#define FIRST_APIC_MSR 0x800
#define LAST_APIC_MSR 0x8ff
#define MSR_APIC_TIMER 0x838

#define INTERRUPT_REASONS "INTR", "EXTERNAL_INTERRUPT"

#define FEWER_TIMERS                                                                               \
  "The guest sets its timer very often: have its programs sleep longer or less often."
#define FEWER_INTERRUPTS                                                                           \
  "The guest's vCPUs interrupt each other very often: wake fewer guest threads."

static const struct {
  const char *reasons[5]; /* Intel's and AMD's names. */
  const char *words;
  KpVmChangeKind change; /* If its words have a {}. */
} cures[] = {
  { { "CPUID" }, "CPUID always exits: make that code ask once and keep the answer." },
  { { "PREEMPTION_TIMER" }, FEWER_TIMERS },
  /* These come only with APICv or AVIC on. */
  { { "APIC_WRITE", "AVIC_INCOMPLETE_IPI", "AVIC_UNACCELERATED_ACCESS" }, FEWER_INTERRUPTS },
  { { "PAUSE", "PAUSE_INSTRUCTION" },
    "vCPUs spin on each other's locks: give each a CPU of its own, or lower {}.",
    KP_CHANGE_VCPUS },
  { { "HLT", "IDLE_HLT" },
    "The guest sleeps and wakes very often: batch its work, or run 'modprobe cpuidle-haltpoll force=Y' in it." },
  { { INTERRUPT_REASONS },
    "Host interrupts land on the vCPUs' CPUs: steer them away with irqaffinity." },
  { { "IOIO", "IO_INSTRUCTION", "EPT_MISCONFIG" },
    "The guest is driving a device: make larger or fewer requests, or use its virtio form." },
  { { "NPF", "EPT_VIOLATION" },
    "The guest touches memory that the host hasn't mapped: use huge pages, with {}.",
    KP_CHANGE_HUGE_PAGES },
};

static const char *
find_cure_for_msr (const KpCase *vm, guint64 msr)
{
  const char *assist = kp_case_get_fact (vm, KP_FACT_APIC_ASSIST);

  if (msr == MSR_TSC_DEADLINE || msr == MSR_APIC_TIMER)
    return FEWER_TIMERS;
  if (msr < FIRST_APIC_MSR || msr > LAST_APIC_MSR)
    return NULL;
  return g_str_equal (assist, "N") || g_str_equal (assist, "0") ? FEWER_INTERRUPTS
             " APICv or AVIC would spare many of these exits, and is off on this host."
                                                                : FEWER_INTERRUPTS;
}

/* @place: (nullable): the commonest. A device's registers share their exit with faults on RAM. */
static void
advise (const KpCase *vm, const char *reason, const KpExitPlace *place, KpFinding *finding)
{
  const char *cure = NULL;

  if (place != NULL && g_strcmp0 (place->access, "msr") == 0)
    cure = find_cure_for_msr (vm, place->address);
  if (place != NULL && g_strcmp0 (place->access, "mmio") == 0 &&
      (g_str_equal (reason, "NPF") || g_str_equal (reason, "EPT_VIOLATION")))
    reason = "EPT_MISCONFIG";
  for (gsize i = 0; i < G_N_ELEMENTS (cures) && cure == NULL; i++) {
    if (g_strv_contains (cures[i].reasons, reason)) {
      kp_remedy_propose_in (vm, cures[i].words, (KpVmChange){ cures[i].change }, finding);
      return;
    }
  }
  kp_finding_advise (
      finding, "%s",
      cure != NULL
          ? cure
          : "Make the guest code behind them run less often; 'kvmprof report' lists it under the exits.");
}

static guint64
sum_long_exits (const KpHistogram *latency)
{
  guint64 sum_ns = 0;

  for (guint i = kp_histogram_bucket (LONG_EXIT_NS); i < KP_HISTOGRAM_BUCKETS; i++)
    sum_ns += MIN (latency->buckets[i], latency->sum / kp_histogram_bucket_floor (i)) *
              kp_histogram_bucket_floor (i);
  return sum_ns;
}

/* The work for an interrupt has no guest's stack, and so no exit's marker. */
static gboolean
is_for_interrupt (const KpExitReason *reason)
{
  return g_strv_contains ((const char *[]){ INTERRUPT_REASONS, NULL }, reason->reason);
}

static char *
describe_place (const KpExitPlace *place)
{
  GString *text = g_string_new (NULL);

  if (place != NULL && place->access != NULL) {
    g_autofree char *address = kp_exit_address_describe (place->access, place->address);

    g_string_append_printf (text, ", at %s", address);
  }
  if (place != NULL && place->function != NULL)
    g_string_append_printf (text, ", from %s", place->function->name);
  return g_string_free (text, FALSE);
}

gboolean
kp_rule_exit_storm (KpCase *vm, KpFinding *finding)
{
  const KpExitReason *worst = NULL;
  guint64 all_ns = 0, worst_ns = 0, cost_ns;
  gboolean are_some_explained = FALSE;
  g_autofree char *place = NULL;
  g_autoptr (GPtrArray) markers = g_ptr_array_new_with_free_func (g_free);

  for (guint i = 0; i < vm->exits->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (vm->exits, i);
    const guint64 left_ns = kp_excess (kp_excess (reason->latency.sum, vm->explained_ns[i]),
                                       sum_long_exits (&reason->latency));

    all_ns += left_ns;
    are_some_explained |= vm->explained_ns[i] > 0;
    if (left_ns > reason->latency.sum / 2)
      g_ptr_array_add (markers, g_strdup_printf ("[exit: %s]", reason->reason));
    if (left_ns > reason->latency.sum / 2 && is_for_interrupt (reason))
      g_ptr_array_add (
          markers, g_strdup_printf ("[stack cut: %s]", kp_stack_end_id (KP_STACK_HOST_INTERRUPT)));
    if (left_ns > worst_ns) {
      worst_ns = left_ns;
      worst = reason;
    }
  }
  cost_ns = kp_case_weigh_vcpu_time (vm, all_ns);
  if (worst == NULL || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  g_ptr_array_add (markers, NULL);
  place = describe_place (kp_exit_reason_find_commonest (worst));
  kp_finding_describe (finding, cost_ns, "%s took %s of the vCPUs' time, most of all %s of %s%s.",
                       are_some_explained ? "Other exits" : "Exits",
                       kp_case_share_vcpu_time (vm, all_ns).text,
                       kp_figure_count (worst->latency.count).text, worst->reason, place);
  kp_finding_add_evidence (finding, "exit_ns", all_ns);
  kp_finding_add_evidence (finding, "worst_reason_ns", worst_ns);
  kp_finding_add_evidence (finding, "worst_reason_exits", worst->latency.count);
  kp_finding_prove (finding, kp_match_choose (kp_case_match_reason_stacks (vm, worst->reason),
                                              kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS,
                                                             (const char *const *) markers->pdata),
                                              all_ns));
  advise (vm, worst->reason, kp_exit_reason_find_commonest (worst), finding);
  kp_case_explain_reasons (vm, NULL);
  finding->trade_off = "Batching adds latency, and pinning hinders migration.";
  return TRUE;
}
