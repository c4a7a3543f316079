/* At a tick on a thread that moves packets, copies the headers of those that it is working on. They
 * are found through the guest's rings, so no packet passes a hook, and the cost is the same at any
 * rate. Only the reader makes sense of them. */
#pragma once

#include "kvm/probe/bpf/stack-copy.bpf.h"

/* In a split ring. */
#define KP_RING_ENTRIES 4
#define KP_USED_ENTRY_SIZE 8
#define KP_DESCRIPTOR_HAS_NEXT 1
#define KP_DESCRIPTOR_IS_INDIRECT 4

/* A packet of 64 KiB may take this many buffers, and only the first has its headers. */
#define KP_MAX_STEPS_BACK 48

#define KP_MAC_SIZE 6

typedef struct {
  __u64 gpa;
  __u32 size;
  __u16 flags;
  __u16 next;
} KpDescriptor;

/* By TID. The loader sizes it. */
struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpMover);
} kp_movers SEC (".maps");

__u64 kp_read_ring_number (__u64 gpa, __u64 size);
__u64 kp_find_frame (KpMovedQueue *queue, __u32 way, __u64 head);
int kp_look_at_ring (KpMovedQueue *queue, __u32 way, KpSeenPacket *seen);

__noinline __u64
kp_read_ring_number (__u64 gpa, __u64 size)
{
  __u64 number = 0;

  if (gpa % KP_PAGE_SIZE + size <= KP_PAGE_SIZE)
    kp_read_qemu_number (&number, size, kp_gpa_to_hva (gpa));
  return number;
}

static __always_inline __u16
kp_read_ring_index (__u64 ring_gpa)
{
  return kp_read_ring_number (ring_gpa + KP_RING_INDEX, sizeof (__u16));
}

static __always_inline KpDescriptor
kp_read_descriptor (__u64 table_gpa, __u64 index)
{
  const __u64 gpa = table_gpa + index * sizeof (KpDescriptor);
  const __u64 rest = kp_read_ring_number (gpa + sizeof gpa, sizeof rest);

  return (KpDescriptor){ kp_read_ring_number (gpa, sizeof gpa), rest, rest >> 32, rest >> 48 };
}

/* Returns: where the Ethernet frame begins in the buffer at @head, or 0 if it has none of the
 * guest's. */
__noinline __u64
kp_find_frame (KpMovedQueue *queue, __u32 way, __u64 head)
{
  const KpVirtRing *ring;
  KpDescriptor first;
  __u64 table_gpa, frame_gpa;

  if (queue == NULL)
    return 0;
  ring = &queue->rings[way % KP_N_WAYS];
  table_gpa = ring->descriptors_gpa;
  first = kp_read_descriptor (table_gpa, head & (ring->size - 1));
  if (first.flags & KP_DESCRIPTOR_IS_INDIRECT) {
    table_gpa = first.gpa;
    first = kp_read_descriptor (table_gpa, 0);
  }
  frame_gpa = first.size <= queue->header_size && (first.flags & KP_DESCRIPTOR_HAS_NEXT)
                  ? kp_read_descriptor (table_gpa, first.next).gpa
                  : first.gpa + queue->header_size;
  return kp_read_ring_number (frame_gpa + (way == KP_TX ? KP_MAC_SIZE : 0), KP_MAC_SIZE) ==
                 queue->mac
             ? frame_gpa
             : 0;
}

/* Returns: how many buffers the thread has in hand. QEMU sends one at a time, and takes one for
 * receiving only when the packet is already here. */
static __always_inline __u16
kp_count_in_hand (const KpMovedQueue *queue, __u32 way, __u16 used)
{
  __u16 taken = used;

  if (queue->taken_addresses[way] != 0)
    bpf_probe_read_kernel (&taken, sizeof taken, (void *) queue->taken_addresses[way]);
  else if (way == KP_TX)
    taken += kp_read_ring_index (queue->rings[way].available_gpa) != used;
  return (__u16) (taken - used) <= queue->rings[way].size ? taken - used : 0;
}

/* The next page of QEMU's may not be the guest's. */
static __always_inline void
kp_copy_headers (KpSeenPacket *seen, __u64 frame_gpa)
{
  const __u64 hva = kp_gpa_to_hva (frame_gpa), last = sizeof seen->headers - 1;

  if (frame_gpa % KP_PAGE_SIZE + last < KP_PAGE_SIZE)
    kp_read_qemu (seen->headers, sizeof seen->headers, hva);
  else if (kp_gpa_to_hva (frame_gpa + last) == hva + last)
    bpf_probe_read_user (seen->headers, sizeof seen->headers, (void *) hva);
}

/* vhost sends small packets in batches, so one of those in hand is drawn at random. With none in
 * hand, the thread is finishing off the last. */
__noinline int
kp_look_at_ring (KpMovedQueue *queue, __u32 way, KpSeenPacket *seen)
{
  const KpVirtRing *ring;
  __u64 frame_gpa = 0;
  __u16 used;

  if (queue == NULL || seen == NULL)
    return 0;
  way %= KP_N_WAYS;
  ring = &queue->rings[way];
  used = kp_read_ring_index (ring->used_gpa);
  seen->n_in_hand = kp_count_in_hand (queue, way, used);
  seen->n_moved = used - queue->last_used[way];
  queue->last_used[way] = used;

  if (seen->n_in_hand > 0) {
    const __u64 position = used + (way == KP_TX ? bpf_get_prandom_u32 () % seen->n_in_hand : 0);

    frame_gpa =
        kp_find_frame (queue, way,
                       kp_read_ring_number (ring->available_gpa + KP_RING_ENTRIES +
                                                (position & (ring->size - 1)) * sizeof (__u16),
                                            sizeof (__u16)));
  }
  for (__u32 i = 0; i < KP_MAX_STEPS_BACK && frame_gpa == 0; i++) {
    frame_gpa = kp_find_frame (
        queue, way,
        kp_read_ring_number (ring->used_gpa + KP_RING_ENTRIES +
                                 ((used - 1 - i) & (ring->size - 1)) * KP_USED_ENTRY_SIZE,
                             sizeof (__u32)));
    if (way == KP_TX || i + 1 >= seen->n_moved)
      break;
  }
  seen->is_found = frame_gpa != 0;
  if (seen->is_found)
    kp_copy_headers (seen, frame_gpa);
  return 0;
}

/* QEMU's main loop serves several queues. Returns: how likely it is to be at this one. */
static __always_inline __u32
kp_weigh_queue (const KpMovedQueue *queue)
{
  const __u16 sent = kp_read_ring_index (queue->rings[KP_TX].used_gpa);
  const __u16 received = kp_read_ring_index (queue->rings[KP_RX].used_gpa);

  return kp_count_in_hand (queue, KP_TX, sent) + (__u16) (sent - queue->last_used[KP_TX]) +
         (__u16) (received - queue->last_used[KP_RX]);
}

/* Returns: whether the scratch space now holds a KpPacketSight. */
static __always_inline bool
kp_see_packets (KpScratch *scratch)
{
  const __u32 tid = bpf_get_current_pid_tgid ();
  KpMover *mover = bpf_map_lookup_elem (&kp_movers, &tid);
  const KpProbedVm *vm = mover != NULL ? kp_get_vm () : NULL;
  KpPacketSight *sight = (void *) scratch->bytes;
  KpMovedQueue *queue;

  if (vm == NULL || vm->is_opaque)
    return false;

  /* The choice is kept in the map, where the verifier doesn't follow each of its values. */
  mover->chosen = mover->weights = 0;
  for (__u32 i = 0; i < KP_MAX_MOVED_QUEUES && i < mover->n_queues && mover->n_queues > 1; i++) {
    const __u32 weight = kp_weigh_queue (&mover->queues[i]);

    mover->weights += weight;
    if (weight > 0 && bpf_get_prandom_u32 () % mover->weights < weight)
      mover->chosen = i;
  }
  queue = &mover->queues[*(volatile __u32 *) &mover->chosen % KP_MAX_MOVED_QUEUES];

  __builtin_memset (sight, 0, sizeof *sight);
  sight->size = sizeof *sight;
  sight->flags = KP_SNAPSHOT_PACKETS;
  sight->taken_ns = bpf_ktime_get_ns ();
  sight->ring_gpa = queue->rings[KP_RX].used_gpa;
  kp_look_at_ring (queue, KP_RX, &sight->packets[KP_RX]);
  kp_look_at_ring (queue, KP_TX, &sight->packets[KP_TX]);
  return true;
}
