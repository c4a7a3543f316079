/* Works out where a kernel keeps its tasks, and what each is doing. */
#pragma once

#include "kvm/reader/linux/kernel.h"

typedef enum {
  KP_PAGES_OF_FILES,
  KP_PAGES_ANONYMOUS,
  KP_PAGES_SHARED,
  KP_PAGES_SWAPPED,
  KP_N_PAGE_KINDS,
} KpPageKind;

/* A guint32 named after a member is its offset. Where a group may be missing, its last one is then
 * 0, and a KpMember has no size. */
typedef struct {
  guint64 namespace_gva; /* The first pid_namespace, which has every task. */
  guint32 namespace_tree, namespace_next, namespace_count;
  guint32 branch_shift, branch_slots, pid_tasks;

  guint32 task_link, task_tid, task_state, task_exit_state, task_flags, task_on_cpu, task_sp;
  guint32 task_sleeps, task_preemptions, task_mm;
  KpMember task_in_io, task_short_of_memory;

  guint32 task_queue, queue_throttlings, task_weight;
  guint32 task_files, files_table, table_files;

  guint32 mm_pages[KP_N_PAGE_KINDS];
  guint32 counter_shares; /* From a count to the CPUs' shares of it; 0 if it has none. */
  gboolean has_pages;

  guint32 task_parent, task_credentials, credentials_uid, task_runtime, task_start;
  guint32 task_signal, signal_runtime;

  guint32 kthread_data, worker_work, worker_pool, worker_text, task_kthread;
  guint32 kthread_name;
} KpTaskLayout;

/* Returns: whether tasks can be found, and their states told. */
gboolean kp_task_layout_describe (KpTaskLayout *layout, const KpKernel *kernel);
