/* Runs kvmprof's two searches of memory slots, in a way that even Linux 5.10 allows. */
#include "tests/vm/subjects/find-slots.h"
#include "kvm/probe/bpf/object.bpf.h"

/* That kernel passes pointers only to static functions, and libbpf makes a hidden one static. */
__hidden int kp_find_slot (__u64 kvm_address, __u64 gpa, KpSlot *slot);

#include "kvm/probe/bpf/slots.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

SlotQuery query;

SEC ("raw_tp")
int
find_slots (void *context)
{
  const __u64 kvm = (__u64) kp_find_object (query.vm_fd);

  kp_find_slot (kvm, query.gpa, &query.slot);
  query.is_guest_memory = kp_is_guest_memory (kvm, query.hva);
  return 0;
}
