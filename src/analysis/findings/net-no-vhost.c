/* QEMU's main loop moves a virtio interface's packets, with a system call for each. */
#include "src/analysis/findings/rules.h"

gboolean
kp_rule_net_no_vhost (KpCase *vm, KpFinding *finding)
{
  for (guint i = 0; i < vm->nics->len; i++) {
    const KpNicUse *nic = &g_array_index (vm->nics, KpNicUse, i);
    const gboolean is_user = kp_nic_has_fact (nic, "backend", KP_NIC_BY_USER);
    KpMatch work;

    /* vhost needs KVM's interrupts, and can't stand in for an emulated card. */
    if (!kp_nic_runs_on_main_loop (nic) || !kp_nic_has_fact (nic, "model", "virtio") ||
        kp_case_is_emulated (vm))
      continue;
    work = kp_case_match_nic (vm, nic);
    if (!kp_case_reaches (vm, work.weight_ns, KP_LEAST_NET_PERCENT))
      continue;
    kp_finding_describe (
        finding, work.weight_ns,
        "QEMU's main loop moves the packets of interface %s%s. That took %s of its time.",
        nic->name, is_user ? ", through a TCP/IP stack of its own" : ", without vhost",
        kp_figure_share (MIN (work.weight_ns, vm->duration_ns), vm->duration_ns).text);
    kp_finding_add_evidence (finding, "networking_ns", work.weight_ns);
    kp_finding_add_traffic (finding, nic);
    kp_finding_prove (finding, work);
    kp_remedy_propose (
        vm, (KpVmChange){ is_user ? KP_CHANGE_USE_TAP : KP_CHANGE_USE_VHOST, .nic = nic }, finding);
    finding->trade_off = is_user
                             ? "A tap needs root to set up, and puts the guest on a real network."
                             : "The interface must be plugged in again, and the host's kernel "
                               "then reads the guest's rings.";
    return TRUE;
  }
  return FALSE;
}
