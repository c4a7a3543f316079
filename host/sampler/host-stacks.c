#include "host/sampler/host-stacks.h"

#include <string.h>

#include "host/qemu/process.h"
#include "src/unwind/kernel-chain.h"
#include "src/unwind/user-unwinder.h"

#define TOUCHED_BELOW_SP (96 << 10)
#define ROOT_FRAME_ROOM 256
#define SLEEPER_STACK_SIZE (128 << 10)

struct _KpHostStacks {
  pid_t pid;
  const KpArch *arch;
  guint stack_size;
  KpStackTops *tops;
  KpThreads *threads;
  KpProcess *process;
  KpUserUnwinder *unwinder;
  KpKallsyms *kernel_symbols;
  KpKernelNames kernel;
  GHashTable *touched_tids;
  GStringChunk *sleeper_names;
};

KpHostStacks *
kp_host_stacks_new (pid_t pid, const KpArch *arch, guint stack_size, KpStackTops *tops)
{
  KpHostStacks *self = g_new (KpHostStacks, 1);

  *self = (KpHostStacks){
    .pid = pid,
    .arch = arch,
    .stack_size = stack_size,
    .tops = tops,
    .threads = kp_threads_new (pid),
    .process = kp_process_new (pid, arch),
    .kernel = kp_kernel_names_from_symbols (arch, NULL),
    .touched_tids = g_hash_table_new (NULL, NULL),
    .sleeper_names = g_string_chunk_new (1024),
  };
  self->unwinder =
      kp_user_unwinder_new (kp_process_get_space (self->process), KP_UNWIND_CACHED_RULES);
  return self;
}

void
kp_host_stacks_free (KpHostStacks *self)
{
  if (self == NULL)
    return;
  g_string_chunk_free (self->sleeper_names);
  g_hash_table_unref (self->touched_tids);
  kp_kallsyms_free (self->kernel_symbols);
  kp_user_unwinder_free (self->unwinder);
  kp_process_free (self->process);
  kp_threads_free (self->threads);
  g_free (self);
}

KpThreads *
kp_host_stacks_get_threads (const KpHostStacks *self)
{
  return self->threads;
}

static void
touch_once (KpHostStacks *self, guint32 tid, guint64 sp)
{
  if (g_hash_table_add (self->touched_tids, GUINT_TO_POINTER (tid)))
    kp_process_touch_stack (self->process, sp, -TOUCHED_BELOW_SP);
}

gboolean
kp_host_stacks_catch_up (KpHostStacks *self, GError **error)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (self->pid);

  for (guint i = 0; i < tids->len; i++) {
    const pid_t tid = g_array_index (tids, pid_t, i);
    KpProcSyscall syscall;

    kp_threads_identify (self->threads, self->pid, tid);
    if (kp_proc_read_syscall (tid, &syscall))
      touch_once (self, tid, syscall.sp);
  }
  return kp_process_load_maps (self->process, error);
}

void
kp_host_stacks_set_kernel_symbols (KpHostStacks *self, KpKallsyms *symbols)
{
  kp_kallsyms_free (self->kernel_symbols);
  self->kernel_symbols = symbols;
  self->kernel = kp_kernel_names_from_symbols (self->arch, symbols);
}

void
kp_host_stacks_note_record (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  KpHostStacks *self = data;
  const pid_t pid = (pid_t) record->pid;
  const pid_t tid = (pid_t) record->tid;

  switch (record->type) {
  case PERF_RECORD_MMAP2:
    if (pid == self->pid)
      kp_process_map (self->process,
                      &(KpRegion){ record->map.start, record->map.start + record->map.size,
                                   record->map.file_offset, record->map.inode, record->map.path });
    break;
  case PERF_RECORD_COMM:
    if (pid == self->pid && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
      kp_address_space_unmap_all (kp_process_get_space (self->process));
    kp_threads_note_name (self->threads, pid, tid, record->comm);
    break;
  case PERF_RECORD_FORK:
    kp_threads_note_start (self->threads, pid, tid, (pid_t) record->parent_tid);
    break;
  case PERF_RECORD_EXIT:
    kp_threads_note_end (self->threads, tid, record->time_ns);
    g_hash_table_remove (self->touched_tids, GINT_TO_POINTER (tid));
    break;
  default:
    break;
  }
}

static KpStackEnd
add_user_segment (KpHostStacks *self, KpThread *thread, const KpRegs *regs, KpCursor stack,
                  GArray *frames)
{
  KpStackCopy copy = { regs->values[self->arch->sp_reg], stack };
  const guint first = frames->len;
  KpStackEnd end;

  /* vhost and io_uring threads belong to QEMU, but never run its code. */
  if (regs->pc == 0)
    return KP_STACK_WHOLE;
  end = kp_user_unwinder_walk (self->unwinder, regs, kp_stack_copy_read_word, &copy, frames);
  kp_stack_end_segment (frames, first, KP_LAYER_HOST_USER, end);
  /* A coroutine's stack is not the thread's own. */
  if (self->tops != NULL && end == KP_STACK_WHOLE && copy.used_size > 0 &&
      g_array_index (frames, KpFrame, first).kind == KP_FRAME_CODE)
    kp_stack_tops_learn (self->tops, thread->tid, copy.sp + copy.used_size + ROOT_FRAME_ROOM);
  else if (self->tops != NULL && end == KP_STACK_COPY_ENDED)
    kp_stack_tops_learn (self->tops, thread->tid, 0);
  kp_thread_learn_role (thread, &g_array_index (frames, KpFrame, first), frames->len - first);
  return end;
}

void
kp_host_stacks_unwind_sample (KpHostStacks *self, KpThread *thread, const KpPerfRecord *sample,
                              GArray *frames)
{
  const KpCursor stack = sample->sample.user_stack;
  guint64 addresses[PERF_MAX_STACK_DEPTH];
  const guint n_addresses = kp_perf_sample_get_chain (sample, PERF_CONTEXT_KERNEL, addresses);
  KpRegs regs;
  guint first;

  if (kp_perf_sample_get_regs (sample, self->arch->perf_regs_mask, self->arch, &regs)) {
    const guint64 sp = regs.values[self->arch->sp_reg];

    touch_once (self, thread->tid, sp);
    if (add_user_segment (self, thread, &regs, stack, frames) == KP_STACK_COPY_ENDED &&
        stack.size < self->stack_size)
      kp_process_touch_stack (self->process, sp, self->stack_size);
  }

  first = frames->len;
  kp_stack_end_segment (frames, first, KP_LAYER_HOST_KERNEL,
                        kp_kernel_chain_name (&self->kernel, addresses, n_addresses, frames));
}

/* Each line is like "[<0>] futex_wait+0x185/0x270 [module]", from the leaf. */
static void
add_sleeper_kernel_segment (KpHostStacks *self, const char *text, GArray *frames)
{
  g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", "\n", PERF_MAX_STACK_DEPTH);
  const guint first = frames->len;

  for (char **line = lines; *line != NULL; line++) {
    g_auto (GStrv) words = g_strsplit_set (*line, " +[]", -1);
    const guint n_words = g_strv_length (words);
    KpFrame frame = { .layer = KP_LAYER_HOST_KERNEL, .mapping.path = KP_KERNEL_PATH };

    if (n_words < 5)
      continue;
    frame.name = g_string_chunk_insert_const (self->sleeper_names, words[3]);
    if (n_words > 6)
      frame.mapping.path = g_string_chunk_insert_const (self->sleeper_names, words[6]);
    g_array_append_val (frames, frame);
  }
  kp_stack_end_segment (frames, first, KP_LAYER_HOST_KERNEL,
                        text != NULL ? KP_STACK_WHOLE : KP_STACK_UNREADABLE);
}

gboolean
kp_host_stacks_unwind_sleeper (KpHostStacks *self, KpThread *thread, KpProcSyscall *syscall,
                               GArray *frames)
{
  const pid_t tid = (pid_t) thread->tid;
  g_autofree char *runs_before = kp_proc_read (tid, "schedstat");
  g_autofree char *runs_after = NULL;
  g_autofree char *kernel_stack = NULL;
  g_autofree guint8 *stack = NULL;
  KpProcSyscall still;
  KpRegs regs = { 0 };
  gsize size;

  if (!kp_proc_read_syscall (tid, syscall))
    return FALSE;
  stack = g_malloc (SLEEPER_STACK_SIZE);
  size = kp_process_read (self->process, syscall->sp, stack, SLEEPER_STACK_SIZE);
  kernel_stack = kp_proc_read (tid, "stack");

  /* If it ran meanwhile, the pieces may belong to different stacks. */
  if (!kp_proc_read_syscall (tid, &still) || memcmp (&still, syscall, sizeof still) != 0)
    return FALSE;
  runs_after = kp_proc_read (tid, "schedstat");
  if (g_strcmp0 (runs_before, runs_after) != 0)
    return FALSE;

  regs.pc = syscall->pc;
  kp_regs_set (&regs, self->arch->sp_reg, syscall->sp);
  add_user_segment (self, thread, &regs, kp_cursor (stack, size), frames);
  add_sleeper_kernel_segment (self, kernel_stack, frames);
  return TRUE;
}
