/* Goes through the requests that a guest's disks have in flight, for BPF and for the reader.
 * Disks have queues, those have words of tags, and tags have requests. */
#pragma once

#include "kvm/wire/peek.h"

/* In a request's flags, and a bio's. */
#define KP_REQUEST_OP_MASK 0xff
#define KP_REQUEST_WRITE_ZEROES 9
#define KP_REQUEST_SYNC (1 << 11)
#define KP_REQUEST_META (1 << 12)
#define KP_REQUEST_PREFLUSH (1 << 18)

typedef struct {
  __u64 gva;
  __u64 start_ns; /* On the guest's clock. */
  __u64 position;
  __u32 size;
  __u32 flags;
  __u64 op; /* KpDiskOp */
} KpGuestRequest;

/* Begin with all zero but the first two. */
typedef struct {
  __u32 disk;
  __u32 end_disk;
  __u32 n_queues_done;
  __u32 n_words, n_words_done, word_shift;
  __u64 tags_gva, words_gva, requests_gva;
  __u64 tags; /* Those that are left of the last word. */
  KpGuestRequest request;
} KpQueueScan;

/* Without a loop or a branch, for the verifier's sake. */
static __always_inline __u64
kp_count_trailing_zeros (__u64 bits)
{
  __u64 sums = (bits & -bits) - 1;

  sums -= sums >> 1 & 0x5555555555555555;
  sums = (sums & 0x3333333333333333) + (sums >> 2 & 0x3333333333333333);
  return ((sums + (sums >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Linux numbers the first four operations as we do. The state of an idle request is 0. */
static __always_inline KpScanStep
kp_scan_tag (KpQueueScan *self, const KpBlockLayout *block, __u64 queue_gva, KpPeeker *peeker)
{
  const __u64 tag = ((__u64) (self->n_words_done - 1) << self->word_shift % 64) +
                    kp_count_trailing_zeros (self->tags);
  KpGuestRequest *request = &self->request;

  self->tags &= self->tags - 1;
  request->gva = kp_peek (peeker, self->requests_gva + tag * sizeof (__u64));
  if (kp_peek (peeker, request->gva + block->request_queue) != queue_gva ||
      kp_peek_u32 (peeker, request->gva + block->request_state) == 0)
    return KP_SCAN_GOES_ON;
  request->flags = kp_peek_u32 (peeker, request->gva + block->request_flags);
  request->op = request->flags & KP_REQUEST_OP_MASK;
  if (request->op == KP_REQUEST_WRITE_ZEROES)
    request->op = KP_DISK_ZERO;
  else if (request->op > KP_DISK_DISCARD)
    return KP_SCAN_GOES_ON;
  request->start_ns = kp_peek (peeker, request->gva + block->request_start);
  request->position = kp_peek (peeker, request->gva + block->request_sector) << KP_SECTOR_SHIFT;
  request->size = kp_peek_u32 (peeker, request->gva + block->request_size);
  return KP_SCAN_HAS_ONE;
}

/* A freed tag stays set in its word for a while, and is marked as cleared beside it. */
static __always_inline void
kp_scan_word (KpQueueScan *self, const KpBlockLayout *block, KpPeeker *peeker)
{
  const __u64 word_gva = self->words_gva + (__u64) self->n_words_done++ * block->word_size;

  self->tags = kp_peek (peeker, word_gva + block->word_set);
  if (self->tags != 0)
    self->tags &= ~kp_peek (peeker, word_gva + block->word_cleared);
}

/* Some controllers have one set of tags for all their queues. */
static __always_inline void
kp_scan_queue (KpQueueScan *self, const KpBlockLayout *block, __u64 tags_gva, KpPeeker *peeker)
{
  __u64 bitmap_gva = tags_gva + block->tags_bitmap;

  self->n_queues_done++;
  if (tags_gva == self->tags_gva)
    return;
  if (block->is_bitmap_apart)
    bitmap_gva = kp_peek (peeker, bitmap_gva);
  self->tags_gva = tags_gva;
  self->requests_gva = kp_peek (peeker, tags_gva + block->tags_requests) +
                       kp_peek_u32 (peeker, tags_gva + block->tags_reserved) * sizeof (__u64);
  self->words_gva = kp_peek (peeker, bitmap_gva + block->bitmap_words);
  self->word_shift = kp_peek_u32 (peeker, bitmap_gva + block->bitmap_shift);
  self->n_words = kp_peek_u32 (peeker, bitmap_gva + block->bitmap_n_words);
  self->n_words_done = 0;
}

static __always_inline KpScanStep
kp_scan_step (KpQueueScan *self, const KpBlockLayout *block, KpPeeker *peeker)
{
  const KpBlockDisk *disk = &block->disks[self->disk % KP_MAX_GUEST_DISKS];

  if (self->disk >= self->end_disk)
    return KP_SCAN_DONE;
  if (self->tags != 0)
    return kp_scan_tag (self, block, disk->queue_gva, peeker);

  if (self->n_words_done < self->n_words) {
    kp_scan_word (self, block, peeker);
  } else if (self->n_queues_done < disk->n_queues) {
    kp_scan_queue (self, block,
                   kp_peek (peeker, disk->tags_gva + self->n_queues_done * sizeof (__u64)), peeker);
  } else {
    self->disk++;
    self->n_queues_done = 0;
    self->tags_gva = 0;
  }
  return KP_SCAN_GOES_ON;
}
