/* Finds the recorded VM's vCPUs, and reads what KVM keeps about them. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"
#include "kvm/wire/abi.h"

#define KP_ISA_VMX 1
#define KP_ISA_SVM 2

/* Indexes into kvm_vcpu_arch.regs, and bits of its regs_avail. */
#define KP_KVM_RSP 4
#define KP_KVM_RIP 16

#define KP_CR4_LA57 (1ull << 12)

struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpProbedVm);
} kp_vm SEC (".maps");

/* A thread's struct pid -> its struct kvm_vcpu. Unlike a number, that key is the same in every
 * pid namespace. */
struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, KP_MAX_VCPU_IDS);
  __type (key, __u64);
  __type (value, __u64);
} kp_vcpus SEC (".maps");

static __always_inline const KpProbedVm *
kp_get_vm (void)
{
  const __u32 only = 0;

  return bpf_map_lookup_elem (&kp_vm, &only);
}

static __always_inline void
kp_remember_vcpu (struct kvm_vcpu *vcpu)
{
  struct pid *pid = BPF_CORE_READ (vcpu, pid);

  if (pid != NULL && bpf_map_lookup_elem (&kp_vcpus, &pid) == NULL)
    bpf_map_update_elem (&kp_vcpus, &pid, &vcpu, BPF_ANY);
}

/* Returns: (nullable): the vCPU that KVM has loaded for @task, as it has throughout KVM_RUN. */
static __always_inline struct kvm_vcpu *
kp_find_loaded_vcpu (const KpProbedVm *vm, struct task_struct *task)
{
  char *notifier = (char *) BPF_CORE_READ (task, preempt_notifiers.first);
  struct kvm_vcpu *vcpu;

  if (notifier == NULL)
    return NULL;
  vcpu = (void *) (notifier - bpf_core_field_offset (struct kvm_vcpu, preempt_notifier));
  return (__u64) BPF_CORE_READ (vcpu, kvm) == vm->kvm ? vcpu : NULL;
}

/* Returns: (nullable): the vCPU that @task runs, even while it is back in QEMU. */
static __always_inline struct kvm_vcpu *
kp_find_vcpu (const KpProbedVm *vm, struct task_struct *task)
{
  struct kvm_vcpu *vcpu, **remembered;
  struct pid *pid;

  if ((__u64) BPF_CORE_READ (task, mm) != vm->mm)
    return NULL;

  vcpu = kp_find_loaded_vcpu (vm, task);
  if (vcpu != NULL) {
    kp_remember_vcpu (vcpu);
    return vcpu;
  }

  pid = BPF_CORE_READ (task, thread_pid);
  remembered = bpf_map_lookup_elem (&kp_vcpus, &pid);
  if (remembered == NULL)
    return NULL;
  vcpu = *remembered;
  return BPF_CORE_READ (vcpu, pid) == pid ? vcpu : NULL;
}

/* Only the loaded vendor module's types are known, so each use of them stands behind these. */
static __always_inline bool
kp_is_svm (const KpProbedVm *vm)
{
  return bpf_core_type_exists (struct vcpu_svm) && vm->isa == KP_ISA_SVM;
}

static __always_inline bool
kp_is_vmx (const KpProbedVm *vm)
{
  return bpf_core_type_exists (struct vcpu_vmx) && vm->isa == KP_ISA_VMX;
}

static __always_inline __u32
kp_read_exit_code (const KpProbedVm *vm, struct kvm_vcpu *vcpu)
{
  struct vcpu_svm *svm = (void *) vcpu;
  struct vcpu_vmx *vmx = (void *) vcpu;
  struct vcpu_vmx___6_16 *vmx_6_16 = (void *) vcpu;

  if (kp_is_svm (vm))
    return BPF_CORE_READ (svm, vmcb, control.exit_code);
  if (bpf_core_field_exists (vmx->exit_reason))
    return BPF_CORE_READ (vmx, exit_reason.full);
  if (bpf_core_field_exists (vmx_6_16->vt))
    return BPF_CORE_READ (vmx_6_16, vt.exit_reason.full);
  return 0;
}

/* On Intel, RSP and RIP stay in the CPU until KVM needs them, and its copies are stale.
 * Returns: a bit for each register whose copy is fresh. */
static __always_inline __u64
kp_read_ip (struct kvm_vcpu *vcpu, __u64 *ip)
{
  const struct kvm_vcpu_arch___own_rip *newer = (void *) &vcpu->arch;

  if (bpf_core_field_exists (newer->rip)) {
    *ip = BPF_CORE_READ (newer, rip);
    return BPF_CORE_READ (newer, regs_avail[0]);
  }
  *ip = BPF_CORE_READ (vcpu, arch.regs[KP_KVM_RIP]);
  return BPF_CORE_READ (vcpu, arch.regs_avail);
}

static __always_inline void
kp_read_boot_marks (const KpProbedVm *vm, struct kvm_vcpu *vcpu, KpBootMarks *marks)
{
  struct vcpu_svm *svm = (void *) vcpu;
  struct vcpu_vmx *vmx = (void *) vcpu;

  marks->wall_clock_gpa = BPF_CORE_READ (vcpu, kvm, arch.wall_clock);
  if (kp_is_svm (vm))
    marks->syscall_entry_gva = BPF_CORE_READ (svm, vmcb01.ptr, save.lstar);
  else if (kp_is_vmx (vm)) /* LSTAR is second in vmx_setup_user_return_msrs(). */
    marks->syscall_entry_gva = BPF_CORE_READ (vmx, guest_uret_msrs[1].data);
}

/* Returns: the page tables that @vcpu is using, or 0 on Intel, which keeps them to itself. */
static __always_inline KpPaging
kp_read_live_paging (const KpProbedVm *vm, struct kvm_vcpu *vcpu)
{
  struct vcpu_svm *svm = (void *) vcpu;

  if (!kp_is_svm (vm))
    return 0;
  return (BPF_CORE_READ (svm, vmcb, save.cr3) & KP_PTE_ADDRESS_MASK) |
         (BPF_CORE_READ (svm, vmcb, save.cr4) & KP_CR4_LA57 ? 5 : 4);
}
