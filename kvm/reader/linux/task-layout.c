#include "kvm/reader/linux/task-layout.h"

#define FIND_ALL(types, wanted) kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted))

static gboolean
describe_states (const KpKernelTypes *types, KpTaskLayout *layout)
{
  const KpWantedMember wanted[] = {
    { &layout->namespace_tree, "pid_namespace", "idr.idr_rt.xa_head" },
    { &layout->namespace_next, "pid_namespace", "idr.idr_next" },
    { &layout->namespace_count, "pid_namespace", "pid_allocated" },
    { &layout->branch_shift, "xa_node", "shift" },
    { &layout->branch_slots, "xa_node", "slots" },
    { &layout->pid_tasks, "pid", "tasks" },
    { &layout->task_link, "task_struct", "pid_links" },
    { &layout->task_tid, "task_struct", "pid" },
    { &layout->task_state, "task_struct", "__state", "state" },
    { &layout->task_exit_state, "task_struct", "exit_state" },
    { &layout->task_flags, "task_struct", "flags" },
    { &layout->task_on_cpu, "task_struct", "on_cpu" },
    { &layout->task_sp, "task_struct", "thread.sp" },
    { &layout->task_sleeps, "task_struct", "nvcsw" },
    { &layout->task_preemptions, "task_struct", "nivcsw" },
    { &layout->task_mm, "task_struct", "mm" },
  };

  layout->task_in_io = kp_kernel_types_find_member (types, "task_struct", "in_iowait");
  layout->task_short_of_memory = kp_kernel_types_find_member (types, "task_struct", "in_memstall");
  return FIND_ALL (types, wanted);
}

/* Since Linux 6.2, each CPU holds back a share of each count. */
static gboolean
describe_pages (const KpKernelTypes *types, KpTaskLayout *layout)
{
  static const char *const names[KP_N_PAGE_KINDS] = { "MM_FILEPAGES", "MM_ANONPAGES",
                                                      "MM_SHMEMPAGES", "MM_SWAPENTS" };
  const KpMember plain = kp_kernel_types_find_member (types, "mm_struct", "rss_stat.count");
  const KpMember split = kp_kernel_types_find_member (types, "mm_struct", "rss_stat");
  const KpMember count = kp_kernel_types_find_member (types, "percpu_counter", "count");
  const KpMember shares = kp_kernel_types_find_member (types, "percpu_counter", "counters");
  const guint32 size = kp_kernel_types_get_size (types, "percpu_counter");
  gint32 n_kinds, index;

  if (!kp_kernel_types_find_constant (types, NULL, "NR_MM_COUNTERS", &n_kinds) ||
      (plain.size == 0 && (count.size == 0 || shares.size == 0 || split.size != n_kinds * size)))
    return FALSE;
  for (KpPageKind kind = 0; kind < KP_N_PAGE_KINDS; kind++) {
    if (!kp_kernel_types_find_constant (types, NULL, names[kind], &index))
      return FALSE;
    layout->mm_pages[kind] = plain.size > 0 ? plain.offset + index * sizeof (guint64)
                                            : split.offset + index * size + count.offset;
  }
  layout->counter_shares = plain.size > 0 ? 0 : shares.offset - count.offset;
  return TRUE;
}

static void
describe_extras (const KpKernelTypes *types, KpTaskLayout *layout)
{
  const KpWantedMember quotas[] = {
    { &layout->task_queue, "task_struct", "se.cfs_rq" },
    { &layout->queue_throttlings, "cfs_rq", "throttle_count" },
  };
  const KpWantedMember files[] = {
    { &layout->task_files, "task_struct", "files" },
    { &layout->files_table, "files_struct", "fdt" },
    { &layout->table_files, "fdtable", "fd" },
  };
  const KpWantedMember accounts[] = {
    { &layout->task_parent, "task_struct", "real_parent" },
    { &layout->task_credentials, "task_struct", "real_cred" },
    { &layout->credentials_uid, "cred", "euid" },
    { &layout->task_runtime, "task_struct", "se.sum_exec_runtime" },
    { &layout->task_start, "task_struct", "start_time" },
    { &layout->task_signal, "task_struct", "signal" },
    { &layout->signal_runtime, "signal_struct", "sum_sched_runtime" },
  };
  const KpWantedMember workers[] = {
    { &layout->kthread_data, "kthread", "data" },
    { &layout->worker_work, "worker", "current_work" },
    { &layout->worker_pool, "worker", "pool" },
    { &layout->worker_text, "worker", "desc" },
    { &layout->task_kthread, "task_struct", "worker_private", "set_child_tid" },
  };

  FIND_ALL (types, quotas);
  FIND_ALL (types, files);
  FIND_ALL (types, accounts);
  FIND_ALL (types, workers);
  layout->task_weight = kp_kernel_types_find_member (types, "task_struct", "se.load.weight").offset;
  layout->kthread_name = kp_kernel_types_find_member (types, "kthread", "full_name").offset;
}

gboolean
kp_task_layout_describe (KpTaskLayout *layout, const KpKernel *kernel)
{
  const KpGuestLayout *guest = kp_kernel_get_layout (kernel);
  const KpKernelTypes *types = kp_kernel_get_types (kernel);

  *layout = (KpTaskLayout){ kp_layout_find_symbol (kp_kernel_get_symbols (kernel), "init_pid_ns") };
  if (!guest->has_tasks || guest->direct_map_gva == 0 || layout->namespace_gva == 0 ||
      !describe_states (types, layout))
    return FALSE;
  layout->has_pages = describe_pages (types, layout);
  describe_extras (types, layout);
  return TRUE;
}
