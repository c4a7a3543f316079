/* When the vCPU on this CPU was last in its guest. The hooks on exits note it, for the ticks. */
#pragma once

#include "kvm/probe/bpf/vcpu.bpf.h"

typedef struct {
  __u32 tid;
  __u32 earlier_code; /* Of the exit from which it came back, */
  __u64 earlier_ns;   /* and when that began. */
  __u64 entered_ns;
  __u64 left_ns; /* Before @entered_ns while it is still there. */
} KpStay;

struct {
  __uint (type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpStay);
} kp_stays SEC (".maps");

/* Returns: (nullable): NULL unless the current thread's was the last exit to be noted here. */
static __always_inline KpStay *
kp_find_own_stay (void)
{
  KpStay *stay = bpf_map_lookup_elem (&kp_stays, &(__u32){ 0 });

  return stay != NULL && stay->tid == (__u32) bpf_get_current_pid_tgid () ? stay : NULL;
}

static __always_inline void
kp_begin_stay (KpStay *stay, __u32 earlier_code, __u64 now_ns)
{
  *stay = (KpStay){ stay->tid, earlier_code, stay->left_ns, now_ns, stay->left_ns };
}

static __always_inline void
kp_end_stay (__u32 tid, __u64 now_ns)
{
  KpStay *stay = bpf_map_lookup_elem (&kp_stays, &(__u32){ 0 });

  if (stay == NULL)
    return;
  if (stay->tid != tid)
    *stay = (KpStay){ tid, KP_NO_EXIT };
  stay->left_ns = now_ns;
}
