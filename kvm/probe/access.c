#include "kvm/probe/access.h"

#include "kvm/probe/server.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/privileges.h"

/* It takes about a tenth of a second; this allows for a host that is itself emulated. */
#define KERNEL_PATIENCE_US (30 * G_TIME_SPAN_SECOND)

/* QEMU makes its VM as it starts, or never. */
#define FIRST_BIND_INTERVAL_US (50 * G_TIME_SPAN_MILLISECOND)

struct _KpAccess {
  pid_t pid;
  KpGuestStacks stacks;
  gboolean is_libvirt_domain;
  gboolean is_encrypted;

  KpProbe *probe;
  KpMemoryServer *server;
  GError *failure;

  gboolean has_vm;
  gint64 next_bind_us;
  gint64 bind_interval_us;
};

static gboolean
wants_snapshots (const KpAccess *self)
{
  return self->stacks != KP_GUEST_STACKS_OFF;
}

KpAccess *
kp_access_new (const KpGuestConfig *config, int socket_fd)
{
  const KpProbeOptions options = { .is_opaque = config->is_encrypted,
                                   .always_search = config->stacks == KP_GUEST_STACKS_SEARCH };
  KpAccess *self = g_new0 (KpAccess, 1);
  kp_autofd int fd = socket_fd;

  self->pid = config->pid;
  self->stacks = config->stacks;
  self->is_libvirt_domain = config->is_libvirt_domain;
  self->is_encrypted = config->is_encrypted;
  self->bind_interval_us = FIRST_BIND_INTERVAL_US;
  if (self->pid == 0)
    return self;

  self->probe = kp_probe_new (self->pid, &options, &self->failure);
  kp_access_update (self);
  if (self->failure == NULL && !self->is_encrypted)
    self->server = kp_memory_server_new (self->pid, self->probe, kp_steal_fd (&fd), &self->failure);
  return self;
}

void
kp_access_free (KpAccess *self)
{
  if (self == NULL)
    return;
  kp_memory_server_free (self->server);
  kp_probe_free (self->probe);
  g_clear_error (&self->failure);
  g_free (self);
}

void
kp_access_await_kernel (KpAccess *self)
{
  if (self->server != NULL && self->has_vm && wants_snapshots (self))
    kp_memory_server_await_layout (self->server, KERNEL_PATIENCE_US);
}

void
kp_access_update (KpAccess *self)
{
  if (self->pid == 0 || self->has_vm || g_get_monotonic_time () < self->next_bind_us)
    return;
  self->next_bind_us = g_get_monotonic_time () + self->bind_interval_us;
  self->bind_interval_us += self->bind_interval_us / 4;

  self->has_vm = !kp_process_lacks_vm (self->pid);
  if (self->has_vm && self->failure == NULL)
    kp_probe_bind (self->probe, &self->failure);
}

gboolean
kp_access_is_emulated (const KpAccess *self)
{
  return self->pid != 0 && !self->has_vm;
}

KpProbe *
kp_access_get_probe (const KpAccess *self)
{
  return self->failure == NULL ? self->probe : NULL;
}

int
kp_access_get_sampler (const KpAccess *self)
{
  const KpProbe *probe = kp_access_get_probe (self);

  return probe != NULL && wants_snapshots (self) ? kp_probe_get_sampler (probe) : -1;
}

static const char *
name_method (const KpAccess *self)
{
  if (!wants_snapshots (self))
    return "off";
  if (self->server == NULL || !kp_memory_server_has_seen_kernel (self->server))
    return "flat";
  if (self->stacks == KP_GUEST_STACKS_SEARCH ||
      (self->stacks == KP_GUEST_STACKS_AUTO && kp_probe_get_isa (self->probe) == KP_ISA_VMX))
    return "search";
  return "registers";
}

static void
report_failure (const KpAccess *self, const KpGuestCallbacks *callbacks, gpointer data)
{
  g_autofree char *summary =
      g_strconcat ("Guest samples are flat, with no callers: ", self->failure->message, NULL);
  const char *remedy = "Use a host kernel from 5.17 on, with CONFIG_DEBUG_INFO_BTF_MODULES.";

  if (self->failure->code == KP_ERROR_PERMISSION)
    remedy =
        geteuid () != 0
            ? KP_UNLOCK_BPF
            : "Run kvmprof with all of root's capabilities, on a host that is not in lockdown=confidentiality.";
  else if (self->failure->code == KP_ERROR_UNSUPPORTED && kp_bpf_is_expected_to_load ())
    remedy = KP_REPORT_BPF;
  callbacks->gap (data, &(KpGap){ "guest-stacks", summary, remedy });
}

static void
report_gap (const KpAccess *self, const KpGuestCallbacks *callbacks, gpointer data)
{
  const KpGap tcg = { "guest-tcg",
                      "The guest is not shown: QEMU emulates its CPUs (TCG), and doesn't use KVM",
                      self->is_libvirt_domain
                          ? "Make it <domain type='kvm'> with 'virsh edit', and start it afresh."
                          : "Give QEMU '-accel kvm'." };
  const KpGap encrypted = {
    "guest-encrypted", "The guest is not shown: its memory is encrypted",
    "Profile it from the inside, with perf; the host's side and the exits are all here."
  };
  const KpGap no_rsp = {
    "guest-stacks", "Most guest stacks are cut: Intel's CPUs keep the guest's RSP to themselves",
    "Leave out '--guest-stacks registers'."
  };

  if (!self->has_vm)
    callbacks->gap (data, &tcg);
  else if (self->is_encrypted)
    callbacks->gap (data, &encrypted);
  else if (self->failure != NULL && wants_snapshots (self))
    report_failure (self, callbacks, data);
  else if (self->stacks == KP_GUEST_STACKS_REGISTERS &&
           kp_probe_get_isa (self->probe) == KP_ISA_VMX)
    callbacks->gap (data, &no_rsp);
}

void
kp_access_finish (KpAccess *self, const KpGuestCallbacks *callbacks, gpointer data)
{
  g_autofree char *bytes_read =
      g_strdup_printf ("%" G_GUINT64_FORMAT,
                       self->server != NULL ? kp_memory_server_get_bytes_read (self->server) : 0);

  if (self->pid == 0)
    return;
  callbacks->fact (data, "guest.stacks", name_method (self));
  callbacks->fact (data, "guest.bytes_read", bytes_read);
  report_gap (self, callbacks, data);
}
