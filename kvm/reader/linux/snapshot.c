#include "kvm/reader/linux/snapshot.h"

G_STATIC_ASSERT (sizeof (KpSnapshotHeader) == 584);
G_STATIC_ASSERT (KP_SNAPSHOT_MAX_SIZE < G_MAXUINT16 - KP_PAGE_SIZE); /* A perf record's limit. */

gboolean
kp_snapshot_parse (KpSnapshot *self, const guint8 *bytes, gsize size, GError **error)
{
  KpCursor cursor = kp_cursor (bytes, size);
  gsize census_size;

  if (!kp_cursor_read_copy (&cursor, &self->header, sizeof self->header, error))
    return FALSE;
  if (self->header.size < sizeof self->header || self->header.size > size)
    return kp_cursor_fail (&cursor, error, "a snapshot claims %u bytes", self->header.size);
  census_size = self->header.program.n_mappings * sizeof (KpCodeMapping);
  if (self->header.program.n_mappings > KP_MAX_CENSUS_MAPPINGS ||
      census_size > self->header.size - sizeof self->header)
    return kp_cursor_fail (&cursor, error, "a snapshot claims too many mappings");
  self->read_word = NULL;
  cursor.size = self->header.size - census_size;
  self->census = kp_cursor (bytes + cursor.size, census_size);
  self->header.task.comm[KP_COMM_SIZE - 1] = '\0';
  self->header.next_task.comm[KP_COMM_SIZE - 1] = '\0';

  for (self->n_pieces = 0; kp_cursor_remaining (&cursor) > 0; self->n_pieces++) {
    KpSnapshotPiece piece;

    if (self->n_pieces == G_N_ELEMENTS (self->pieces))
      return kp_cursor_fail (&cursor, error, "a snapshot has too many pieces");
    if (!kp_cursor_read_copy (&cursor, &piece, sizeof piece, error) ||
        !kp_cursor_read_slice (&cursor, piece.size, &self->pieces[self->n_pieces].bytes, error))
      return FALSE;
    self->pieces[self->n_pieces].gva = piece.gva;
  }
  return TRUE;
}

gboolean
kp_snapshot_read_word (const KpSnapshot *self, guint64 gva, guint64 *word)
{
  if (self->read_word != NULL)
    return self->read_word (self->memory, gva, word);
  for (guint i = 0; i < self->n_pieces; i++) {
    const guint64 offset = gva - self->pieces[i].gva;
    KpCursor bytes = self->pieces[i].bytes;

    if (offset < bytes.size && kp_cursor_skip (&bytes, offset, NULL) &&
        kp_cursor_read_u64 (&bytes, word, NULL))
      return TRUE;
  }
  return FALSE;
}

const KpSnapshotTask *
kp_snapshot_find_task (const KpSnapshot *self, guint64 gva)
{
  const KpSnapshotTask *tasks[] = { &self->header.task, &self->header.next_task };

  for (gsize i = 0; i < G_N_ELEMENTS (tasks); i++)
    if (tasks[i]->stack_top != 0 && tasks[i]->stack_top - gva <= self->header.stack_size)
      return tasks[i];
  return NULL;
}

KpKernelRegs
kp_snapshot_get_user_registers (const KpSnapshot *self)
{
  /* Where each lies in a pt_regs. */
  static const guint8 places[KP_X86_N_REGISTERS] = { 10, 11, 12, 5, KP_SAVED_SP, 4, 13, 14,
                                                     9,  8,  7,  6, 3,           2, 1,  0 };
  const KpSnapshotProgram *program = &self->header.program;
  KpKernelRegs regs = { program->saved[KP_SAVED_IP], .is_interrupted = TRUE };

  for (guint i = 0; i < KP_X86_N_REGISTERS; i++)
    kp_kernel_regs_set (&regs, i,
                        places[i] >= program->n_unsaved || i == KP_X86_SP
                            ? program->saved[places[i]]
                            : self->header.registers[i]);
  return regs;
}
