/* Reads what the tick program wrote for one tick. */
#pragma once

#include "kvm/wire/abi.h"
#include "src/base/cursor.h"
#include "src/unwind/kernel-walk.h"

typedef struct {
  KpSnapshotHeader header;
  struct {
    guint64 gva;
    KpCursor bytes; /* Borrowed. */
  } pieces[2 * KP_SNAPSHOT_MAX_PIECES];
  guint n_pieces;
  KpCursor census; /* Borrowed: a KpCodeMapping for each. */

  /* (nullable): for one that the reader takes itself, and that has no pieces. */
  KpReadWord read_word;
  gpointer memory;
} KpSnapshot;

/* @bytes may have padding after the snapshot, and must outlive it. */
gboolean kp_snapshot_parse (KpSnapshot *self, const guint8 *bytes, gsize size, GError **error);

/* Fails if the word wasn't copied. */
gboolean kp_snapshot_read_word (const KpSnapshot *self, guint64 gva, guint64 *word);

/* Returns: (transfer none) (nullable): the task on whose stack @gva lies. */
const KpSnapshotTask *kp_snapshot_find_task (const KpSnapshot *self, guint64 gva);

/* Returns: those of its program, whose state must be one that has them. */
KpKernelRegs kp_snapshot_get_user_registers (const KpSnapshot *self);

static inline gboolean
kp_snapshot_has (const KpSnapshot *self, guint32 flags)
{
  return (self->header.flags & flags) != 0;
}
