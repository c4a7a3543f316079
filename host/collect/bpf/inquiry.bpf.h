/* What the two programs that take submitters' snapshots share. */
#pragma once

#include "host/collect/bpf/vms.bpf.h"
#include "kvm/probe/bpf/submitter.bpf.h"

#define SNAPSHOT_SIZE_MASK 0x7fff

/* As kp_snapshot_submitter(), with what is remembered of the VM. */
static __always_inline bool
inquire (KpInquiry *inquiry, KpGuestDisks *disks)
{
  bool is_found;

  inquiry->recent = disks->recent;
  is_found = kp_snapshot_submitter (inquiry);
  disks->recent = inquiry->recent;
  if (is_found)
    kp_copy_submitters_program ();
  return is_found;
}

/* The verifier keeps a mask's bound through a spill to the stack, but not a comparison's.
 * Returns: the header's size, unless that is too large to have anything follow it. */
static __always_inline __u64
get_snapshot_size (const KpScratch *scratch)
{
  return *(const volatile __u32 *) &scratch->header.size & SNAPSHOT_SIZE_MASK;
}
