/* How the host backs the VM's memory, and how often it had to fetch some from a disk. */
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "host/sampler/source.h"
#include "src/profile/facts.h"
#include "src/profile/tallies.h"

typedef struct {
  KpSession *session;
  char *cgroup; /* (nullable) */
  guint64 n_major_faults;
  guint64 swapped_kib;
} Memory;

static gboolean
is_preallocated (const KpQemuArgs *args)
{
  const char *prealloc = kp_qemu_args_get (args, "object", "prealloc");

  return g_strcmp0 (prealloc, "true") == 0 || g_strcmp0 (prealloc, "on") == 0;
}

static gpointer
open_source (KpSession *session)
{
  const pid_t pid = kp_vm_get_pid (session->vm);
  g_autofree char *status = kp_proc_read (pid, "status");
  g_autofree char *modes = kp_kernel_file_read ("/sys/kernel/mm/transparent_hugepage", "enabled");
  const char *mode = modes != NULL ? strchr (modes, '[') : NULL;

  if (mode != NULL)
    kp_writer_set_fact (session->writer, KP_FACT_THP, "%.*s", (int) strcspn (mode + 1, "]"),
                        mode + 1);
  if (is_preallocated (kp_vm_get_args (session->vm)))
    kp_writer_set_fact (session->writer, KP_FACT_PREALLOCATED, "yes");
  kp_writer_set_fact (session->writer, KP_FACT_HUGE_PAGES, "%" G_GUINT64_FORMAT,
                      kp_kernel_file_get_number (status, "HugetlbPages"));
  return g_memdup2 (&(Memory){ session, kp_cgroup_find (pid) }, sizeof (Memory));
}

/* KVM leaves asynchronous faults to kernel workers, whose faults only the cgroup counts. */
static guint64
count_major_faults (const Memory *self)
{
  g_autofree char *counts =
      self->cgroup != NULL ? kp_kernel_file_read (self->cgroup, "memory.stat") : NULL;
  KpProcStat stat;

  if (counts != NULL)
    return kp_kernel_file_get_number (counts, "pgmajfault");
  return kp_proc_read_process_stat (kp_vm_get_pid (self->session->vm), &stat) ? stat.n_major_faults
                                                                              : 0;
}

static void
start (gpointer data)
{
  ((Memory *) data)->n_major_faults = count_major_faults (data);
}

static void
tick (gpointer data, guint64 now_ns)
{
  Memory *self = data;
  KpWriter *writer = self->session->writer;
  g_autofree char *status = kp_proc_read (kp_vm_get_pid (self->session->vm), "status");
  const guint64 swapped_kib = kp_kernel_file_get_number (status, "VmSwap");
  const guint64 n_faults = kp_take_gain (count_major_faults (self), &self->n_major_faults);

  if (n_faults > 0)
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_MAJOR_FAULTS, "" },
                         &(KpHistogram){ .count = n_faults });
  /* Every run of chunks repeats every fact that was ever set, so this one changes seldom. */
  if (swapped_kib > self->swapped_kib + self->swapped_kib / 4) {
    self->swapped_kib = swapped_kib;
    kp_writer_set_fact (writer, KP_FACT_SWAPPED, "%" G_GUINT64_FORMAT, swapped_kib);
  }
}

static void
close_source (gpointer data)
{
  g_free (((Memory *) data)->cgroup);
  g_free (data);
}

const KpSource kp_memory_source = { open_source, start, tick, NULL, close_source };
