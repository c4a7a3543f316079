#include "kvm/reader/linux/layout.h"

#include <string.h>

#define USUAL_STACK_SIZE 16384
#define MAX_STACK_SIZE 32768
#define MAX_CPUS 8192

/* From Linux 6.2 to 6.14, the busiest per-CPU variables are members of one structure. */
static gboolean
find_per_cpu (const KpKallsyms *symbols, const KpKernelTypes *types, const char *name,
              __u64 *address)
{
  const KpMember member = kp_kernel_types_find_member (types, "pcpu_hot", name);
  guint64 start;

  if (!kp_kallsyms_find (symbols, member.size > 0 ? "pcpu_hot" : name, &start))
    return FALSE;
  *address = start + member.offset;
  return TRUE;
}

static gboolean
find_irq_stack_state (KpGuestLayout *layout, const KpKallsyms *symbols, const KpKernelTypes *types)
{
  layout->irq_stack_unused = FALSE;
  if (find_per_cpu (symbols, types, "hardirq_stack_inuse", &layout->irq_stack_state))
    return TRUE;

  layout->irq_stack_unused = (guint8) -1; /* Before 5.12, a depth that starts below zero. */
  return find_per_cpu (symbols, types, "irq_count", &layout->irq_stack_state);
}

static void
find_chosen_task (KpGuestLayout *layout, const KpKallsyms *symbols, const KpKernelTypes *types)
{
  const KpMember member = kp_kernel_types_find_member (types, "rq", "curr");
  guint64 start;

  layout->chosen_task = member.size > 0 && kp_kallsyms_find (symbols, "runqueues", &start)
                            ? start + member.offset
                            : layout->current_task;
}

/* KASAN doubles it. The first task's stack is part of the binary, and shows it. */
static guint32
find_stack_size (const KpKallsyms *symbols)
{
  guint64 start, end;

  if (kp_kallsyms_find (symbols, "init_stack", &start) &&
      (kp_kallsyms_find (symbols, "__end_init_task", &end) ||
       kp_kallsyms_find (symbols, "__end_init_stack", &end)) &&
      end - start == MAX_STACK_SIZE)
    return MAX_STACK_SIZE;
  return USUAL_STACK_SIZE;
}

static gboolean
find_task_member (const KpKernelTypes *types, const char *name, __u32 *offset)
{
  const KpMember member = kp_kernel_types_find_member (types, "task_struct", name);

  *offset = member.offset;
  return member.size > 0;
}

void
kp_layout_describe_tasks (KpGuestLayout *layout, const KpKallsyms *symbols,
                          const KpKernelTypes *types)
{
  layout->stack_size = find_stack_size (symbols);
  layout->has_tasks = types != NULL && find_task_member (types, "stack", &layout->task_stack) &&
                      find_task_member (types, "group_leader", &layout->task_leader) &&
                      find_task_member (types, "comm", &layout->task_comm) &&
                      find_task_member (types, "tgid", &layout->task_tgid) &&
                      find_per_cpu (symbols, types, "current_task", &layout->current_task) &&
                      find_per_cpu (symbols, types, "hardirq_stack_ptr", &layout->irq_stack_top) &&
                      find_irq_stack_state (layout, symbols, types);
  if (layout->has_tasks)
    find_chosen_task (layout, symbols, types);
}

/* The guest numbers its CPUs as it likes; what it shares with KVM is their APIC ids. */
void
kp_layout_describe_cpus (KpGuestLayout *layout, const KpKallsyms *symbols, KpMemory *memory)
{
  guint64 count_gva, bases_gva, apic_id_offset, n_cpus;

  memset (layout->cpu_bases, 0, sizeof layout->cpu_bases);
  if (!kp_kallsyms_find (symbols, "nr_cpu_ids", &count_gva) ||
      !kp_kallsyms_find (symbols, "__per_cpu_offset", &bases_gva) ||
      !kp_kallsyms_find (symbols, "x86_cpu_to_apicid", &apic_id_offset))
    return;

  n_cpus = kp_memory_read_number (memory, count_gva, sizeof (guint32));
  for (guint cpu = 0; cpu < MIN (n_cpus, MAX_CPUS); cpu++) {
    const guint64 base = kp_memory_read_number (memory, bases_gva + cpu * sizeof base, sizeof base);
    guint16 apic_id; /* The low half, where it has grown to 32 bits. An absent CPU's is all ones. */

    if (kp_memory_read (memory, base + apic_id_offset, &apic_id, sizeof apic_id) &&
        apic_id < KP_MAX_VCPU_IDS && layout->cpu_bases[apic_id] == 0)
      layout->cpu_bases[apic_id] = base;
  }
}

void
kp_layout_describe_memory (KpGuestLayout *layout, const KpKallsyms *symbols, KpMemory *memory)
{
  layout->direct_map_gva =
      kp_layout_read_variable (symbols, memory, "page_offset_base", sizeof (guint64));
  layout->direct_map_size =
      kp_layout_read_variable (symbols, memory, "max_pfn", sizeof (guint64)) * KP_PAGE_SIZE;
}

guint64
kp_layout_find_symbol (const KpKallsyms *symbols, const char *name)
{
  guint64 gva;

  return kp_kallsyms_find (symbols, name, &gva) ? gva : 0;
}

guint64
kp_layout_read_variable (const KpKallsyms *symbols, KpMemory *memory, const char *name, gsize size)
{
  return kp_memory_read_number (memory, kp_layout_find_symbol (symbols, name), size);
}

guint64
kp_layout_find_page_flag (const KpKernelTypes *types, const char *name)
{
  gint32 bit;

  return kp_kernel_types_find_constant (types, "pageflags", name, &bit) ? 1ull << (bit & 63) : 0;
}
