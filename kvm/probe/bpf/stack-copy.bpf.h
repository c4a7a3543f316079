/* Builds a snapshot in this CPU's scratch space: a header, then pieces of the guest's stacks.
 * Programs that share the space must not interrupt each other; perf event and formatted
 * tracepoint programs never do. */
#pragma once

#include "kvm/probe/bpf/peek.bpf.h"

/* Enough for a 32 KiB stack, as with KASAN. */
#define KP_MAX_STACK_PIECES 17

/* For copying a program. It is too large for BPF's stack. */
typedef struct {
  KpPeeker peeker;
  __u32 slot;
  __u32 always_search;
  KpPaging paging;
  __u64 stack_gva;
  __u64 top_gva; /* 0 if it isn't known. */
  __u64 max_size;
  __u64 room_for_top;
  KpMappingScan scan;
  __u64 n_steps;
} KpProgramWork;

typedef struct _KpScratch {
  union {
    KpSnapshotHeader header;
    __u8 bytes[KP_SNAPSHOT_MAX_SIZE];
  };
  KpProgramWork work;
} KpScratch;

/* One element for each CPU, as the loader sees to. A per-CPU map's values can't be this large. */
struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpScratch);
} kp_scratch SEC (".maps");

enum {
  KP_PIECE_FAILED,
  KP_PIECE_COPIED,
  KP_PIECE_ALL_ZEROS, /* And so left out. */
};

int kp_append_piece (__u64 hva, __u64 gva, __u64 size, int skip_zeros);
int kp_copy_stack_from (KpPaging paging, __u64 sp, __u64 top);
int kp_copy_used_stack (KpPaging paging, __u64 top, __u64 size);

static __always_inline KpScratch *
kp_get_scratch (void)
{
  const __u32 cpu = bpf_get_smp_processor_id ();

  return bpf_map_lookup_elem (&kp_scratch, &cpu);
}

/* The bytes must lie within one page: the next one of QEMU's may not be the guest's.
 * @size: from 1 to that of a piece. */
__noinline int
kp_append_piece (__u64 hva, __u64 gva, __u64 size, int skip_zeros)
{
  KpScratch *scratch = kp_get_scratch ();
  KpSnapshotPiece *piece;
  const __u64 *words;
  __u64 used, bits = 0;

  if (scratch == NULL || hva == 0)
    return KP_PIECE_FAILED;
  used = scratch->header.size;
  barrier_var (used);
  if (used > sizeof scratch->bytes - sizeof *piece - KP_SNAPSHOT_PIECE_SIZE)
    return KP_PIECE_FAILED;

  /* The verifier keeps a mask's bound through a spill to the stack, but not a comparison's. */
  size = ((size - 1) & (KP_SNAPSHOT_PIECE_SIZE - 1)) + 1;
  piece = (void *) (scratch->bytes + used);
  *piece = (KpSnapshotPiece){ gva, size };
  if (!kp_read_qemu (piece + 1, size, hva))
    return KP_PIECE_FAILED;

  if (skip_zeros) {
    words = (const __u64 *) (piece + 1);
    for (unsigned i = 0; i < KP_SNAPSHOT_PIECE_SIZE / sizeof *words; i++)
      bits |= words[i];
    if (bits == 0)
      return KP_PIECE_ALL_ZEROS;
  }
  scratch->header.size = used + sizeof *piece + size;
  return KP_PIECE_COPIED;
}

/* Appends the bytes from @gva to the next multiple of the piece size. */
static __always_inline int
kp_copy_piece (KpPaging paging, __u64 gva, int skip_zeros)
{
  return kp_append_piece (kp_gva_to_hva (paging, gva), gva,
                          (~gva & (KP_SNAPSHOT_PIECE_SIZE - 1)) + 1, skip_zeros);
}

/* Copies from @sp up to @top, or to the guard page that ends the stack sooner. */
__noinline int
kp_copy_stack_from (KpPaging paging, __u64 sp, __u64 top)
{
  for (int i = 0; i < KP_MAX_STACK_PIECES && sp < top; i++) {
    if (kp_copy_piece (paging, sp, false) != KP_PIECE_COPIED && i > 0)
      break;
    sp = (sp | (KP_SNAPSHOT_PIECE_SIZE - 1)) + 1;
  }
  return 0;
}

/* Copies as much of a stack as has ever been used. Stacks begin as zeros, and the kernel is built
 * to keep each frame within the size of a piece. */
__noinline int
kp_copy_used_stack (KpPaging paging, __u64 top, __u64 size)
{
  for (__u64 i = 1; i < KP_MAX_STACK_PIECES && i * KP_SNAPSHOT_PIECE_SIZE <= size; i++)
    if (kp_copy_piece (paging, top - i * KP_SNAPSHOT_PIECE_SIZE, true) != KP_PIECE_COPIED)
      break;
  return 0;
}
