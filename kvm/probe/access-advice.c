#include "kvm/probe/access-advice.h"

#include <unistd.h>

#include "src/base/privileges.h"

#define FLAT_SAMPLES "Guest samples are flat, with no callers: "

static void
say (KpNotices *notices, const char *id, const char *summary, const char *remedy)
{
  kp_notices_set_gap (notices, KP_FROM_PROBE, &(KpGap){ id, summary, remedy }, NULL);
}

static const char *
name_method (const KpAccessState *state, KpGuestStacks stacks)
{
  if (stacks == KP_GUEST_STACKS_OFF)
    return "off";
  if (!state->has_seen_kernel || state->lacks_ticks)
    return "flat";
  if (stacks == KP_GUEST_STACKS_SEARCH ||
      (stacks == KP_GUEST_STACKS_AUTO && state->isa == KP_ISA_VMX))
    return "search";
  return "registers";
}

static void
explain_emulation (const KpReaderConfig *config, KpNotices *notices)
{
  say (notices, "guest-tcg",
       "The guest is not shown: QEMU emulates its CPUs (TCG), and doesn't use KVM",
       config->is_libvirt_domain
           ? "Make it <domain type='kvm'> with 'virsh edit', and start it afresh."
           : "Give QEMU '-accel kvm'.");
  say (notices, "guest-symbols", "", ""); /* There is nothing to name. */
}

static void
explain_failure (const GError *failure, KpNotices *notices)
{
  g_autofree char *summary = g_strconcat (FLAT_SAMPLES, failure->message, NULL);
  const char *remedy = kp_bpf_advise (TRUE, KP_REPORT_BPF);

  if (failure->code == KP_ERROR_PERMISSION)
    remedy = geteuid () != 0 ? KP_UNLOCK_BPF
                             : "Run kvmprof with all of root's capabilities, on a host that is "
                               "not in lockdown=confidentiality.";
  say (notices, "guest-stacks", summary, remedy);
}

void
kp_access_advise (const KpAccessState *state, const KpReaderConfig *config, KpNotices *notices)
{
  g_autofree char *bytes_read = g_strdup_printf ("%" G_GUINT64_FORMAT, state->bytes_read);

  kp_notices_set_fact (notices, KP_FROM_PROBE, "guest.stacks", name_method (state, config->stacks),
                       NULL);
  kp_notices_set_fact (notices, KP_FROM_PROBE, "guest.bytes_read", bytes_read, NULL);
  if (state->is_emulated) {
    explain_emulation (config, notices);
    return;
  }

  kp_notices_yield_gap (notices, "guest-tcg");
  kp_notices_yield_gap (notices, "guest-symbols");
  if (config->is_encrypted)
    say (notices, "guest-encrypted", "The guest is not shown: its memory is encrypted",
         "Profile it from the inside, with perf; the host's side and the exits are all here.");
  else if (state->failure != NULL && config->stacks != KP_GUEST_STACKS_OFF)
    explain_failure (state->failure, notices);
  else if (state->lacks_ticks && config->stacks != KP_GUEST_STACKS_OFF)
    say (notices, "guest-stacks", FLAT_SAMPLES KP_BPF_REFUSED, kp_bpf_advise (TRUE, KP_REPORT_BPF));
  else if (config->stacks == KP_GUEST_STACKS_REGISTERS && state->isa == KP_ISA_VMX)
    say (notices, "guest-stacks",
         "Most guest stacks are cut: Intel's CPUs keep the guest's RSP to themselves",
         "Leave out '--guest-stacks registers'.");
}
