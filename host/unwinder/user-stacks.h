/* Turns copies of a QEMU's stacks into named frames. Its programs and libraries are parsed by a
 * confined process, the unwinder, so answers come later, in the thread's default main context.
 *
 * VMs that run only root's files share one unwinder, and with it their symbols and unwind rules.
 * Any other VM gets its own. No call here waits for a VM, a file or an unwinder. */
#pragma once

#include <sys/types.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"
#include "src/base/maps.h"
#include "src/profile/frame.h"
#include "src/profile/gap.h"

/* The unwinders of one host. */
typedef struct _KpUnwinders KpUnwinders;

/* One VM's use of them. */
typedef struct _KpUserStacks KpUserStacks;

/* None is called from within a call of this header. */
typedef struct {
  /* Once for each stack that was accepted. @frames: root first, with a cut marker unless whole.
   * @top: where the thread's own stack ends, if the walk showed that; 0 if the copy was too short;
   * and otherwise KP_STACK_TOP_UNKNOWN. */
  void (*stack) (gpointer data, guint64 id, guint32 tid, const KpFrame *frames, guint n_frames,
                 guint64 top);
  void (*gap) (gpointer data, const KpGap *gap);
} KpUserStackCallbacks;

#define KP_STACK_TOP_UNKNOWN G_MAXUINT64

KpUnwinders *kp_unwinders_new (const KpArch *arch);

/* After every KpUserStacks of it. */
void kp_unwinders_free (KpUnwinders *self);

/* Begins to read the mappings of @pid. @copy_size: how much of a stack a sample may hold. */
KpUserStacks *kp_user_stacks_new (KpUnwinders *unwinders, pid_t pid, guint copy_size,
                                  const KpUserStackCallbacks *callbacks, gpointer data);
void kp_user_stacks_free (KpUserStacks *self);

/* Whether the mappings have been read, and every stack so far has been answered. */
gboolean kp_user_stacks_is_idle (const KpUserStacks *self);

/* Returns: (transfer none) (nullable): why the mappings could never be read. */
const GError *kp_user_stacks_get_error (const KpUserStacks *self);

/* Reads the mappings again, and readies the threads' stacks: for when records were missed. */
void kp_user_stacks_catch_up (KpUserStacks *self);

/* What perf's side band tells. @region's path is as the kernel gives it. */
void kp_user_stacks_map (KpUserStacks *self, const KpRegion *region);
void kp_user_stacks_unmap_all (KpUserStacks *self);
void kp_user_stacks_forget_thread (KpUserStacks *self, guint32 tid);

/* @copy: of the stack, from its pointer upwards; borrowed.
 * Returns: FALSE if too much of this VM's is waiting already, and then no answer comes. */
gboolean kp_user_stacks_submit (KpUserStacks *self, guint64 id, guint32 tid, const KpRegs *regs,
                                KpCursor copy);
