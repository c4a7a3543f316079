/* The host's view into one guest: raw samples in, named frames out.
 *
 * Everything that a guest controls is interpreted by a child process, the guest reader, so answers
 * come later. No call here waits, and no trouble in the guest is an error: it is reported as a gap,
 * and samples still come back with as much as is known.
 *
 * A guest works in the main context that was its thread's default when it was made. That thread
 * must outlive it. */
#pragma once

#include <sys/types.h>

#include "kvm/probe/probe.h"
#include "kvm/wire/choices.h"
#include "kvm/wire/disk-reading.h"
#include "kvm/wire/net-reading.h"
#include "kvm/wire/sample.h"
#include "kvm/wire/survey.h"
#include "src/profile/frame.h"
#include "src/profile/gap.h"

typedef struct _KpGuest KpGuest;

/* Runs one qemu-guest-agent command, from any thread. Returns: (transfer full): the JSON reply. */
typedef char *(*KpQemuGaCommand) (gpointer data, const char *request, GError **error);

/* Strings and the error are copied. Whatever the VM lacks is NULL or 0. */
typedef struct {
  pid_t pid;
  gboolean is_libvirt_domain; /* Remedies speak of virsh, or else of QEMU's options. */
  gboolean is_encrypted;
  KpGuestSymbols symbols;
  KpGuestStacks stacks;
  KpGuestPrograms programs;
  gboolean with_arguments;
  gboolean with_addresses;
  gboolean samples_tasks; /* At rounds and polls. */

  KpProbe *probe;              /* (nullable) */
  const GError *probe_failure; /* Why there is none. */
  guint slot;                  /* Unique among live guests, and below the probe's max_vms. */

  const char *kallsyms_path;
  const char *modules_path;
  const char *vmlinux_path;

  const char *agent_socket_path; /* As QEMU names it. */
  guint32 vsock_cid;

  /* libvirt keeps qemu-guest-agent's socket to itself, so there the command is used instead. It may
   * outlive the guest, so its data is held by a reference, which any thread may drop. */
  const char *qemu_ga_socket_path;
  KpQemuGaCommand qemu_ga_command;
  gpointer qemu_ga_data;
  gpointer (*ref_qemu_ga_data) (gpointer data); /* (nullable): a GBoxedCopyFunc. */
  GDestroyNotify unref_qemu_ga_data;            /* (nullable) */

  const char *reader_path; /* (nullable): in place of the reader that came with this program. */
} KpGuestConfig;

/* Called only from the main context, and must not free the guest. Arguments are borrowed. */
typedef struct {
  /* @frames run from the root: [guest], the process, the guest's frames and, if the host was
   * handling an exit, [exit: REASON]. For a disk request or a packet, they are its sender's, and
   * end in [inferred link]. There are none if the vCPU was doing nothing on the guest's behalf. */
  void (*stack) (gpointer data, guint64 id, const KpFrame *frames, guint n_frames);
  /* It replaces an earlier gap with the same id or, if its summary is empty, withdraws it. */
  void (*gap) (gpointer data, const KpGap *gap);
  /* Such as "guest.symbols" (where they came from) and "guest.kernel" (its release). */
  void (*fact) (gpointer data, const char *key, const char *value);
  /* @count more of what @label names were dropped. */
  void (*lost) (gpointer data, const char *label, guint64 count);
  /* (nullable): answers a poll, unless the reader has gone or the guest is just rebooting. */
  void (*disks) (gpointer data, const KpDiskReading *readings, guint n_readings);
  /* (nullable): a function of a guest's program, which earlier stacks had without its name. The
   * frame's function_offset is its first byte, and its offset the last. */
  void (*name) (gpointer data, const KpFrame *function);

  /* (nullable): these two answer a poll as well: one survey, and then its waits. */
  void (*survey) (gpointer data, const KpSurvey *survey);
  void (*wait) (gpointer data, const KpGuestWaitRow *wait, const KpFrame *frames, guint n_frames);

  /* (nullable): one for each thread of a listing. */
  void (*task) (gpointer data, const KpTaskReading *task, const KpFrame *frames, guint n_frames);

  /* (nullable): answers a poll too, if the guest's network can be read. */
  void (*net) (gpointer data, const KpNetReading *reading);
} KpGuestCallbacks;

/* Each comes within a bounded time, whatever the guest does, and may be passed over. */
typedef enum {
  KP_GUEST_STARTING,
  KP_GUEST_ATTACHED, /* The user's files are judged, and the kernel has been looked for. */
  KP_GUEST_NAMED,    /* The first look for symbols is over. */
  KP_GUEST_ENDED,    /* After kp_guest_end(): every stack, fact and gap has been handed over. */
} KpGuestPhase;

/* Fails only with KP_ERROR_USAGE. */
KpGuest *kp_guest_new (const KpGuestConfig *config, const KpGuestCallbacks *callbacks,
                       gpointer data, GError **error);
void kp_guest_free (KpGuest *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpGuest, kp_guest_free)

/* Copies @sample. Its stack comes exactly once, flat or empty if no answer can be had. */
void kp_guest_submit (KpGuest *self, guint64 id, const KpGuestSample *sample);

/* Begins the end. */
void kp_guest_end (KpGuest *self);

KpGuestPhase kp_guest_get_phase (const KpGuest *self);

/* Returns: (transfer none) (nullable): why the user's symbol files are unfit. It is known by
 * KP_GUEST_ATTACHED; the guest then goes on without names. */
const GError *kp_guest_get_error (const KpGuest *self);

/* Returns: the CPU time of its reader so far; 0 if it has none now. */
guint64 kp_guest_get_cpu_ns (const KpGuest *self);
