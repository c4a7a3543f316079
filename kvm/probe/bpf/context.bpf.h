/* Reads a vCPU's mode and its page tables, which is all that is known of a guest that isn't Linux.
 */
#pragma once

#include "kvm/probe/bpf/vcpu.bpf.h"

#define KP_CR0_PAGING (1ull << 31)
#define KP_CR4_FRED (1ull << 32)
#define KP_EFER_LONG_MODE (1ull << 10)

static __always_inline KpContext
kp_read_svm_context (const KpProbedVm *vm, struct kvm_vcpu *vcpu)
{
  struct vcpu_svm *svm = (void *) vcpu;

  return (BPF_CORE_READ (svm, vmcb, save.cpl) == 0 ? KP_CONTEXT_KERNEL : KP_CONTEXT_USER) |
         (BPF_CORE_READ (vcpu, arch.efer) & KP_EFER_LONG_MODE ? kp_read_live_paging (vm, vcpu) : 0);
}

/* An Intel CPU keeps both to itself. KVM has only the tables that it last had to ask for, and a
 * system that has set up no system calls is taken to have no user mode. */
static __always_inline KpContext
kp_read_vmx_context (struct kvm_vcpu *vcpu, __u64 syscall_entry_gva)
{
  const __u64 cr4 = BPF_CORE_READ (vcpu, arch.cr4);

  if (!(BPF_CORE_READ (vcpu, arch.efer) & KP_EFER_LONG_MODE))
    return BPF_CORE_READ (vcpu, arch.cr0) & KP_CR0_PAGING ? 0 : KP_CONTEXT_KERNEL;
  return (BPF_CORE_READ (vcpu, arch.cr3) & KP_PTE_ADDRESS_MASK) | (cr4 & KP_CR4_LA57 ? 5 : 4) |
         KP_CONTEXT_STALE |
         ((__s64) syscall_entry_gva < 0 || (cr4 & KP_CR4_FRED) ? KP_CONTEXT_BY_HALF
                                                               : KP_CONTEXT_KERNEL);
}

static __always_inline KpContext
kp_read_context (const KpProbedVm *vm, struct kvm_vcpu *vcpu, __u64 syscall_entry_gva)
{
  return kp_is_svm (vm) ? kp_read_svm_context (vm, vcpu)
                        : kp_read_vmx_context (vcpu, syscall_entry_gva);
}

/* Returns: as much of the context as naming an exit at @ip takes, so that the processes of a guest
 * share the places in its kernel; 0 for Linux, and for a guest that can't be read. */
static __always_inline KpContext
kp_read_exit_context (const KpProbedVm *vm, struct kvm_vcpu *vcpu, __u64 ip)
{
  KpBootMarks marks = { 0 };
  KpContext context;

  if (ip >= KP_KERNEL_MAP_GVA)
    return 0;
  kp_read_boot_marks (vm, vcpu, &marks);
  if (marks.syscall_entry_gva >= KP_KERNEL_MAP_GVA || BPF_CORE_READ (vcpu, stat.guest_mode) ||
      BPF_CORE_READ (vcpu, arch.guest_state_protected))
    return 0;
  context = kp_context_at (kp_read_context (vm, vcpu, marks.syscall_entry_gva), ip);
  if ((context & KP_CONTEXT_USER) && (context & KP_CONTEXT_STALE))
    return 0;
  return (__s64) ip < 0 ? context & ~KP_PTE_ADDRESS_MASK : context;
}
