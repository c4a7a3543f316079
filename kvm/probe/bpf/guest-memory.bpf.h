/* Reads the guest's memory, from any thread of its QEMU. Every address is checked against KVM's
 * own, current, memory slots, and a page that isn't resident is an error, not a fault.
 *
 * The functions that aren't static are verified once each, rather than at every call. */
#pragma once

#include "kvm/probe/bpf/qemu-memory.bpf.h"
#include "kvm/probe/bpf/slots.bpf.h"

__u64 kp_gpa_to_hva (__u64 gpa);
__u64 kp_gva_to_hva (KpPaging paging, __u64 gva);
__u32 kp_read_guest_u32 (KpPaging paging, __u64 gva);
__u64 kp_read_guest_word (KpPaging paging, __u64 gva);

/* @slot: the last that was found, in this run of the program. Finding one takes many reads.
 * Returns: QEMU's address for @gpa, good to the end of its page, or 0. */
static __always_inline __u64
kp_place_gpa (__u64 kvm, KpSlot *slot, __u64 gpa)
{
  if (gpa - slot->gpa >= slot->size)
    kp_find_slot (kvm, gpa, slot);
  return gpa - slot->gpa < slot->size ? slot->hva + (gpa - slot->gpa) : 0;
}

/* The same, for the current task's VM. */
__noinline __u64
kp_gpa_to_hva (__u64 gpa)
{
  const KpProbedVm *vm = kp_get_vm ();
  KpSlot slot = { 0 };

  return vm != NULL ? kp_place_gpa (vm->kvm, &slot, gpa) : 0;
}

static __always_inline __u64
kp_get_entry_gpa (__u64 table_entry, unsigned level, __u64 gva)
{
  return (table_entry & KP_PTE_ADDRESS_MASK) + kp_get_entry_offset (level, gva);
}

static __always_inline bool
kp_read_entry (__u64 hva, __u64 *entry)
{
  return kp_read_qemu_number (entry, sizeof *entry, hva) && (*entry & KP_PTE_PRESENT);
}

/* Returns: QEMU's address for @gva, good to the end of its page, or 0. */
static __always_inline __u64
kp_walk_tables (__u64 kvm, KpSlot *slot, KpPaging paging, __u64 gva)
{
  __u64 entry = paging;

#pragma unroll
  for (unsigned level = 5; level >= 1; level--) {
    if (level > (paging & KP_PAGING_LEVELS_MASK))
      continue;
    if (!kp_read_entry (kp_place_gpa (kvm, slot, kp_get_entry_gpa (entry, level, gva)), &entry))
      return 0;
    if (kp_is_leaf (entry, level))
      return kp_place_gpa (kvm, slot, kp_get_leaf_address (entry, level, gva));
  }
  return 0;
}

/* The same, for the current task's VM. */
__noinline __u64
kp_gva_to_hva (KpPaging paging, __u64 gva)
{
  const KpProbedVm *vm = kp_get_vm ();
  KpSlot slot = { 0 };

  return vm != NULL ? kp_walk_tables (vm->kvm, &slot, paging, gva) : 0;
}

/* Reads at most a word, within one page: the next one of QEMU's may not be the guest's. */
static __always_inline bool
kp_read_guest (KpPaging paging, __u64 gva, void *buffer, __u32 size)
{
  __u64 number = 0;

  if (gva % KP_PAGE_SIZE + size > KP_PAGE_SIZE ||
      !kp_read_qemu_number (&number, size, kp_gva_to_hva (paging, gva)))
    return false;
  __builtin_memcpy (buffer, &number, size);
  return true;
}

__noinline __u32
kp_read_guest_u32 (KpPaging paging, __u64 gva)
{
  __u32 value = 0;

  kp_read_guest (paging, gva, &value, sizeof value);
  return value;
}

/* Returns: the word at @gva, or 0. */
__noinline __u64
kp_read_guest_word (KpPaging paging, __u64 gva)
{
  __u64 word = 0;

  kp_read_guest (paging, gva, &word, sizeof word);
  return word;
}
