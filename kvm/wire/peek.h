/* What BPF and the reader share for reading a guest kernel's structures. Whoever includes this has
 * declared KpPeeker and kp_peek(), which reads an aligned word, or gives 0. */
#pragma once

#include "kvm/wire/abi.h"

/* In page.compound_head. */
#define KP_PAGE_IS_TAIL 1

/* Nested loops would cost BPF's verifier their product, so a scan is one step that is taken again
 * and again. The caller bounds how often. */
typedef enum {
  KP_SCAN_DONE,
  KP_SCAN_GOES_ON,
  KP_SCAN_HAS_ONE,
} KpScanStep;

static __always_inline __u32
kp_peek_u32 (KpPeeker *peeker, __u64 gva)
{
  return kp_peek (peeker, gva & ~7ull) >> gva % 8 * 8;
}

/* Returns: the first page of a page's folio. Newer kernels keep a mask in a tail page, where older
 * ones have the head's address. */
static __always_inline __u64
kp_peek_head (KpPeeker *peeker, __u64 page_gva, __u32 head_offset)
{
  const __u64 head = kp_peek (peeker, page_gva + head_offset);

  if (!(head & KP_PAGE_IS_TAIL))
    return page_gva;
  return (head >> 32 == ~0u ? head & page_gva : head) & ~(__u64) KP_PAGE_IS_TAIL;
}
