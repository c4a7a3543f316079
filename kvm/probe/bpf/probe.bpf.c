/* The program that runs at every sample, and those that the loader runs to question KVM. */
#include "kvm/probe/bpf/object.bpf.h"
#include "kvm/probe/bpf/packets.bpf.h"
#include "kvm/probe/bpf/snapshot.bpf.h"
#include "kvm/probe/bpf/tick.bpf.h"

/* The kernel's half of the addresses begins here with four levels of page tables. */
#define FOUR_LEVEL_KERNEL_START 0xffff800000000000ull

/* The kernel lets only GPL-compatible programs read its memory. */
char kp_license[] SEC ("license") = "Dual MIT/GPL";

SEC ("perf_event")
int
kp_sample (void *context)
{
  KpScratch *scratch = kp_get_scratch ();

  if (scratch != NULL && kp_take_snapshot (0)) {
    kp_place_tick (context, &scratch->header);
    kp_copy_program (KP_SNAPSHOT_MAX_SIZE);
    kp_ask_for_timer ();
    kp_send_snapshot (context, &kp_outputs);
  } else if (scratch != NULL && kp_see_packets (scratch)) {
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

SEC ("syscall")
int
kp_query_host_paging (KpHostPagingQuery *query)
{
  KpHostPaging host = { .address_mask = KP_PTE_ADDRESS_MASK };
  __u64 word;

  bpf_probe_read_kernel (&host.direct_map, sizeof (__u64), (void *) query->direct_map_variable);
  if (query->address_mask_variable != 0)
    bpf_probe_read_kernel (&host.address_mask, sizeof (__u64),
                           (void *) query->address_mask_variable);
  host.n_levels = host.direct_map < FOUR_LEVEL_KERNEL_START ? 5 : 4;
  bpf_probe_read_kernel (&word, sizeof word,
                         (void *) kp_find_alias (&host, query->word_hva, KP_PTE_PRESENT));
  query->is_known = word == query->word &&
                    bpf_map_update_elem (&kp_host_paging, &(__u32){ 0 }, &host, BPF_ANY) == 0;
  return 0;
}
