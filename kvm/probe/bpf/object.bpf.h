/* For the programs that the loader runs itself, with a descriptor that it has borrowed. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"

/* Returns: the kernel's object behind one of the calling process's descriptors. */
static __always_inline void *
kp_find_object (__u64 fd)
{
  struct task_struct *task = (void *) bpf_get_current_task ();
  struct file **files = BPF_CORE_READ (task, files, fdt, fd);
  struct file *file = NULL;

  bpf_probe_read_kernel (&file, sizeof (void *), files + fd);
  return BPF_CORE_READ (file, private_data);
}
