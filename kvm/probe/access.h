/* Root's way into one VM: its place in the probe's maps, and its RAM. Where the host allows none of
 * it, every answer is empty.
 *
 * Calls may wait for QEMU, so they belong on an errand, and to one thread at a time. Only
 * kp_access_close() may overlap the others. */
#pragma once

#include "kvm/probe/guest.h"
#include "kvm/wire/ram-piece.h"
#include "src/arch/exit-reasons.h"

typedef struct _KpAccess KpAccess;

typedef struct {
  gboolean is_emulated; /* QEMU had no KVM VM at the latest look. */
  GError *failure;      /* (nullable): a clause on why its VM can't be read. */
  gboolean lacks_ticks; /* It can be read, but its CPU samples get no snapshots. */
  KpIsa isa;
  gboolean has_seen_kernel; /* There has been a layout with which stacks can be copied. */
  guint64 bytes_read;
} KpAccessState;

/* This doesn't wait. */
KpAccess *kp_access_new (const KpGuestConfig *config);
void kp_access_free (KpAccess *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAccess, kp_access_free)

/* Gives up the VM's slot for good, without waiting for QEMU. */
void kp_access_close (KpAccess *self);

/* Call it until QEMU has a VM: one that has only just been started makes it later. */
void kp_access_look_for_vm (KpAccess *self);

const KpAccessState *kp_access_get_state (const KpAccess *self);

/* As kp_ram_read(). */
gboolean kp_access_read (KpAccess *self, guint64 gpa, void *buffer, gsize size);

/* As kp_ram_gather(). */
void kp_access_gather (KpAccess *self, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
                       guint8 *are_whole);

/* Finds the memory slot that holds @gpa, or else the next one above it. */
gboolean kp_access_find_slot (KpAccess *self, guint64 gpa, KpSlot *slot);

/* Returns: the marks of the boot that is running, or zeros. */
KpBootMarks kp_access_read_marks (KpAccess *self);

/* Any layout is safe: it only steers the programs among the guest's own pages. */
void kp_access_set_layout (KpAccess *self, const KpGuestLayout *layout);
