#include "host/unwinder/stack-rereads.h"

#include <string.h>
#include <sys/uio.h>

#define MAX_ERRANDS 256

typedef struct {
  pid_t pid;
  KpRegs regs;
  guint64 sp;
  gsize copied_size;
  gboolean is_read; /* Until then, the rest is the errand's. */
  gssize size;
  guint8 bytes[];
} Reread;

struct _KpStackRereads {
  KpErrands *errands;
  pid_t pid;
  guint size;
  GHashTable *by_tid;
};

KpStackRereads *
kp_stack_rereads_new (KpErrands *errands, pid_t pid, guint size)
{
  const KpStackRereads self = { errands, pid, size,
                                g_hash_table_new_full (NULL, NULL, NULL, g_atomic_rc_box_release) };

  return g_memdup2 (&self, sizeof self);
}

void
kp_stack_rereads_free (KpStackRereads *self)
{
  g_hash_table_unref (self->by_tid);
  g_free (self);
}

static void
read_stack (gpointer data)
{
  Reread *reread = data;

  reread->size =
      process_vm_readv (reread->pid, &(struct iovec){ reread->bytes, reread->size }, 1,
                        &(struct iovec){ GSIZE_TO_POINTER (reread->sp), reread->size }, 1, 0);
}

static void
note_read (gpointer reread, gpointer owner)
{
  ((Reread *) reread)->is_read = TRUE;
}

static gboolean
is_of (const Reread *reread, const KpRegs *regs, gsize copied_size)
{
  return reread != NULL && reread->copied_size == copied_size &&
         memcmp (&reread->regs, regs, sizeof *regs) == 0;
}

void
kp_stack_rereads_ask (KpStackRereads *self, guint32 tid, const KpRegs *regs, guint64 sp,
                      gsize copied_size)
{
  static const KpErrand errand = { read_stack, note_read, g_atomic_rc_box_release };
  Reread *reread = g_hash_table_lookup (self->by_tid, GUINT_TO_POINTER (tid));

  if (is_of (reread, regs, copied_size) || kp_errands_count (self->errands) >= MAX_ERRANDS)
    return;
  reread = g_atomic_rc_box_alloc (sizeof *reread + self->size);
  *reread = (Reread){ self->pid, *regs, sp, copied_size, .size = self->size };
  g_hash_table_insert (self->by_tid, GUINT_TO_POINTER (tid), reread);
  kp_errands_add (self->errands, &errand, g_atomic_rc_box_acquire (reread));
}

KpCursor
kp_stack_rereads_complete (KpStackRereads *self, guint32 tid, const KpRegs *regs, KpCursor copy)
{
  const Reread *reread = g_hash_table_lookup (self->by_tid, GUINT_TO_POINTER (tid));

  if (is_of (reread, regs, copy.size)) {
    if (!reread->is_read || reread->size <= (gssize) copy.size)
      return copy;
    if (copy.size == 0 || memcmp (copy.data, reread->bytes, copy.size) == 0)
      return kp_cursor (reread->bytes, reread->size);
  }
  kp_stack_rereads_forget (self, tid);
  return copy;
}

void
kp_stack_rereads_forget (KpStackRereads *self, guint32 tid)
{
  g_hash_table_remove (self->by_tid, GUINT_TO_POINTER (tid));
}
