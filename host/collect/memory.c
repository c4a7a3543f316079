/* How the host backs a VM's memory, and how often it had to fetch some from a disk. */
#include "host/collect/subject.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"

typedef struct {
  char *cgroup; /* (nullable) */
  guint64 most_swapped_kib;
} Memory;

static gboolean
is_preallocated (const KpQemuArgs *args)
{
  const char *prealloc = kp_qemu_args_get (args, "object", "prealloc");

  return g_strcmp0 (prealloc, "true") == 0 || g_strcmp0 (prealloc, "on") == 0;
}

static gpointer
add (KpCollection *vm)
{
  g_autofree char *status = kp_proc_read (vm->pid, "status");
  g_autofree char *modes = kp_kernel_file_read ("/sys/kernel/mm/transparent_hugepage", "enabled");
  const char *chosen = modes != NULL ? strchr (modes, '[') : NULL;
  g_autofree char *mode = chosen != NULL ? g_strndup (chosen + 1, strcspn (chosen + 1, "]")) : NULL;

  kp_collection_set_fact (vm, KP_FACT_THP, mode);
  if (is_preallocated (kp_vm_get_args (vm->vm)))
    kp_collection_set_fact (vm, KP_FACT_PREALLOCATED, "yes");
  kp_collection_set_number (vm, KP_FACT_HUGE_PAGES,
                            kp_kernel_file_get_number (status, "HugetlbPages"));
  return g_memdup2 (&(Memory){ kp_cgroup_find (vm->pid) }, sizeof (Memory));
}

static void
remove_vm (gpointer self)
{
  g_free (((Memory *) self)->cgroup);
  g_free (self);
}

/* KVM leaves asynchronous faults to kernel workers, whose faults only the cgroup counts. */
static guint64
count_major_faults (const Memory *self, pid_t pid)
{
  g_autofree char *counts =
      self->cgroup != NULL ? kp_kernel_file_read (self->cgroup, "memory.stat") : NULL;
  KpProcStat stat;

  if (counts != NULL)
    return kp_kernel_file_get_number (counts, "pgmajfault");
  return kp_proc_read_process_stat (pid, &stat) ? stat.n_major_faults : 0;
}

static void
read_vm (KpCollection *vm)
{
  Memory *self = vm->states[KP_SUBJECT_MEMORY];
  g_autofree char *status = kp_proc_read (vm->pid, "status");
  const guint64 swapped_kib = kp_kernel_file_get_number (status, "VmSwap");
  const KpCountRow faults = { count_major_faults (self, vm->pid) };

  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_MEMORY,
                                      .texts = { KP_TALLY_MAJOR_FAULTS }, KP_ROW (faults) });
  if (kp_take_gain (swapped_kib, &self->most_swapped_kib) > 0)
    kp_collection_set_number (vm, KP_FACT_SWAPPED, swapped_kib);
}

const KpCollectSubject kp_collect_memory = { .add = add, remove_vm, .read = read_vm };
