/* Finds the current task's VM and its vCPUs, and reads what KVM keeps about them. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"
#include "kvm/wire/abi.h"

#define KP_ISA_VMX 1
#define KP_ISA_SVM 2

/* Codes of exits. */
#define KP_VMX_INTERRUPT 1
#define KP_VMX_PREEMPTION_TIMER 52
#define KP_SVM_INTERRUPT 0x60
#define KP_SVM_NMI 0x61
#define KP_NO_EXIT 0xffff

/* Indexes into kvm_vcpu_arch.regs, and bits of its regs_avail. */
#define KP_KVM_RSP 4
#define KP_KVM_RIP 16

#define KP_CR4_LA57 (1ull << 12)

#define KP_VCPU_TABLE_TRIES 8

/* By its struct mm_struct, which unlike a number is the same in every pid namespace. The loader
 * sizes this map and the next. */
struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, 1);
  __type (key, __u64);
  __type (value, KpProbedVm);
} kp_probed SEC (".maps");

/* A table for each VM, so that none can crowd another out. */
struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpVcpuTable);
} kp_vcpus SEC (".maps");

/* Returns: (nullable): the current task's VM. */
static __always_inline const KpProbedVm *
kp_get_vm (void)
{
  const __u64 mm = (__u64) BPF_CORE_READ ((struct task_struct *) bpf_get_current_task (), mm);

  return bpf_map_lookup_elem (&kp_probed, &mm);
}

/* Returns: (nullable): the entry that has the vCPU of the thread @pid, or else one to put it in. */
static __always_inline __u64 *
kp_find_vcpu_entry (const KpProbedVm *vm, struct pid *pid)
{
  const __u32 slot = vm->slot;
  KpVcpuTable *table = bpf_map_lookup_elem (&kp_vcpus, &slot);
  const __u64 home = (__u64) pid * KP_GOLDEN_RATIO >> (64 - KP_VCPU_TABLE_BITS);
  __u64 *entry = NULL;

  if (table == NULL || pid == NULL)
    return NULL;
  for (int i = 0; i < KP_VCPU_TABLE_TRIES; i++) {
    struct kvm_vcpu *vcpu;

    entry = &table->vcpus[(home + i) % (1 << KP_VCPU_TABLE_BITS)];
    vcpu = (void *) *entry;
    if (vcpu == NULL || BPF_CORE_READ (vcpu, pid) == pid)
      break;
  }
  return entry;
}

static __always_inline void
kp_remember_vcpu (const KpProbedVm *vm, struct kvm_vcpu *vcpu)
{
  __u64 *entry = kp_find_vcpu_entry (vm, BPF_CORE_READ (vcpu, pid));

  if (entry != NULL)
    *entry = (__u64) vcpu;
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
  struct kvm_vcpu *vcpu = kp_find_loaded_vcpu (vm, task);
  struct pid *pid = BPF_CORE_READ (task, thread_pid);
  __u64 *entry = kp_find_vcpu_entry (vm, pid);

  if (entry != NULL && vcpu != NULL)
    *entry = (__u64) vcpu;
  if (entry == NULL || vcpu != NULL)
    return vcpu;
  vcpu = (void *) *entry;
  return vcpu != NULL && BPF_CORE_READ (vcpu, pid) == pid ? vcpu : NULL;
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
  return KP_NO_EXIT;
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
