/* Takes a snapshot of the current thread's vCPU: its registers, its process and its kernel stacks.
 * The vCPU is out of the guest while a program runs on its thread, so they hold still. */
#pragma once

#include "kvm/probe/bpf/context.bpf.h"
#include "kvm/probe/bpf/program.bpf.h"

#define KP_USUAL_STACK_SIZE 16384

/* Entry code still describes a pt_regs that it has begun to pop. */
#define KP_BYTES_BELOW_SP 128

/* In kvm_run: QEMU called the thread back, for reasons of its own. */
#define KP_KVM_EXIT_UNKNOWN 0
#define KP_KVM_EXIT_INTR 10

struct {
  __uint (type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint (key_size, sizeof (__u32));
  __uint (value_size, sizeof (__u32));
} kp_outputs SEC (".maps");

int kp_take_snapshot (__u32 flags);

static __always_inline void
kp_read_cpu (const KpGuestLayout *layout, KpSnapshotHeader *header)
{
  const __u64 vcpu_id = header->vcpu_id;
  __u64 base, top, current_gva, chosen_gva;
  __u8 state;

  if (!layout->has_tasks || vcpu_id >= KP_MAX_VCPU_IDS || layout->cpu_bases[vcpu_id] == 0)
    return;
  base = layout->cpu_bases[vcpu_id];
  header->stack_size = layout->stack_size;
  current_gva = kp_read_guest_word (layout->paging, base + layout->current_task);
  chosen_gva = kp_read_guest_word (layout->paging, base + layout->chosen_task);
  kp_read_task (layout, current_gva, &header->task);
  if (chosen_gva != current_gva)
    kp_read_task (layout, chosen_gva, &header->next_task);

  if (!kp_read_guest (layout->paging, base + layout->irq_stack_state, &state, sizeof state) ||
      state == layout->irq_stack_unused)
    return;
  /* Some kernels point at the last word, and some past it. */
  top = kp_read_guest_word (layout->paging, base + layout->irq_stack_top);
  header->irq_stack_top = (top + KP_PAGE_SIZE - 1) & ~(KP_PAGE_SIZE - 1);
}

static __always_inline void
kp_read_registers (struct kvm_vcpu *vcpu, KpSnapshotHeader *header)
{
  __u64 ip;
  const __u64 fresh = kp_read_ip (vcpu, &ip);

  bpf_core_read (header->registers, sizeof header->registers, &vcpu->arch.regs);
  if (fresh & 1 << KP_KVM_RSP)
    header->flags |= KP_SNAPSHOT_HAS_SP;
  else
    header->registers[KP_KVM_RSP] = 0;
  if (fresh & 1 << KP_KVM_RIP) {
    header->flags |= KP_SNAPSHOT_HAS_IP;
    header->ip = ip;
  }
}

static __always_inline void
kp_copy_stacks (const KpProbedVm *vm, KpPaging paging, const KpSnapshotHeader *header)
{
  const __u64 sp = header->registers[KP_KVM_RSP];
  const __u64 size = header->stack_size;

  if ((header->flags & KP_SNAPSHOT_HAS_IP) && (__s64) header->ip >= 0)
    return;

  if (header->flags & KP_SNAPSHOT_HAS_SP) {
    const __u64 from = (sp - KP_BYTES_BELOW_SP) & ~7ull;
    const bool on_task_stack = header->task.stack_top - 1 - sp < size;

    if (!on_task_stack)
      kp_copy_stack_from (paging, from, sp + KP_USUAL_STACK_SIZE);
    else if (!vm->always_search) {
      kp_copy_stack_from (paging, from, header->task.stack_top);
      return;
    }
  }

  if (header->irq_stack_top != 0)
    kp_copy_used_stack (paging, header->irq_stack_top, size);
  if (header->task.stack_top != 0)
    kp_copy_used_stack (paging, header->task.stack_top, size);
  if (header->next_task.stack_top != 0)
    kp_copy_used_stack (paging, header->next_task.stack_top, size);
}

static __always_inline bool
kp_is_off_duty (const KpProbedVm *vm, struct task_struct *task, struct kvm_vcpu *vcpu)
{
  __u32 reason;

  if (BPF_CORE_READ (vcpu, arch.last_vmentry_cpu) < 0)
    return true;
  if (kp_find_loaded_vcpu (vm, task) != NULL)
    return false;
  reason = BPF_CORE_READ (vcpu, run, exit_reason);
  return reason == KP_KVM_EXIT_INTR || reason == KP_KVM_EXIT_UNKNOWN;
}

/* @flags: KP_SNAPSHOT_TIMER, for no registers and no stacks; or 0.
 * Returns: whether this is a vCPU's thread, and the scratch space now holds its snapshot. */
__noinline int
kp_take_snapshot (__u32 flags)
{
  struct task_struct *task = (void *) bpf_get_current_task ();
  const KpProbedVm *vm = kp_get_vm ();
  const KpGuestLayout *layout;
  KpScratch *scratch;
  KpSnapshotHeader *header;
  struct kvm_vcpu *vcpu;
  KpPaging paging;

  if (vm == NULL)
    return false;
  layout = kp_get_layout ();
  scratch = kp_get_scratch ();
  vcpu = kp_find_vcpu (vm, task);
  if (layout == NULL || scratch == NULL || vcpu == NULL)
    return false;

  header = &scratch->header;
  __builtin_memset (header, 0, sizeof *header);
  header->size = sizeof *header;
  header->flags = flags;
  header->isa = vm->isa;
  header->vcpu_id = BPF_CORE_READ (vcpu, vcpu_id);
  header->exit_code = kp_read_exit_code (vm, vcpu);
  if (kp_is_off_duty (vm, task, vcpu))
    header->flags |= KP_SNAPSHOT_OFF_DUTY;
  if (vm->is_opaque || BPF_CORE_READ (vcpu, arch.guest_state_protected))
    header->flags |= KP_SNAPSHOT_OPAQUE;
  if (BPF_CORE_READ (vcpu, stat.guest_mode))
    header->flags |= KP_SNAPSHOT_NESTED;
  if (header->flags & (KP_SNAPSHOT_OPAQUE | KP_SNAPSHOT_NESTED))
    return true;

  kp_read_boot_marks (vm, vcpu, &header->marks);
  header->context = kp_read_context (vm, vcpu, header->marks.syscall_entry_gva);
  if (!(flags & KP_SNAPSHOT_TIMER))
    kp_read_registers (vcpu, header);
  if (layout->paging != 0 && layout->syscall_entry_gva == header->marks.syscall_entry_gva) {
    paging = layout->paging;
    kp_read_cpu (layout, header);
  } else {
    /* Until the reader has found this kernel, keep what can be had without it. */
    paging =
        header->marks.syscall_entry_gva >= KP_KERNEL_MAP_GVA ? kp_read_live_paging (vm, vcpu) : 0;
  }
  if (paging != 0 && !(flags & KP_SNAPSHOT_TIMER))
    kp_copy_stacks (vm, paging, header);
  return true;
}

/* Writes the scratch space's snapshot to this CPU's element of @outputs. */
static __always_inline void
kp_send_snapshot (void *context, void *outputs)
{
  KpScratch *scratch = kp_get_scratch ();
  __u64 size;

  if (scratch == NULL)
    return;
  size = scratch->header.size;
  barrier_var (size);
  if (size <= sizeof scratch->bytes)
    bpf_perf_event_output (context, outputs, BPF_F_CURRENT_CPU, scratch, size);
}
