/* How the host backs a VM's memory, and how often it had to fetch some from a disk. */
#include "host/collect/subject.h"
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "host/qemu/xml.h"

typedef struct {
  char *cgroup; /* (nullable) */
  guint64 most_swapped_kib;
} Memory;

static gboolean
is_preallocated (const KpQemuArgs *args)
{
  const char *prealloc = kp_qemu_args_get (args, "object", "prealloc");

  return g_strcmp0 (prealloc, "yes") == 0 || g_strcmp0 (prealloc, "on") == 0 ||
         g_strcmp0 (prealloc, "true") == 0 || kp_qemu_args_list (args, "mem-prealloc")->len > 0;
}

/* Such a file lists all the modes, with the chosen one in brackets. */
static void
describe_huge_page_mode (const KpCollection *vm, const char *key, const char *file)
{
  g_autofree char *modes = kp_kernel_file_read ("/sys/kernel/mm/transparent_hugepage", file);
  const char *chosen = modes != NULL ? strchr (modes, '[') : NULL;
  g_autofree char *mode = chosen != NULL ? g_strndup (chosen + 1, strcspn (chosen + 1, "]")) : NULL;

  kp_collection_set_fact (vm, key, mode);
}

/* libvirt keeps the balloon's size in the domain, so QEMU's monitor needn't be asked. */
static void
describe_balloon (const KpCollection *vm)
{
  const KpDomain *domain = kp_vm_get_domain (vm->vm);
  g_autoptr (KpXml) xml = kp_xml_parse (domain != NULL ? kp_domain_get_xml (domain) : "");
  g_autofree char *most_kib = kp_xml_get (xml, "/domain/memory");
  g_autofree char *left_kib =
      kp_xml_get (xml, "/domain[devices/memballoon/@model != 'none']/currentMemory[. < ../memory]");

  kp_collection_set_fact (vm, KP_FACT_MEMORY, most_kib);
  kp_collection_set_fact (vm, KP_FACT_BALLOONED, left_kib);
}

static gpointer
add (KpCollection *vm)
{
  g_autofree char *status = kp_proc_read (vm->pid, "status");
  g_autofree char *ksm = kp_kernel_file_read ("/sys/kernel/mm/ksm", "run");

  describe_huge_page_mode (vm, KP_FACT_THP, "enabled");
  describe_huge_page_mode (vm, KP_FACT_SHARED_THP, "shmem_enabled");
  describe_balloon (vm);
  kp_collection_set_fact (vm, KP_FACT_KSM, ksm);
  if (is_preallocated (kp_vm_get_args (vm->vm)))
    kp_collection_set_fact (vm, KP_FACT_PREALLOCATED, "yes");
  if (kp_qemu_args_find (kp_vm_get_args (vm->vm), "object", "qom-type", "memory-backend-memfd") !=
          NULL ||
      kp_kernel_file_get_number (status, "RssShmem") >
          kp_kernel_file_get_number (status, "RssAnon"))
    kp_collection_set_fact (vm, KP_FACT_SHARED_RAM, "yes");
  kp_collection_set_number (vm, KP_FACT_HUGE_PAGES,
                            kp_kernel_file_get_number (status, "HugetlbPages"));
  return g_memdup2 (&(Memory){ kp_cgroup_find (vm->pid, "memory") }, sizeof (Memory));
}

static void
remove_vm (gpointer self)
{
  g_free (((Memory *) self)->cgroup);
  g_free (self);
}

/* The host kernel's symbols have been loaded by the time that a VM starts. */
static void
see_past_numa_balancing (KpCollection *vm)
{
  const KpCollector *collector = vm->collector;
  g_autofree char *balancing = NULL;

  if (vm->phase != KP_COLLECTION_STARTING || collector->probe == NULL || !vm->uses_kvm ||
      kp_probe_learn_host_paging (collector->probe, kp_kernel_symbols_get_list (collector->kernel)))
    return;
  balancing = kp_kernel_file_read ("/proc/sys/kernel", "numa_balancing");
  if (balancing != NULL && !g_str_equal (balancing, "0"))
    kp_feed_gap (
        vm->feed,
        &(KpGap){ "numa-balancing",
                  "Guest stacks may be cut: NUMA balancing hides pages from kvmprof, "
                  "which needs the addresses of the host kernel's variables to find them",
                  "Set kernel.kptr_restrict to 1, on a host kernel with CONFIG_KALLSYMS_ALL." });
}

static char *
read_cgroup_file (const Memory *self, const char *name)
{
  return self->cgroup != NULL ? kp_kernel_file_read (self->cgroup, name) : NULL;
}

/* KVM leaves asynchronous faults to kernel workers, whose faults only the cgroup counts. */
static guint64
count_major_faults (const Memory *self, pid_t pid)
{
  g_autofree char *counts = read_cgroup_file (self, "memory.stat");
  KpProcStat stat;

  /* In cgroup v1, only the "total" takes in the cgroups below. */
  if (counts != NULL)
    return MAX (kp_kernel_file_get_number (counts, "pgmajfault"),
                kp_kernel_file_get_number (counts, "total_pgmajfault"));
  return kp_proc_read_process_stat (pid, &stat) ? stat.n_major_faults : 0;
}

/* A process's own figure leaves out shared memory, such as RAM on a memfd. */
static guint64
measure_swapped_kib (const Memory *self, pid_t pid)
{
  g_autofree char *status = kp_proc_read (pid, "status");
  g_autofree char *bytes = read_cgroup_file (self, "memory.swap.current");
  g_autofree char *v1_counts = bytes == NULL ? read_cgroup_file (self, "memory.stat") : NULL;
  const guint64 n_bytes = bytes != NULL ? g_ascii_strtoull (bytes, NULL, 10)
                                        : kp_kernel_file_get_number (v1_counts, "total_swap");

  return MAX (kp_kernel_file_get_number (status, "VmSwap"), n_bytes / 1024);
}

static void
read_vm (KpCollection *vm)
{
  Memory *self = vm->states[KP_SUBJECT_MEMORY];
  const guint64 swapped_kib = measure_swapped_kib (self, vm->pid);

  kp_collection_add_count (vm, KP_SUBJECT_MEMORY, KP_TALLY_MAJOR_FAULTS, NULL,
                           (KpCountRow){ count_major_faults (self, vm->pid) });
  if (kp_take_gain (swapped_kib, &self->most_swapped_kib) > 0)
    kp_collection_set_number (vm, KP_FACT_SWAPPED, swapped_kib);
}

const KpCollectSubject kp_collect_memory = {
  .add = add, remove_vm, see_past_numa_balancing, .read = read_vm
};
