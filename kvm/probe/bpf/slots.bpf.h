/* Looks through KVM's memory slots. Linux keeps them in two trees from 5.17 on, and before that in
 * an array, highest address first. On a kernel with neither, these load and find nothing.
 *
 * The callers are nearly as deep as BPF's calls may go, so kp_find_slot() calls nothing. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"
#include "kvm/wire/abi.h"

/* KVM has at most 32,767 slots. */
#define KP_MAX_SLOT_TREE_DEPTH 32
#define KP_MAX_SLOT_HALVINGS 15

/* QEMU has one for each of at most 256 DIMMs, and a few besides. */
#define KP_MAX_SCANNED_SLOTS 512

int kp_find_slot (__u64 kvm_address, __u64 gpa, KpSlot *slot);
__u64 kp_descend_by_hva (__u64 node_address, __u64 hva);
int kp_is_guest_memory (__u64 kvm_address, __u64 hva);

static __always_inline bool
kp_has_slot_trees (void)
{
  return bpf_core_field_exists (struct kvm_memslots, gfn_tree);
}

static __always_inline bool
kp_has_slot_array (void)
{
  return bpf_core_field_exists (struct kvm_memslots___5_16, used_slots);
}

static __always_inline const struct kvm_memslots *
kp_get_slots (__u64 kvm_address)
{
  return BPF_CORE_READ ((struct kvm *) kvm_address, memslots[0]);
}

static __always_inline __u64
kp_get_slot_end (const struct kvm_memory_slot *slot)
{
  return (BPF_CORE_READ (slot, base_gfn) + BPF_CORE_READ (slot, npages)) << KP_PAGE_SHIFT;
}

static __always_inline void
kp_search_slot_tree (const struct kvm_memslots *slots, __u64 gpa, KpSlot *slot)
{
  const struct rb_node *node = BPF_CORE_READ (slots, gfn_tree.rb_node);
  const __u64 node_offset =
      bpf_core_field_offset (struct kvm_memory_slot, gfn_node) +
      (BPF_CORE_READ (slots, node_idx) & 1) * bpf_core_type_size (struct rb_node);

  for (int depth = 0; depth < KP_MAX_SLOT_TREE_DEPTH && node != NULL; depth++) {
    const struct kvm_memory_slot *candidate = (const void *) ((const char *) node - node_offset);
    const __u64 start = BPF_CORE_READ (candidate, base_gfn) << KP_PAGE_SHIFT;
    const __u64 size = BPF_CORE_READ (candidate, npages) << KP_PAGE_SHIFT;

    if (gpa >= start + size) {
      node = BPF_CORE_READ (node, rb_right);
      continue;
    }
    *slot = (KpSlot){ start, size, BPF_CORE_READ (candidate, userspace_addr) };
    if (gpa >= start)
      break;
    node = BPF_CORE_READ (node, rb_left);
  }
}

static __always_inline const struct kvm_memory_slot *
kp_skip_slots (const void *first, __u64 n_slots)
{
  return (const void *) ((const char *) first +
                         n_slots * bpf_core_type_size (struct kvm_memory_slot));
}

/* Returns: the array's first slot. */
static __always_inline const struct kvm_memory_slot *
kp_open_slot_array (const void *slots, __u64 *n_slots)
{
  *n_slots = (__u32) BPF_CORE_READ ((const struct kvm_memslots___5_16 *) slots, used_slots);
  return (const void *) ((const char *) slots +
                         bpf_core_field_offset (struct kvm_memslots___5_16, memslots));
}

/* The count falls alike whichever half is kept, so the verifier sees the two paths meet again. */
static __always_inline void
kp_search_slot_array (const void *slots, __u64 gpa, KpSlot *slot)
{
  __u64 n_left;
  const struct kvm_memory_slot *best = kp_open_slot_array (slots, &n_left);

  if (n_left == 0 || gpa >= kp_get_slot_end (best))
    return;
  for (int i = 0; i < KP_MAX_SLOT_HALVINGS && n_left > 1; i++) {
    const struct kvm_memory_slot *middle = kp_skip_slots (best, n_left / 2);

    n_left -= n_left / 2;
    if (gpa < kp_get_slot_end (middle))
      best = middle;
  }
  *slot = (KpSlot){ BPF_CORE_READ (best, base_gfn) << KP_PAGE_SHIFT,
                    BPF_CORE_READ (best, npages) << KP_PAGE_SHIFT,
                    BPF_CORE_READ (best, userspace_addr) };
}

/* Finds the slot that holds @gpa, or else the next one above it. */
__noinline int
kp_find_slot (__u64 kvm_address, __u64 gpa, KpSlot *slot)
{
  if (slot == NULL)
    return 0;
  slot->size = 0;
  if (kp_has_slot_trees ())
    kp_search_slot_tree (kp_get_slots (kvm_address), gpa, slot);
  else if (kp_has_slot_array ())
    kp_search_slot_array (kp_get_slots (kvm_address), gpa, slot);
  return 0;
}

/* Returns: the child to go on with, 0 at a leaf, or 1 if @hva is in this node's slot. */
__noinline __u64
kp_descend_by_hva (__u64 node_address, __u64 hva)
{
  const struct interval_tree_node *range = (void *) node_address; /* It begins with its links. */
  const struct rb_node *node = (void *) node_address;

  if (!kp_has_slot_trees ()) /* Older kernels verify even a function that is never called. */
    return 0;
  if (hva < BPF_CORE_READ (range, start))
    return (__u64) BPF_CORE_READ (node, rb_left);
  return hva > BPF_CORE_READ (range, last) ? (__u64) BPF_CORE_READ (node, rb_right) : 1;
}

static __always_inline bool
kp_is_in_slot_tree (const struct kvm_memslots *slots, __u64 hva)
{
  __u64 node = (__u64) BPF_CORE_READ (slots, hva_tree.rb_root.rb_node);

  for (int depth = 0; depth < KP_MAX_SLOT_TREE_DEPTH && node > 1; depth++)
    node = kp_descend_by_hva (node, hva);
  return node == 1;
}

static __always_inline bool
kp_is_in_slot_array (const void *slots, __u64 hva)
{
  __u64 n_slots;
  const struct kvm_memory_slot *slot = kp_open_slot_array (slots, &n_slots);

  for (__u64 i = 0; i < KP_MAX_SCANNED_SLOTS && i < n_slots; i++, slot = kp_skip_slots (slot, 1))
    if ((hva - BPF_CORE_READ (slot, userspace_addr)) >> KP_PAGE_SHIFT <
        BPF_CORE_READ (slot, npages))
      return true;
  return false;
}

/* Whether @hva is in any slot, rather than in QEMU's own memory. */
__noinline int
kp_is_guest_memory (__u64 kvm_address, __u64 hva)
{
  if (kp_has_slot_trees ())
    return kp_is_in_slot_tree (kp_get_slots (kvm_address), hva);
  return kp_has_slot_array () && kp_is_in_slot_array (kp_get_slots (kvm_address), hva);
}
