/* The vCPUs spend much of their time in exits that no other finding explains. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 30

static const struct {
  const char *reasons[5]; /* Intel's and AMD's names. */
  const char *for_libvirt;
  const char *for_qemu;
} cures[] = {
  { { "CPUID" }, "CPUID always exits: make that code ask once and keep the answer.", NULL },
  { { "MSR", "MSR_WRITE", "MSR_READ", "APIC_WRITE" },
    "These are mostly timers and IPIs: use <cpu mode='host-passthrough'/>, turn on APICv or AVIC on the host, and wake fewer guest threads.",
    "These are mostly timers and IPIs: use -cpu host, turn on APICv or AVIC on the host, and wake fewer guest threads." },
  { { "PAUSE", "PAUSE_INSTRUCTION" },
    "vCPUs spin on each other's locks: lower <vcpu>, or pin each to a CPU of its own.",
    "vCPUs spin on each other's locks: lower -smp, or pin each to a CPU of its own." },
  { { "HLT" },
    "The guest sleeps and wakes very often: load its cpuidle-haltpoll driver, or batch its work.",
    NULL },
  { { "INTR", "EXTERNAL_INTERRUPT" },
    "Host interrupts land on the vCPUs' CPUs: steer them away with irqaffinity.",
    NULL },
  { { "IO", "IO_INSTRUCTION", "NPF", "EPT_MISCONFIG" },
    "The guest is driving a device: make larger or fewer requests, or use its virtio form.",
    NULL },
};

static const char *
find_cure (const KpCase *vm, const char *reason)
{
  for (gsize i = 0; i < G_N_ELEMENTS (cures); i++)
    if (g_strv_contains (cures[i].reasons, reason))
      return cures[i].for_qemu != NULL
                 ? kp_remedy_pick (vm, cures[i].for_libvirt, cures[i].for_qemu)
                 : cures[i].for_libvirt;
  return "Make the guest code behind them run less often; 'kvmprof report' lists it under the exits.";
}

static char *
describe_place (const KpExitPlace *place)
{
  GString *text = g_string_new (NULL);

  if (place != NULL && place->access != NULL)
    g_string_append_printf (text, ", at %s 0x%" G_GINT64_MODIFIER "x", place->access,
                            place->address);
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
  g_autofree char *marker = NULL;
  KpMatch match;

  for (guint i = 0; i < vm->exits->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (vm->exits, i);
    const guint64 left_ns = reason->latency.sum - MIN (reason->latency.sum, vm->explained_ns[i]);

    all_ns += left_ns;
    are_some_explained |= vm->explained_ns[i] > 0;
    if (left_ns > worst_ns) {
      worst_ns = left_ns;
      worst = reason;
    }
  }
  cost_ns = kp_case_weigh_vcpu_time (vm, all_ns);
  if (worst == NULL || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  place = describe_place (kp_exit_reason_find_commonest (worst));
  marker = g_strdup_printf ("[exit: %s]", worst->reason);
  match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, (const char *[]){ marker, NULL });
  kp_finding_describe (finding, cost_ns, "%s took %s of the vCPUs' time, most of all %s of %s%s.",
                       are_some_explained ? "Other exits" : "Exits",
                       kp_case_share_vcpu_time (vm, all_ns).text,
                       kp_figure_count (worst->latency.count).text, worst->reason, place);
  kp_finding_add_evidence (finding, "exit_ns", all_ns);
  kp_finding_add_evidence (finding, "worst_reason_ns", worst_ns);
  kp_finding_add_evidence (finding, "worst_reason_exits", worst->latency.count);
  kp_finding_prove (finding, &match);
  kp_finding_advise (finding, "%s", find_cure (vm, worst->reason));
  finding->trade_off =
      "Batching adds latency; pinning and the host's own CPU model hinder migration.";
  return TRUE;
}
