/* Reads the current process's memory, even where NUMA balancing has taken access away.
 *
 * On a host with several nodes, the kernel does so to all of a VM's pages in turn, and the fault at
 * the next touch tells it who uses each. BPF takes no faults. But the page stays where it was, so
 * the process's page tables lead to it, through the kernel's direct map of all RAM. */
#pragma once

#include "kvm/probe/bpf/vcpu.bpf.h"

/* In place of KP_PTE_PRESENT. The bits of the address are then inverted. */
#define KP_PTE_PROTECTED 0x100ull

/* All zeros until the loader has filled it in. */
struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpHostPaging);
} kp_host_paging SEC (".maps");

int kp_read_qemu_number (__u64 *number, __u64 size, __u64 hva);

/* The steps of a walk through page tables, from level 5 or 4 down. */

static __always_inline int
kp_get_level_shift (unsigned level)
{
  return KP_PAGE_SHIFT + KP_PTE_INDEX_BITS * (level - 1);
}

static __always_inline __u64
kp_get_entry_offset (unsigned level, __u64 address)
{
  return (address >> kp_get_level_shift (level)) % (1 << KP_PTE_INDEX_BITS) * sizeof (__u64);
}

static __always_inline bool
kp_is_leaf (__u64 entry, unsigned level)
{
  return level == 1 || (level <= 3 && (entry & KP_PTE_HUGE));
}

static __always_inline __u64
kp_get_leaf_address (__u64 entry, unsigned level, __u64 address)
{
  const __u64 within = (1ull << kp_get_level_shift (level)) - 1;

  return (entry & KP_PTE_ADDRESS_MASK & ~within) | (address & within);
}

/* @leaf_state: KP_PTE_PROTECTED or KP_PTE_PRESENT.
 * Returns: where the direct map has @hva, if its page is in that state; or 0. */
static __always_inline __u64
kp_find_alias (const KpHostPaging *host, __u64 hva, __u64 leaf_state)
{
  const struct task_struct *task = (void *) bpf_get_current_task ();
  __u64 table = (__u64) BPF_CORE_READ (task, mm, pgd), entry;

#pragma unroll
  for (unsigned level = 5; level >= 1; level--) {
    if (level > host->n_levels)
      continue;
    bpf_probe_read_kernel (&entry, sizeof entry, (char *) table + kp_get_entry_offset (level, hva));
    if (kp_is_leaf (entry, level)) {
      if ((entry & (KP_PTE_PRESENT | KP_PTE_PROTECTED)) != leaf_state)
        return 0;
      entry = entry & KP_PTE_PRESENT ? entry : ~entry;
      return host->direct_map + kp_get_leaf_address (entry & host->address_mask, level, hva);
    }
    if (!(entry & KP_PTE_PRESENT))
      return 0;
    table = host->direct_map + (entry & host->address_mask & KP_PTE_ADDRESS_MASK);
  }
  return 0;
}

/* The bytes must lie within one page. After a failure they are zeros. */
static __always_inline bool
kp_read_qemu (void *buffer, __u32 size, __u64 hva)
{
  const KpHostPaging *host;
  __u64 alias;

  if (bpf_probe_read_user (buffer, size, (void *) hva) == 0)
    return true;
  host = bpf_map_lookup_elem (&kp_host_paging, &(__u32){ 0 });
  alias = host != NULL ? kp_find_alias (host, hva, KP_PTE_PROTECTED) : 0;
  if (alias == 0 || bpf_probe_read_kernel (buffer, size, (void *) alias) != 0)
    return false;
  if (kp_find_alias (host, hva, KP_PTE_PROTECTED) == alias)
    return true;

  /* The page may have moved, and its old place gone to somebody else. A failed read wipes. */
  bpf_probe_read_kernel (buffer, size, NULL);
  return false;
}

/* The same for at most a word, and for an @hva that may be 0. It makes no call of its own, since
 * the deepest programs have no frame to spare. */
__noinline int
kp_read_qemu_number (__u64 *number, __u64 size, __u64 hva)
{
  if (number == NULL)
    return false;
  *number = 0;
  return hva != 0 && kp_read_qemu (number, ((size - 1) & (sizeof *number - 1)) + 1, hva);
}
