/* The loader runs this to read KVM's count of a vCPU's exits. */
#include "kvm/probe/bpf/object.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

int kp_vcpu_fd;
__u64 kp_n_exits;

SEC ("syscall")
int
kp_add_exits (void *context)
{
  const struct kvm_vcpu *vcpu = kp_find_object (kp_vcpu_fd);

  kp_n_exits += BPF_CORE_READ (vcpu, stat.exits);
  return 0;
}
