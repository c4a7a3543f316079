/* Root's side of one unwinder. It starts the process when there is work, gives its VMs turns one
 * after another, hands it files, and replaces it if it crashes, hangs or talks nonsense.
 * It belongs to the thread's default main context. */
#pragma once

#include "host/unwinder/binary.h"
#include "src/arch/arch.h"
#include "src/confine/link.h"

typedef struct _KpUnwinder KpUnwinder;

/* @answer and @end_turn may remove the VM, or free the unwinder. */
typedef struct {
  gboolean (*has_work) (gpointer vm);
  /* Queues mappings and stacks on @link, which is NULL if the turn is bound to fail.
   * @is_new: the process knows nothing of this VM. Returns: how many stacks there are. */
  guint (*begin_turn) (gpointer vm, KpLink *link, gboolean is_new);
  /* Returns: (transfer none) (nullable) */
  KpBinary *(*find_binary) (gpointer vm, guint64 number);
  /* For each of the turn's stacks, in order. */
  gboolean (*answer) (gpointer vm, KpCursor bytes, GError **error);
  /* @failure: (nullable): why no more answers come, as a clause. */
  void (*end_turn) (gpointer vm, const GError *failure);
} KpUnwinderCallbacks;

KpUnwinder *kp_unwinder_new (const KpArch *arch, const KpUnwinderCallbacks *callbacks);
void kp_unwinder_free (KpUnwinder *self);

void kp_unwinder_add (KpUnwinder *self, gpointer vm);
void kp_unwinder_remove (KpUnwinder *self, gpointer vm);

/* Says that a VM may have work. */
void kp_unwinder_wake (KpUnwinder *self);
