#include "kvm/reader/advice.h"

#include "kvm/reader/qemu-ga.h"
#include "src/protocol/protocol.h"

#define OR_FILES ", or give --guestkallsyms."

void
kp_advise (KpLink *link, const char *id, const char *remedy, const char *format, ...)
{
  char summary[KP_READER_MAX_TEXT_LENGTH];
  va_list args;

  va_start (args, format);
  g_vsnprintf (summary, sizeof summary, format, args);
  va_end (args);
  kp_message_queue_gap (link, &(KpGap){ id, summary, remedy });
}

static char *
describe_new_channel (const KpReaderConfig *config, const char *agent, const char *port)
{
  if (config->is_libvirt_domain)
    return g_strdup_printf ("Add <channel type='unix'><target type='virtio' name='%s'/></channel> "
                            "with 'virsh attach-device', and run %s in the guest.",
                            port, agent);
  return g_strdup_printf ("Give QEMU '-device virtio-serial -chardev "
                          "socket,id=agent,path=SOCKET,server=on,wait=off -device "
                          "virtserialport,chardev=agent,name=%s', and run %s in the guest.",
                          port, agent);
}

static const char *
find_agent_remedy (const GError *failure)
{
  switch (failure->code) {
  case KP_ERROR_NOT_FOUND:
    return "Run kvmprof-agent as root in the guest" OR_FILES;
  case KP_ERROR_UNSUPPORTED:
    return "Run the kvmprof-agent that came with this kvmprof (" KP_VERSION ") in the guest.";
  default:
    return "Run kvmprof as root, and restart kvmprof-agent in the guest" OR_FILES;
  }
}

static const char *
find_qemu_ga_remedy (const GError *failure)
{
  if (failure->code == KP_ERROR_UNSUPPORTED)
    return "Allow guest-file-open, guest-file-read and guest-file-close in the guest "
           "(/etc/sysconfig/qemu-ga on RHEL), or run kvmprof-agent there instead.";
  return "Start qemu-guest-agent in the guest, or run kvmprof-agent there instead.";
}

void
kp_advise_no_symbols (KpLink *link, const KpReaderConfig *config, const GError *failure)
{
  const char *id = "guest-symbols", *loss = "Guest kernel functions have no names";
  const gboolean is_qemu_ga = config->symbols == KP_GUEST_SYMBOLS_QEMU_GA;
  const char *agent = is_qemu_ga ? "qemu-guest-agent" : "kvmprof-agent";
  const char *remedy = is_qemu_ga ? find_qemu_ga_remedy (failure) : find_agent_remedy (failure);
  const gboolean has_channel = is_qemu_ga
                                   ? config->has_qemu_ga_command || config->has_qemu_ga_socket
                                   : config->has_agent_socket || config->has_vsock;

  if (!has_channel) {
    g_autofree char *how = describe_new_channel (
        config, agent, is_qemu_ga ? KP_QEMU_GA_PORT_NAME : KP_AGENT_PORT_NAME);

    kp_advise (link, id, how, "%s: the VM has no channel for %s", loss, agent);
  } else if (failure->code == KP_ERROR_PERMISSION) {
    kp_advise (link, id,
               is_qemu_ga ? "Run 'sysctl kernel.kptr_restrict=1' in the guest; if SELinux confines "
                            "qemu-guest-agent there, run kvmprof-agent instead."
                          : "Run 'sysctl kernel.kptr_restrict=1' in the guest, and run "
                            "kvmprof-agent there as root.",
               "%s: the guest hides their addresses", loss);
  } else if (failure->code == KP_ERROR_NOT_FOUND) {
    kp_advise (link, id, remedy, "%s: no answer from %s", loss, agent);
  } else {
    kp_advise (link, id, remedy, "%s: %s failed: %s", loss, agent, failure->message);
  }
}

void
kp_advise_unused_vmlinux (KpLink *link, const KpReaderConfig *config, const char *reason)
{
  kp_advise (link, "guest-vmlinux",
             "Give the running kernel's vmlinux, with kvmprof-agent running or with "
             "--guestkallsyms (its _stext line is enough).",
             "'%s' was not used: %s", config->vmlinux_path, reason);
}

void
kp_advise_late_symbols (KpLink *link, guint64 n_samples)
{
  kp_advise (link, "guest-symbols-late", "Record again, now that they can be had.",
             "The first %" G_GUINT64_FORMAT " guest kernel samples have no names: they came "
             "before the guest's symbols did",
             n_samples);
}

void
kp_advise_unanswered (KpLink *link, guint64 n_samples)
{
  kp_advise (link, "guest-agent", "Check that kvmprof-agent still runs in the guest.",
             "%" G_GUINT64_FORMAT " samples of guest programs have no names: kvmprof-agent was "
             "slow, gone, or busy with another recording",
             n_samples);
}

void
kp_advise_poor_fit (KpLink *link, guint64 n_unnamed, guint64 n_samples)
{
  kp_advise (link, "guest-symbols-mismatch",
             "Record again: the guest may have rebooted, or loaded modules or BPF programs.",
             "The guest's symbols don't cover %" G_GUINT64_FORMAT " of its %" G_GUINT64_FORMAT
             " kernel samples",
             n_unnamed, n_samples);
}

void
kp_advise_stale_files (KpLink *link, const KpReaderConfig *config)
{
  kp_advise (link, "guest-symbols-mismatch",
             "Copy /proc/kallsyms from the running guest, as addresses change at each boot; or "
             "leave out --guestkallsyms.",
             "'%s' was set aside: it is not of the kernel that the guest is running",
             config->kallsyms_path);
}

void
kp_advise_no_memory (KpLink *link)
{
  kp_advise (link, "guest-symbols",
             "Run kvmprof-agent in the guest and leave out '--guest-symbols memory'" OR_FILES,
             "Guest kernel functions have no names: they can't be read from the guest's memory");
}
