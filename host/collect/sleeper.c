#include "host/collect/sleeper.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/uio.h>

#include "host/collect/bpf/schedule-abi.h"
#include "host/qemu/proc.h"
#include "src/unwind/stack-end.h"

#define STACK_SIZE (128 << 10)

gboolean
kp_sleeper_read (KpSleeper *self, const KpArch *arch)
{
  const pid_t tid = (pid_t) self->tid;
  g_autofree char *runs_before = kp_proc_read (tid, "schedstat");
  g_autofree char *runs_after = NULL;
  g_autofree guint8 *stack = NULL;
  KpProcSyscall call, still;
  gssize size;

  if (!kp_proc_read_syscall (tid, &call))
    return FALSE;
  stack = g_malloc (STACK_SIZE);
  size = process_vm_readv (tid, &(struct iovec){ stack, STACK_SIZE }, 1,
                           &(struct iovec){ GSIZE_TO_POINTER (call.sp), STACK_SIZE }, 1, 0);
  if (kp_is_mutex_call (call.number, call.args[1], call.args[2]))
    process_vm_readv (tid, &(struct iovec){ &self->holder_tid, sizeof self->holder_tid }, 1,
                      &(struct iovec){ GSIZE_TO_POINTER (call.args[0] + KP_MUTEX_OWNER_OFFSET),
                                       sizeof self->holder_tid },
                      1, 0);
  self->kernel_stack = kp_proc_read (tid, "stack");

  /* If it ran meanwhile, the pieces may belong to different stacks. */
  if (!kp_proc_read_syscall (tid, &still) || memcmp (&still, &call, sizeof still) != 0)
    return FALSE;
  runs_after = kp_proc_read (tid, "schedstat");
  if (g_strcmp0 (runs_before, runs_after) != 0)
    return FALSE;

  self->regs.pc = call.pc;
  kp_regs_set (&self->regs, arch->sp_reg, call.sp);
  self->stack = g_bytes_new (stack, MAX (size, 0));
  return TRUE;
}

void
kp_sleeper_clear (KpSleeper *self)
{
  g_clear_pointer (&self->stack, g_bytes_unref);
  g_clear_pointer (&self->kernel_stack, g_free);
}

/* Each line is like "[<0>] futex_wait+0x185/0x270 [module]", from the leaf. */
void
kp_sleeper_add_kernel_frames (const KpSleeper *self, GStringChunk *names, GArray *frames)
{
  const char *text = self->kernel_stack;
  g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", "\n", PERF_MAX_STACK_DEPTH);
  const guint first = frames->len;

  for (char **line = lines; *line != NULL; line++) {
    g_auto (GStrv) words = g_strsplit_set (*line, " +[]", -1);
    const guint n_words = g_strv_length (words);
    KpFrame frame = { .layer = KP_LAYER_HOST_KERNEL, .mapping.path = KP_KERNEL_PATH };

    if (n_words < 5)
      continue;
    frame.name = g_string_chunk_insert (names, words[3]);
    if (n_words > 6)
      frame.mapping.path = g_string_chunk_insert (names, words[6]);
    g_array_append_val (frames, frame);
  }
  kp_stack_end_segment (frames, first, KP_LAYER_HOST_KERNEL,
                        text != NULL ? KP_STACK_WHOLE : KP_STACK_UNREADABLE);
}
