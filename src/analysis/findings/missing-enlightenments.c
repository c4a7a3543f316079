/* A VM for Windows lacks Hyper-V's timers, so it keeps time with emulated devices. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

static gboolean
is_timer (const KpExitPlace *place, gconstpointer unused)
{
  const guint64 address = place->address;

  if (g_strcmp0 (place->access, "port") == 0)
    return address == 0x70 || address == 0x71 || address == 0x608 ||
           address == 0xb008; /* RTC, ACPI. */
  return g_strcmp0 (place->access, "mmio") == 0 &&
         (address >> 12 == 0xfed00 || address >> 12 == 0xfee00); /* HPET, APIC. */
}

/* Returns: (transfer full): those that it lacks, with commas. */
static char *
list_missing (const char *text)
{
  static const char *const wanted[] = { "vapic", "vpindex", "time", "synic", "stimer" };
  g_auto (GStrv) present = g_strsplit (text, ",", -1);
  GString *missing = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (wanted); i++)
    if (!g_strv_contains ((const char *const *) present, wanted[i]) &&
        !g_strv_contains ((const char *const *) present, "passthrough"))
      g_string_append_printf (missing, "%shv-%s", missing->len > 0 ? ", " : "", wanted[i]);
  return g_string_free (missing, FALSE);
}

gboolean
kp_rule_missing_enlightenments (KpCase *vm, KpFinding *finding)
{
  const char *present = kp_profile_get_fact (vm->profile, KP_FACT_HYPERV);
  g_autofree char *missing = present != NULL ? list_missing (present) : g_strdup ("");
  const KpExitMatch exits = kp_case_match_exits (vm, is_timer, NULL);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, exits.time_ns);

  if (missing[0] == '\0' || kp_profile_get_fact (vm->profile, KP_FACT_GUEST_KERNEL) != NULL ||
      !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "This VM is set up for Windows, but lacks %s. %s exits to emulated timers took %s of "
      "the vCPUs' time.",
      missing, kp_figure_count (exits.count).text,
      kp_case_share_vcpu_time (vm, exits.time_ns).text);
  kp_finding_prove_by_exits (finding, vm, &exits);
  kp_case_explain_exits (vm, is_timer, NULL);
  kp_remedy_propose_in (vm, "{}.", (KpVmChange){ KP_CHANGE_ENLIGHTEN }, finding);
  finding->trade_off = "It can then migrate only to hosts that offer them too.";
  return TRUE;
}
