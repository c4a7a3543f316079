#include <unistd.h>

#include "host/doctor/doctor.h"
#include "host/doctor/trial.h"
#include "src/base/error.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/protocol/protocol.h"

static KpProfile *
record_briefly (KpVm *vm, GError **error)
{
  const KpCollectOptions options = { KP_DEFAULT_FREQUENCY_HZ, KP_DEFAULT_MAX_EXITS_PER_S,
                                     KP_DEFAULT_MAX_OVERHEAD, .awaits_names = TRUE };
  g_autoptr (KpTrial) trial = kp_trial_new (vm, &options, KP_NS_PER_S, error);

  return trial != NULL ? kp_trial_finish (trial, error) : NULL;
}

/* Returns: (transfer full): the command that would check @vm as root. */
static char *
repeat_as_root (const KpVm *vm)
{
  return g_strdup_printf ("sudo kvmprof doctor --pid %d", kp_vm_get_pid (vm));
}

/* A gap of the same name takes the place of each. */
static void
add_measures (KpChecks *checks, const KpProfile *trial)
{
  static const struct {
    const char *id;
    const char *fact;
    const char *summary;
  } measures[] = {
    { "guest-symbols", KP_FACT_GUEST_SYMBOLS, "The guest's kernel is named from" },
    { "guest-stacks", "guest.stacks", "Guest stacks are found by" },
    { "exits", KP_FACT_EXITS, "Exits are" },
    { "waits", KP_FACT_WAITS, "Waits are" },
    { "io", KP_FACT_IO, "Disk requests are" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (measures); i++) {
    const char *how = kp_profile_get_fact (trial, measures[i].fact);

    if (how != NULL && !g_str_equal (how, "none") && !g_str_equal (how, "flat") &&
        !kp_profile_has_gap (trial, measures[i].id))
      kp_checks_pass (checks, measures[i].id, "%s %s", measures[i].summary, how);
  }
}

static gboolean
comes_of_shortness (const KpProfile *trial, const char *gap_id)
{
  return g_str_equal (gap_id, KP_GAP_GUEST_IO_PARTIAL) ||
         (g_str_equal (gap_id, KP_GAP_GUEST_AGENT) &&
          kp_profile_get_fact (trial, KP_FACT_GUEST_AGENT) != NULL);
}

static void
add_gaps (KpChecks *checks, const KpVm *vm, const KpProfile *trial)
{
  const GArray *gaps = kp_profile_get_gaps (trial);
  g_autofree char *command = geteuid () != 0 ? repeat_as_root (vm) : NULL;

  for (guint i = 0; i < gaps->len; i++) {
    const KpGap *gap = &g_array_index (gaps, KpGap, i);

    if (comes_of_shortness (trial, gap->id))
      continue;
    kp_checks_add (checks, &(KpCheck){ gap->id, KP_CHECK_GAP, gap->summary, gap->remedy,
                                       strstr (gap->remedy, "sudo") != NULL ? command : NULL });
  }
}

static char *
describe_new_channel (KpDomain *domain)
{
  g_autofree char *uri = kp_domain_get_uri (domain);
  const gboolean is_session = uri != NULL && strstr (uri, "/session") != NULL;

  return g_strdup_printf (
      "echo \"<channel type='unix'><target type='virtio' name='%s'/></channel>\""
      " | %s attach-device %s /dev/stdin --live",
      KP_AGENT_PORT_NAME, is_session ? "virsh -c qemu:///session" : "sudo virsh",
      kp_domain_get_uuid (domain));
}

static void
check_agent (KpChecks *checks, const KpVm *vm, const KpProfile *trial)
{
  g_auto (KpGuestLinks) links = kp_vm_get_guest_links (vm);
  const char *transport = kp_profile_get_fact (trial, KP_FACT_GUEST_AGENT);
  KpCheck check = {
    KP_GAP_GUEST_AGENT, KP_CHECK_GAP,
    "The optional agent would add names from the guest's symbol tables and debug files"
  };
  g_autofree char *command = NULL;

  if (transport != NULL)
    kp_checks_pass (checks, check.id, "kvmprof-agent answers on %s", transport);
  if (transport != NULL || kp_profile_has_gap (trial, check.id))
    return;
  if (links.agent_socket_path != NULL || links.vsock_cid != 0) {
    check.remedy = "Install kvmprof-agent in the guest, and there run "
                   "'sudo systemctl start kvmprof-agent'.";
  } else if (kp_vm_get_domain (vm) != NULL) {
    check.remedy = "Install kvmprof-agent in the guest, and add the channel that starts it:";
    check.command = command = describe_new_channel (kp_vm_get_domain (vm));
  } else {
    check.remedy = "Install kvmprof-agent in the guest, and give QEMU the channel that "
                   "'man kvmprof-agent' shows.";
  }
  kp_checks_add (checks, &check);
}

void
kp_doctor_check_vm (KpChecks *checks, KpVm *vm)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProfile) trial = record_briefly (vm, &error);
  g_autofree char *command = geteuid () != 0 ? repeat_as_root (vm) : NULL;

  if (trial == NULL) {
    kp_checks_add (checks, &(KpCheck){ "recording", KP_CHECK_GAP, error->message, NULL, command });
    return;
  }
  kp_checks_pass (checks, "recording", "%s (pid %d) can be recorded", kp_vm_get_name (vm),
                  kp_vm_get_pid (vm));
  add_measures (checks, trial);
  add_gaps (checks, vm, trial);
  if (kp_profile_get_fact (trial, KP_FACT_GUEST_KERNEL) != NULL)
    check_agent (checks, vm, trial);
}
