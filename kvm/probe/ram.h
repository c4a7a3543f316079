/* A guest's RAM, read out of its QEMU. This is the only code that reads QEMU's memory on the
 * guest's say-so, and it reads nothing that lies outside a memory slot.
 *
 * It never touches a page that isn't resident, so the host neither allocates nor swaps in. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "kvm/wire/abi.h"
#include "kvm/wire/ram-piece.h"

typedef struct _KpRam KpRam;

/* Finds the slot that holds @gpa, or else the next one above it. */
typedef gboolean (*KpFindSlot) (gpointer data, guint64 gpa, KpSlot *slot);

KpRam *kp_ram_open (pid_t pid, KpFindSlot find_slot, gpointer data, GError **error);
void kp_ram_free (KpRam *self);

/* Fills @buffer, with zeros where there is no slot or no resident page.
 * Returns: whether there was no such hole. */
gboolean kp_ram_read (KpRam *self, guint64 gpa, void *buffer, gsize size);

/* Copies @pieces, each within one page, in their order and with as little time between them as can
 * be. Those that are not resident are left out of @bytes, and FALSE in @are_whole. */
void kp_ram_gather (KpRam *self, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
                    guint8 *are_whole);

/* Returns: how many bytes have been copied out of QEMU. */
guint64 kp_ram_get_bytes_read (const KpRam *self);
