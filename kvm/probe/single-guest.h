/* The host's view into one guest: raw samples in, named frames out.
 *
 * Everything that a guest controls is interpreted by a child process, the guest reader, so answers
 * come later. No sample waits for the guest, and no trouble in the guest is an error: it is
 * reported as a gap, and samples still come back with as much as is known.
 *
 * Use a KpGuest from one thread at a time; the thread that made it must outlive it. The program's
 * main() must hand over to the reader, as kvm/reader/reader.h shows. */
#pragma once

#include <sys/types.h>

#include "kvm/probe/single-probe.h"
#include "src/profile/frame.h"
#include "src/profile/gap.h"

typedef struct _KpGuest KpGuest;

typedef enum {
  KP_GUEST_SYMBOLS_AUTO,
  KP_GUEST_SYMBOLS_AGENT,
  KP_GUEST_SYMBOLS_MEMORY,
  KP_GUEST_SYMBOLS_QEMU_GA,
  KP_GUEST_SYMBOLS_NONE,
} KpGuestSymbols;

typedef enum {
  KP_GUEST_STACKS_AUTO,
  KP_GUEST_STACKS_REGISTERS,
  KP_GUEST_STACKS_SEARCH,
  KP_GUEST_STACKS_OFF,
} KpGuestStacks;

/* Runs one qemu-guest-agent command, from any thread. Returns: (transfer full): the JSON reply. */
typedef char *(*KpQemuGaCommand) (gpointer data, const char *request, GError **error);

/* Strings are copied. Whatever the VM lacks is NULL or 0. */
typedef struct {
  pid_t pid;
  const char *vm_name;
  gboolean is_libvirt_domain; /* Remedies speak of virsh, or else of QEMU's options. */
  gboolean is_encrypted;
  KpGuestSymbols symbols;
  KpGuestStacks stacks;

  const char *kallsyms_path;
  const char *modules_path;
  const char *vmlinux_path;

  const char *agent_socket_path; /* As QEMU names it. */
  guint32 vsock_cid;

  /* libvirt keeps qemu-guest-agent's socket to itself, so there the command is used instead. */
  const char *qemu_ga_socket_path;
  KpQemuGaCommand qemu_ga_command;
  gpointer qemu_ga_data;
} KpGuestConfig;

/* Called only from the last three functions below. Arguments are borrowed. */
typedef struct {
  /* Once for each sample, in the order of submission. @frames run from the root: [guest], the
   * process, the guest's frames and, if the host was handling an exit, [exit: REASON].
   * For a disk request, they are its submitter's, and end in [inferred link].
   * There are none if the vCPU was doing nothing on the guest's behalf. */
  void (*stack) (gpointer data, gpointer token, const KpFrame *frames, guint n_frames);
  void (*gap) (gpointer data, const KpGap *gap);
  /* Such as "guest.symbols" (where they came from) and "guest.kernel" (its release). */
  void (*fact) (gpointer data, const char *key, const char *value);
  /* While it is true, no more stacks are handed over. */
  gboolean (*is_full) (gpointer data);
} KpGuestCallbacks;

typedef struct {
  gboolean in_guest; /* The tick interrupted the guest, and @ip_gva says where. */
  guint64 ip_gva;
  const guint8 *snapshot; /* (nullable): what the sampler program wrote for this tick; copied. */
  gsize snapshot_size;
} KpGuestSample;

/* Fails only over what the user asked for and can mend, such as a symbol file that can't be read.
 * It returns once the guest's kernel has been looked for, so that the first samples are whole. */
KpGuest *kp_guest_new (const KpGuestConfig *config, const KpGuestCallbacks *callbacks,
                       gpointer data, GError **error);
void kp_guest_free (KpGuest *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpGuest, kp_guest_free)

/* Returns: (transfer none): a BPF program to attach to every sampling event, or -1. On a vCPU
 * thread it writes one snapshot to its CPU's output, just ahead of the sample. */
int kp_guest_get_sampler_program (const KpGuest *self);

/* Returns: (transfer none) (nullable): for other BPF programs that look at this VM. */
KpProbe *kp_guest_get_probe (const KpGuest *self);

/* @event_fd: a PERF_COUNT_SW_BPF_OUTPUT event that shares @cpu's ring with the samples. */
gboolean kp_guest_set_snapshot_output (KpGuest *self, int cpu, int event_fd, GError **error);

void kp_guest_submit (KpGuest *self, const KpGuestSample *sample, gpointer token);

/* Waits a bounded time for the first symbols. Samples that come before those would have to wait,
 * unsaved, and would show the agent at work. */
void kp_guest_await_symbols (KpGuest *self);

/* Hands over whatever is ready. */
void kp_guest_dispatch (KpGuest *self);

/* Hands over the rest, waiting a bounded time for symbols that are still on their way.
 * Returns: FALSE if the taker became full; make room, and call it again. */
gboolean kp_guest_finish (KpGuest *self);
