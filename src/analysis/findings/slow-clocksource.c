/* The guest reads the time from a device that QEMU emulates. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10
#define HPET_COUNTER 0xfed000f0

static gboolean
reads_hpet (const KpExitPlace *place)
{
  return (g_strcmp0 (place->access, "mmio") == 0 && (place->address & ~4ULL) == HPET_COUNTER) ||
         (place->function != NULL &&
          kp_function_is (place->function, KP_LAYER_GUEST_KERNEL, "read_hpet"));
}

static gboolean
reads_clock (const KpExitPlace *place, gconstpointer unused)
{
  /* Firmware puts the ACPI timer at one of these. */
  const gboolean is_acpi_port = g_strcmp0 (place->access, "port") == 0 &&
                                (place->address == 0x608 || place->address == 0xb008);

  return reads_hpet (place) || is_acpi_port ||
         (place->function != NULL && g_str_has_prefix (place->function->name, "acpi_pm_read"));
}

gboolean
kp_rule_slow_clocksource (KpCase *vm, KpFinding *finding)
{
  const KpExitMatch exits = kp_case_match_exits (vm, reads_clock, NULL);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, exits.time_ns);

  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "The guest reads the time from the emulated %s. %s exits took %s of the vCPUs' time.",
      reads_hpet (exits.costliest) ? "HPET" : "ACPI timer", kp_figure_count (exits.count).text,
      kp_case_share_vcpu_time (vm, exits.time_ns).text);
  kp_finding_prove_by_exits (finding, vm, &exits);
  kp_case_explain_exits (vm, reads_clock, NULL);
  if (g_str_equal (kp_case_get_fact (vm, KP_FACT_KVMCLOCK), "off"))
    kp_remedy_propose_in (vm, "kvm-clock is hidden from this guest: {}, and restart it.",
                          (KpVmChange){ KP_CHANGE_SHOW_KVMCLOCK }, finding);
  kp_finding_advise (
      finding, "In a Linux guest, drop any clocksource= boot option, and run: "
               "echo kvm-clock > /sys/devices/system/clocksource/clocksource0/current_clocksource");
  finding->trade_off =
      "If the guest gave up its clock as unstable, its log says why; mend that first.";
  return TRUE;
}
