/* What the guest reader has found out about the guest's kernel. */
#pragma once

#include "kvm/probe/bpf/guest-memory.bpf.h"

/* By slot. The loader sizes it. */
struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpGuestLayout);
} kp_layouts SEC (".maps");

/* Returns: (nullable): that of the current task's VM. */
static __always_inline const KpGuestLayout *
kp_get_layout (void)
{
  const KpProbedVm *vm = kp_get_vm ();

  return vm != NULL ? bpf_map_lookup_elem (&kp_layouts, &vm->slot) : NULL;
}

static __always_inline void
kp_read_task (const KpGuestLayout *layout, __u64 task_gva, KpSnapshotTask *task)
{
  const __u64 stack_gva = kp_read_guest_word (layout->paging, task_gva + layout->task_stack);
  const __u64 leader_gva = kp_read_guest_word (layout->paging, task_gva + layout->task_leader);
  const __u64 comm_gva = leader_gva + layout->task_comm;
  const __u32 half = KP_COMM_SIZE / 2; /* A name can straddle two pages. */

  task->gva = task_gva;
  task->pid = 0;
  kp_read_guest (layout->paging, task_gva + layout->task_tgid, &task->pid, sizeof (__u32));
  if (stack_gva != 0 && kp_read_guest (layout->paging, comm_gva, task->comm, half) &&
      kp_read_guest (layout->paging, comm_gva + half, task->comm + half, half))
    task->stack_top = stack_gva + layout->stack_size;
}
