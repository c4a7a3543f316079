/* The program that runs at every sample, and those that the loader runs to question KVM. */
#include "kvm/probe/bpf/object.bpf.h"
#include "kvm/probe/bpf/snapshot.bpf.h"

/* The kernel lets only GPL-compatible programs read its memory. */
char kp_license[] SEC ("license") = "Dual MIT/GPL";

SEC ("perf_event")
int
kp_sample (void *context)
{
  if (kp_take_snapshot (0)) {
    kp_copy_program (KP_SNAPSHOT_MAX_SIZE);
    kp_ask_for_timer ();
    kp_send_snapshot (context, &kp_outputs);
  }
  return 1; /* 0 would drop the sample. */
}

/* The argument is a VM's descriptor. */
SEC ("syscall")
int
kp_query_vm (KpQuery *query)
{
  struct kvm *kvm = kp_find_object (query->argument);

  query->vm.kvm = (__u64) kvm;
  query->vm.mm = (__u64) BPF_CORE_READ (kvm, mm);
  return 0;
}

/* The argument is a vCPU's descriptor. Its thread is known from here on. */
SEC ("syscall")
int
kp_query_vcpu (KpQuery *query)
{
  struct kvm_vcpu *vcpu = kp_find_object (query->argument);
  const KpProbedVm vm = { .slot = query->vm.slot, .isa = query->vm.isa };
  KpBootMarks marks = { 0 };

  if ((__u64) BPF_CORE_READ (vcpu, kvm) != query->vm.kvm)
    return 0;
  kp_remember_vcpu (&vm, vcpu);
  kp_read_boot_marks (&vm, vcpu, &marks);
  query->marks = marks;
  return 0;
}

/* The argument is a guest-physical address. */
SEC ("syscall")
int
kp_query_slot (KpQuery *query)
{
  KpSlot slot = { 0 };

  kp_find_slot (query->vm.kvm, query->argument, &slot);
  query->slot = slot;
  return 0;
}
