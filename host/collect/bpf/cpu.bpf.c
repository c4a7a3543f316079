/* Drops the ticks of a host-wide clock that find no VM, before any stack is copied. */
#include "host/collect/bpf/vms.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

/* An event runs only one program, so this one passes the tick on. */
MAP (kp_next, PROG_ARRAY, 1, __u32, __u32);

SEC ("perf_event")
int
kp_filter_tick (void *context)
{
  if (find_own_slot () == NULL)
    return 0;
  bpf_tail_call (context, &kp_next, 0);
  return 1;
}
