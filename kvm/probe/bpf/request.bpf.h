/* Finds the guest's request that a host I/O serves, among those that its disks have in flight.
 *
 * No id crosses from guest to host. But QEMU passes the guest's own buffer on, so that is the key.
 * Requests may share a buffer; then the low bits of the offset decide, which qcow2 keeps too.
 *
 * Queues have words of tags, tags have requests, and those have bios of vectors. Nested loops would
 * cost the verifier their product, so the search is one step that is taken again and again. */
#pragma once

#include "kvm/probe/bpf/layout.bpf.h"
#include "src/profile/disk-op.h"

#define KP_STEPS_PER_STRIDE 32
#define KP_MAX_STRIDES 48

#define KP_SECTOR_SHIFT 9
#define KP_REQUEST_IN_FLIGHT 1
#define KP_REQUEST_OP_MASK 0xff
#define KP_AGREES_EXACTLY (~0ull)

/* In a bio_vec: a page, then its size and its offset in one word. */
#define KP_VECTOR_SIZE 16

typedef struct _KpRequestSearch {
  __u32 op; /* KpDiskOp */
  __u32 first_queue;
  __u64 buffer_hva;
  __u64 offset;
  __u64
      flushed_disk_gva; /* A flush has no buffer, so its disk must be known, or be the only one. */

  struct {
    __u32 n_queues; /* That are done with. */
    __u32 n_words;  /* That have been read from this one. */
    __u64 tags;     /* That are left of the last of those. */
    __u64 next_bio_gva;
    __u64 bio_gva;
    __u64 vector_gva;
    __u64 position;  /* On the guest's disk. */
    __u32 n_left;    /* Of the bio's bytes. */
    __u32 n_skipped; /* Of the vector's. */
  } at;

  struct {
    __u64 agreement; /* The lowest bit in which its offset differs; 0 if there is no request. */
    __u64 bio_gva;   /* May be 0 for a flush. */
    __u64 page_gva;
    __u32 queue;
    __u32 is_tied;
  } best;
} KpRequestSearch;

int kp_search_step (KpRequestSearch *search);
int kp_search_stride (KpRequestSearch *search);

static __always_inline __u32
kp_get_queue_index (const KpGuestLayout *layout, const KpRequestSearch *search)
{
  return (search->first_queue + search->at.n_queues) % layout->block.n_queues;
}

static __always_inline const KpBlockQueue *
kp_get_queue (const KpGuestLayout *layout, __u64 index)
{
  barrier_var (index);
  return &layout->block.queues[index % KP_MAX_BLOCK_QUEUES];
}

static __always_inline void
kp_propose (const KpGuestLayout *layout, KpRequestSearch *search, __u64 agreement, __u64 page_gva)
{
  if (agreement < search->best.agreement)
    return;
  search->best.is_tied =
      agreement == search->best.agreement &&
      (search->best.is_tied || page_gva == 0 || search->at.bio_gva != search->best.bio_gva);
  search->best.agreement = agreement;
  search->best.bio_gva = search->at.bio_gva;
  search->best.page_gva = page_gva;
  search->best.queue = kp_get_queue_index (layout, search);
}

/* qcow2 splits a request where its clusters lie apart, so the buffer can be anywhere in it. */
static __always_inline void
kp_take_vector (const KpGuestLayout *layout, KpRequestSearch *search)
{
  const KpBlockLayout *block = &layout->block;
  const __u64 page_gva = kp_read_guest_word (layout->paging, search->at.vector_gva);
  const __u64 extent = kp_read_guest_word (layout->paging, search->at.vector_gva + sizeof page_gva);
  const __u64 start = (extent >> 32) + search->at.n_skipped;
  const __u32 rest = (__u32) extent - search->at.n_skipped;
  const __u32 size = rest != 0 && rest < search->at.n_left ? rest : search->at.n_left;
  const __u64 gpa = (page_gva - block->pages_gva) / block->page_size * KP_PAGE_SIZE + start;
  const __u64 within = search->buffer_hva - kp_gpa_to_hva (gpa);
  const __u64 difference = search->offset ^ (search->at.position + within);

  if (within < size)
    kp_propose (layout, search, difference != 0 ? difference & -difference : KP_AGREES_EXACTLY,
                page_gva + (start + within) / KP_PAGE_SIZE * block->page_size);
  search->at.position += size;
  search->at.n_left -= size;
  search->at.n_skipped = 0;
  search->at.vector_gva += KP_VECTOR_SIZE;
}

static __always_inline void
kp_take_bio (const KpGuestLayout *layout, KpRequestSearch *search)
{
  const KpBlockLayout *block = &layout->block;
  const __u64 bio_gva = search->at.next_bio_gva;
  const __u64 index = kp_read_guest_u32 (layout->paging, bio_gva + block->bio_index);

  search->at.bio_gva = bio_gva;
  search->at.next_bio_gva = kp_read_guest_word (layout->paging, bio_gva + block->bio_next);
  search->at.n_left = kp_read_guest_u32 (layout->paging, bio_gva + block->bio_size);
  search->at.n_skipped = kp_read_guest_u32 (layout->paging, bio_gva + block->bio_done);
  search->at.vector_gva =
      kp_read_guest_word (layout->paging, bio_gva + block->bio_vectors) + index * KP_VECTOR_SIZE;
}

/* The block layer sends a flush of its own, for the requests on one of two lists. The other holds
 * those that came too late. Returns: the first one's bio, or 0 if both lists are in use. */
static __always_inline __u64
kp_find_flushed_bio (const KpGuestLayout *layout, __u64 request_gva)
{
  const KpBlockLayout *block = &layout->block;
  const __u64 hctx_gva = kp_read_guest_word (layout->paging, request_gva + block->request_hctx);
  const __u64 one_gva =
      kp_read_guest_word (layout->paging, hctx_gva + block->hctx_flushes) + block->flushes_lists;
  const __u64 other_gva = one_gva + 2 * sizeof one_gva;
  const __u64 one_first = kp_read_guest_word (layout->paging, one_gva);
  const __u64 other_first = kp_read_guest_word (layout->paging, other_gva);

  if ((one_first == one_gva) == (other_first == other_gva))
    return 0;
  return kp_read_guest_word (layout->paging, (one_first != one_gva ? one_first : other_first) -
                                                 block->request_flush_link + block->request_bio);
}

/* Without a loop or a branch, for the verifier's sake. */
static __always_inline __u64
kp_count_trailing_zeros (__u64 bits)
{
  __u64 sums = (bits & -bits) - 1;

  sums -= sums >> 1 & 0x5555555555555555;
  sums = (sums & 0x3333333333333333) + (sums >> 2 & 0x3333333333333333);
  return ((sums + (sums >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

static __always_inline void
kp_take_tag (const KpGuestLayout *layout, const KpBlockQueue *queue, KpRequestSearch *search)
{
  const KpBlockLayout *block = &layout->block;
  const __u64 tag = ((__u64) (search->at.n_words - 1) << queue->word_shift) +
                    kp_count_trailing_zeros (search->at.tags);
  const __u64 request_gva =
      kp_read_guest_word (layout->paging, queue->requests_gva + tag * sizeof request_gva);

  search->at.tags &= search->at.tags - 1;
  if ((kp_read_guest_u32 (layout->paging, request_gva + block->request_flags) &
       KP_REQUEST_OP_MASK) != search->op ||
      kp_read_guest_u32 (layout->paging, request_gva + block->request_state) !=
          KP_REQUEST_IN_FLIGHT)
    return;
  if (search->op == KP_DISK_FLUSH) {
    search->at.bio_gva = kp_find_flushed_bio (layout, request_gva);
    kp_propose (layout, search, 1, 0);
  } else {
    search->at.next_bio_gva = kp_read_guest_word (layout->paging, request_gva + block->request_bio);
    search->at.position = kp_read_guest_word (layout->paging, request_gva + block->request_sector)
                          << KP_SECTOR_SHIFT;
  }
}

/* A freed tag stays set in its word for a while, and is marked as cleared beside it. */
static __always_inline void
kp_take_word (const KpGuestLayout *layout, const KpBlockQueue *queue, KpRequestSearch *search)
{
  const __u64 word_gva = queue->words_gva + (__u64) search->at.n_words++ * layout->block.word_size;

  search->at.tags = kp_read_guest_word (layout->paging, word_gva + layout->block.word_set) &
                    ~kp_read_guest_word (layout->paging, word_gva + layout->block.word_cleared);
}

/* Returns: whether there is more to do. So does the next. */
__noinline int
kp_search_step (KpRequestSearch *search)
{
  const KpGuestLayout *layout = kp_get_layout ();
  const KpBlockQueue *queue;

  if (layout == NULL || search == NULL || search->at.n_queues >= layout->block.n_queues ||
      search->best.agreement == KP_AGREES_EXACTLY)
    return false;
  queue = kp_get_queue (layout, kp_get_queue_index (layout, search));

  if (search->at.n_left != 0) {
    kp_take_vector (layout, search);
  } else if (search->at.next_bio_gva != 0) {
    kp_take_bio (layout, search);
  } else if (search->at.tags != 0) {
    kp_take_tag (layout, queue, search);
  } else if (search->at.n_words < queue->n_words &&
             (search->flushed_disk_gva == 0 || search->flushed_disk_gva == queue->disk_gva)) {
    kp_take_word (layout, queue, search);
  } else {
    search->at.n_words = 0;
    search->at.n_queues++;
  }
  return true;
}

__noinline int
kp_search_stride (KpRequestSearch *search)
{
  for (int i = 0; i < KP_STEPS_PER_STRIDE; i++)
    if (!kp_search_step (search))
      return false;
  return true;
}

/* Returns: whether one request fits best. A search that gives up may have missed a better one. */
static __always_inline bool
kp_find_request (KpRequestSearch *search)
{
  for (int i = 0; i < KP_MAX_STRIDES; i++)
    if (!kp_search_stride (search))
      return search->best.agreement != 0 && !search->best.is_tied;
  return false;
}
