/* Drops the ticks that find no VM, and those that a VM sheds, before any stack is copied. */
#include "host/collect/bpf/vms.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

/* An event runs only one program, so this one passes the tick on. */
MAP (kp_next, PROG_ARRAY, 1, __u32, __u32);

__u32 kp_is_on_cgroup; /* The loader sets it. Every tick is then the first VM's. */

SEC ("perf_event")
int
kp_filter_tick (void *context)
{
  const __u32 first = 0;
  const __u32 *slot = kp_is_on_cgroup ? &first : find_own_slot ();
  const KpVmState *vm = slot != NULL ? get_vm (*slot) : NULL;

  if (vm == NULL || !is_picked (vm->tick_stride))
    return 0;
  bpf_tail_call (context, &kp_next, 0);
  return 1;
}
