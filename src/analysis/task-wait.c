#include "src/analysis/task-wait.h"

#include <string.h>

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A name that ends in a star stands for all that begin so. The first sign that a stack has wins. */
static const struct {
  KpWaitKind kind;
  KpLockKind lock;
  KpLayer layer;
  const char *const *names;
} signs[] = {
  { KP_WAIT_MEMORY, KP_LOCK_NONE, KP_LAYER_GUEST_KERNEL,
    NAMES ("do_swap_page", "shmem_swapin*", "try_to_free_pages", "try_to_free_mem_cgroup_pages",
           "balance_pgdat", "__alloc_pages_slowpath", "mem_cgroup_handle_over_high",
           "__mem_cgroup_handle_over_high") },
  { KP_WAIT_DISK, KP_LOCK_NONE, KP_LAYER_GUEST_KERNEL,
    NAMES ("io_schedule*", "balance_dirty_pages*", "wb_wait_for_completion", "jbd2_log_wait_commit",
           "jbd2_journal_commit_transaction", "wait_transaction_locked", "xlog_wait*",
           "xlog_cil_force*", "xlog_force*", "xfs_buf_iowait", "btrfs_sync_log",
           "wait_for_commit") },
  { KP_WAIT_LOCK, KP_LOCK_KERNEL, KP_LAYER_GUEST_KERNEL,
    NAMES ("mutex_lock*", "__mutex_lock*", "down", "down_*", "__down*", "rwsem_down_*",
           "percpu_down_write", "__percpu_down_read", "percpu_rwsem_wait", "__lock_sock") },

  /* Apache's idle workers take turns at a lock, of whatever kind, to accept the next client. */
  { KP_WAIT_WORK, KP_LOCK_NONE, KP_LAYER_GUEST_USER, NAMES ("apr_proc_mutex_lock") },

  /* PostgreSQL's clients share one flush of its log, and wait for that at a lock. */
  { KP_WAIT_DISK, KP_LOCK_NONE, KP_LAYER_GUEST_USER, NAMES ("XLogFlush", "XLogBackgroundFlush") },
  { KP_WAIT_LOCK, KP_LOCK_FILE, KP_LAYER_GUEST_KERNEL,
    NAMES ("__x64_sys_flock", "__do_sys_flock", "locks_lock_inode_wait", "fcntl_setlk") },
  { KP_WAIT_LOCK, KP_LOCK_PROGRAM, KP_LAYER_GUEST_USER,
    NAMES ("ProcSleep", "LWLockAcquire*", "LWLockWaitForVar", "perform_spin_delay", "take_gil",
           "lock_wait_suspend_thread", "sync_array_wait_event", "MDL_wait::timed_wait",
           "ObjectMonitor::enter") },
  { KP_WAIT_LOCK, KP_LOCK_FUTEX, KP_LAYER_GUEST_USER,
    NAMES ("pthread_mutex_lock", "__pthread_mutex_lock", "___pthread_mutex_lock",
           "pthread_mutex_timedlock", "pthread_mutex_clocklock", "__lll_lock_wait*",
           "pthread_rwlock_*", "__pthread_rwlock_*", "___pthread_rwlock_*") },
  { KP_WAIT_LOCK, KP_LOCK_FUTEX, KP_LAYER_GUEST_KERNEL, NAMES ("futex_lock_pi") },

  /* The parent of a vfork() can't be interrupted, but only waits for its child. */
  { KP_WAIT_WORK, KP_LOCK_NONE, KP_LAYER_GUEST_KERNEL, NAMES ("kernel_clone") },
};

static const struct {
  const char *id;
  const char *description;
  KpThread thread;
} kinds[KP_N_WAIT_KINDS] = {
#define KIND(kind, id, description)                                                                \
  [kind] = { id, description, { KP_THREAD_FIRST_GUEST + (kind), 0, KP_ROLE_OTHER, id "-wait" } }
  KIND (KP_WAIT_DISK, "disk", "a disk"),      KIND (KP_WAIT_LOCK, "lock", "a lock"),
  KIND (KP_WAIT_MEMORY, "memory", "memory"),  KIND (KP_WAIT_CPU, "cpu", "a CPU"),
  KIND (KP_WAIT_QUOTA, "quota", "its quota"), KIND (KP_WAIT_OTHER, "other", "something else"),
  KIND (KP_WAIT_WORK, "work", "work"),
};

/* A compiler's clone has a suffix, a C++ function its parameters, and a library's a version. */
static gboolean
is_named (const char *name, const char *pattern)
{
  while (*pattern != '\0' && *name == *pattern) {
    name++;
    pattern++;
  }
  return *pattern == '*' || (*pattern == '\0' && strchr (".(@", *name) != NULL);
}

static gboolean
is_named_code (const KpFrame *frame, KpLayer layer)
{
  return frame->kind == KP_FRAME_CODE && frame->layer == layer && frame->name != NULL;
}

/* Returns: the index of the outermost such frame, or @n_frames. */
static guint
find_sign (const KpFrame *frames, guint n_frames, KpLayer layer, const char *const *names)
{
  for (guint i = 0; i < n_frames; i++)
    for (const char *const *name = names; is_named_code (&frames[i], layer) && *name != NULL;
         name++)
      if (is_named (frames[i].name, *name))
        return i;
  return n_frames;
}

static KpTaskWait
explain_sleep (const KpFrame *frames, guint n_frames, guint flags)
{
  for (gsize i = 0; i < G_N_ELEMENTS (signs); i++) {
    guint found;

    if ((flags & KP_TASK_IN_IO) && signs[i].kind != KP_WAIT_MEMORY)
      return (KpTaskWait){ KP_WAIT_DISK };
    found = find_sign (frames, n_frames, signs[i].layer, signs[i].names);
    if (found == n_frames)
      continue;

    /* The kernel has one function for all its locks of a kind, so its caller tells which. */
    if (signs[i].lock == KP_LOCK_KERNEL && found > 0 &&
        is_named_code (&frames[found - 1], KP_LAYER_GUEST_KERNEL))
      found--;
    return (KpTaskWait){ signs[i].kind, signs[i].lock, frames[found].name };
  }
  if ((flags & KP_TASK_UNINTERRUPTIBLE) ||
      find_sign (frames, n_frames, KP_LAYER_GUEST_KERNEL, NAMES ("*")) == n_frames)
    return (KpTaskWait){ KP_WAIT_OTHER };
  return (KpTaskWait){ KP_WAIT_WORK };
}

KpTaskWait
kp_task_wait_explain (const KpFrame *frames, guint n_frames, guint flags)
{
  if (flags & KP_TASK_RUNNABLE)
    return (KpTaskWait){ flags & KP_TASK_THROTTLED ? KP_WAIT_QUOTA : KP_WAIT_CPU };
  if (flags & KP_EVENT_IDLE)
    return (KpTaskWait){ KP_WAIT_WORK };
  if (flags & KP_TASK_SHORT_OF_MEMORY)
    return (KpTaskWait){ KP_WAIT_MEMORY };
  return explain_sleep (frames, n_frames, flags);
}

KpTaskWait
kp_task_wait_explain_stack (const KpStackTable *table, KpStackId stack, guint flags)
{
  KpFrameId ids[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (table, stack, ids);
  g_autofree KpFrame *frames = g_new (KpFrame, depth);

  for (guint i = 0; i < depth; i++)
    frames[i] = *kp_stack_table_get_frame (table, ids[i]);
  return kp_task_wait_explain (frames, depth, flags);
}

const char *
kp_wait_kind_id (KpWaitKind kind)
{
  return kinds[kind].id;
}

const char *
kp_wait_kind_describe (KpWaitKind kind)
{
  return kinds[kind].description;
}

const KpThread *
kp_wait_kind_get_thread (KpWaitKind kind)
{
  return &kinds[kind].thread;
}

gboolean
kp_thread_is_for_waits (const KpThread *thread)
{
  return thread->id - KP_THREAD_FIRST_GUEST < KP_N_WAIT_KINDS;
}

KpWaitKind
kp_wait_kind_of_thread (const KpThread *thread)
{
  return (KpWaitKind) (thread->id - KP_THREAD_FIRST_GUEST);
}
