/* Finds the guest's request that a host I/O serves, among those that its disk has in flight.
 *
 * No id crosses from guest to host. But QEMU mostly passes the guest's own buffer on, so that is
 * the key; where requests share a buffer, the low bits of the offset decide, which qcow2 keeps too.
 * With a buffer of QEMU's, or none, only the kind and the place are left to go by. */
#pragma once

#include "kvm/probe/bpf/peek.bpf.h"

/* In a bio_vec: a page, then its size and its offset in one word. */
#define KP_VECTOR_SIZE 16

/* The low bits of page.mapping. */
#define KP_MAPPING_KIND_MASK 3
#define KP_MAPPING_ANONYMOUS 1

#define KP_USUAL_CLUSTER_SIZE 65536ull

/* How well a request fits by its place. Below these bits is what breaks a tie. */
#define KP_FIT_POSSIBLE (1ull << 60)
#define KP_FIT_LIKELY (2ull << 60)
#define KP_FIT_CERTAIN (3ull << 60)
#define KP_FIT_EXACT (~0ull)

#define KP_MIXED_MAPPINGS (~0ull)

typedef struct {
  __u64 op; /* KpDiskOp */
  __u64 offset;
  __u64 size;
  __u64 buffer_hva;    /* 0 unless it is the guest's... */
  __u64 buffer_offset; /* ...and where in the file it belongs. */
  __u32 is_qcow2;
  __u32 is_backing; /* The file lies behind the disk's own. */
} KpHostRequest;

typedef struct {
  __u64 fit; /* 0 if there is no request. */
  KpGuestRequest request;
  __u64 bio_gva; /* These two are 0 unless it was found by its buffer. */
  __u64 page_gva;
  __u64 is_tied;
  __u64 mapping; /* That the buffers of all possible requests share, or else KP_MIXED_MAPPINGS. */
} KpBestRequest;

typedef struct _KpRequestSearch {
  KpPeeker peeker;
  KpHostRequest host;
  __u32 first_disk;
  __u32 end_disk;
  __u64 is_thorough; /* It looks beyond each request's first vector. */
  KpQueueScan scan;

  struct {
    __u64 next_bio_gva;
    __u64 bio_gva;
    __u64 vector_gva;
    __u64 position;  /* On the guest's disk. */
    __u32 n_left;    /* Of the bio's bytes. */
    __u32 n_skipped; /* Of the vector's. */
  } at;

  KpBestRequest best;
} KpRequestSearch;

int kp_search_step (KpRequestSearch *search);
int kp_search_all (KpRequestSearch *search);

static __always_inline void
kp_propose (KpRequestSearch *search, __u64 fit, __u64 page_gva)
{
  if (fit == 0 || fit < search->best.fit)
    return;
  search->best.is_tied = fit == search->best.fit && (search->best.is_tied || page_gva == 0 ||
                                                     search->at.bio_gva != search->best.bio_gva);
  search->best.fit = fit;
  search->best.request = search->scan.request;
  search->best.bio_gva = search->at.bio_gva;
  search->best.page_gva = page_gva;
}

static __always_inline __u64
kp_get_page_gpa (const KpSubmitterLayout *layout, __u64 page_gva)
{
  return (page_gva - layout->pages_gva) / layout->page_size * KP_PAGE_SIZE;
}

/* qcow2 splits a request where its clusters lie apart, so the buffer can be anywhere in it. */
static __always_inline void
kp_take_vector (const KpSubmitterLayout *layout, KpRequestSearch *search)
{
  const __u64 page_gva = kp_peek (&search->peeker, search->at.vector_gva);
  const __u64 extent = kp_peek (&search->peeker, search->at.vector_gva + sizeof page_gva);
  const __u64 start = (extent >> 32) + search->at.n_skipped;
  const __u32 rest = (__u32) extent - search->at.n_skipped;
  const __u32 size = rest != 0 && rest < search->at.n_left ? rest : search->at.n_left;
  const __u64 within =
      search->host.buffer_hva -
      kp_peeker_find_physical (&search->peeker, kp_get_page_gpa (layout, page_gva) + start);
  const __u64 difference = search->host.buffer_offset ^ (search->at.position + within);

  if (within < size)
    kp_propose (search, difference != 0 ? difference & -difference : KP_FIT_EXACT,
                page_gva + (start + within) / KP_PAGE_SIZE * layout->page_size);
  search->at.position += size;
  search->at.n_left = search->is_thorough ? search->at.n_left - size : 0;
  search->at.n_skipped = 0;
  search->at.vector_gva += KP_VECTOR_SIZE;
}

static __always_inline __u64
kp_find_first_vector (KpPeeker *peeker, const KpSubmitterLayout *layout, __u64 bio_gva)
{
  return kp_peek (peeker, bio_gva + layout->bio_vectors) +
         (__u64) kp_peek_u32 (peeker, bio_gva + layout->bio_index) * KP_VECTOR_SIZE;
}

static __always_inline __u64
kp_find_head (KpPeeker *peeker, const KpSubmitterLayout *layout, __u64 page_gva)
{
  return kp_peek_head (peeker, page_gva, layout->page_head);
}

static __always_inline void
kp_take_bio (const KpSubmitterLayout *layout, KpRequestSearch *search)
{
  const __u64 bio_gva = search->at.next_bio_gva;

  search->at.bio_gva = bio_gva;
  search->at.next_bio_gva =
      search->is_thorough ? kp_peek (&search->peeker, bio_gva + layout->bio_next) : 0;
  search->at.n_left = kp_peek_u32 (&search->peeker, bio_gva + layout->bio_size);
  search->at.n_skipped = kp_peek_u32 (&search->peeker, bio_gva + layout->bio_done);
  search->at.vector_gva = kp_find_first_vector (&search->peeker, layout, bio_gva);
}

/* Whether qcow2 could need @host to fill the rest of a cluster, or of a block, around @write. It
 * reads or zeroes a whole cluster if little of it is written. */
static __always_inline bool
kp_surrounds (const KpHostRequest *host, const KpGuestRequest *write)
{
  const __u64 start = host->offset % KP_USUAL_CLUSTER_SIZE;
  const __u64 end = (host->offset + host->size) % KP_USUAL_CLUSTER_SIZE;
  const __u64 position = write->position % KP_USUAL_CLUSTER_SIZE;

  if (start == 0 && end == 0)
    return host->is_backing || host->op == KP_DISK_ZERO;
  if ((position | write->size) % KP_PAGE_SIZE != 0 && position - start < host->size)
    return true;
  return start == 0 ? end == position
                    : end == 0 && start == (position + write->size) % KP_USUAL_CLUSTER_SIZE;
}

/* QEMU serves flushes one by one, so the oldest is the one. It begins all else at once, so of those
 * the newest is. */
static __always_inline __u64
kp_fit_by_place (const KpHostRequest *host, const KpGuestRequest *request)
{
  const __u64 newness = request->start_ns % KP_FIT_POSSIBLE;

  if (host->op != KP_DISK_READ && request->op == KP_DISK_READ)
    return 0;
  if (host->op == KP_DISK_FLUSH && request->op == KP_DISK_FLUSH)
    return KP_FIT_CERTAIN | (KP_FIT_POSSIBLE - 1 - newness);
  if (host->op == KP_DISK_FLUSH || request->op == KP_DISK_FLUSH)
    return host->op != KP_DISK_READ ? KP_FIT_POSSIBLE : 0;
  if (host->offset < request->position + request->size &&
      request->position < host->offset + host->size)
    return KP_FIT_CERTAIN | newness;
  if (request->op == KP_DISK_WRITE ? host->is_qcow2 && kp_surrounds (host, request)
                                   : host->op >= KP_DISK_DISCARD)
    return KP_FIT_LIKELY | newness;
  return KP_FIT_POSSIBLE;
}

static __always_inline void
kp_take_place (const KpSubmitterLayout *layout, KpRequestSearch *search)
{
  const __u64 fit = kp_fit_by_place (&search->host, &search->scan.request);
  KpPeeker *peeker = &search->peeker;
  __u64 bio_gva, page_gva, mapping;

  kp_propose (search, fit, 0);
  if (fit != KP_FIT_POSSIBLE || search->best.mapping == KP_MIXED_MAPPINGS)
    return;
  bio_gva = kp_peek (peeker, search->scan.request.gva + layout->request_bio);
  page_gva = kp_peek (peeker, kp_find_first_vector (peeker, layout, bio_gva));
  mapping = kp_peek (peeker, kp_find_head (peeker, layout, page_gva) + layout->page_mapping);
  search->best.mapping =
      mapping != 0 && (search->best.mapping == 0 || search->best.mapping == mapping)
          ? mapping
          : KP_MIXED_MAPPINGS;
}

/* Whether the best request has no equal, or else one process's own memory holds all their buffers.
 */
static __always_inline bool
kp_tells_process (const KpBestRequest *best)
{
  return best->fit != 0 &&
         (!best->is_tied || (best->fit == KP_FIT_POSSIBLE &&
                             (best->mapping & KP_MAPPING_KIND_MASK) == KP_MAPPING_ANONYMOUS));
}

/* Returns: whether there is more to do. */
__noinline int
kp_search_step (KpRequestSearch *search)
{
  const KpGuestLayout *layout = kp_get_layout ();
  KpScanStep step = KP_SCAN_GOES_ON;

  if (layout == NULL || search == NULL || search->best.fit == KP_FIT_EXACT)
    return false;
  if (search->at.n_left != 0)
    kp_take_vector (&layout->submitter, search);
  else if (search->at.next_bio_gva != 0)
    kp_take_bio (&layout->submitter, search);
  else
    step = kp_scan_step (&search->scan, &layout->block, &search->peeker);

  if (step == KP_SCAN_HAS_ONE && search->host.buffer_hva == 0) {
    kp_take_place (&layout->submitter, search);
  } else if (step == KP_SCAN_HAS_ONE && search->scan.request.op == search->host.op) {
    search->at.next_bio_gva =
        kp_peek (&search->peeker, search->scan.request.gva + layout->submitter.request_bio);
    search->at.position = search->scan.request.position;
  }
  return step != KP_SCAN_DONE;
}

KP_DEFINE_LOOP (kp_search, kp_search_step, KpRequestSearch)

/* Fills in the best. Returns: FALSE if it gave up, and so may have missed a better one. */
__noinline int
kp_search_all (KpRequestSearch *search)
{
  if (search == NULL)
    return false;
  __builtin_memset (&search->best, 0, sizeof search->best);
  for (int pass = 0; pass < 2; pass++) {
    __builtin_memset (&search->at, 0, sizeof search->at);
    __builtin_memset (&search->scan, 0, sizeof search->scan);
    search->scan.disk = search->first_disk;
    search->scan.end_disk = search->end_disk;
    search->is_thorough = pass;
    if (!kp_search (search))
      return false;
    if (search->best.fit != 0 || search->host.buffer_hva == 0)
      break;
  }
  return true;
}
