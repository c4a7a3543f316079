/* Takes a snapshot of the guest task behind a disk request: with its stack if it is asleep on the
 * request or one beside it, and otherwise only its process.
 *
 * Linux doesn't note who submitted a request. A task counts only with evidence that ties it to this
 * one; without any, the request goes by its kind. */
#pragma once

#include "kvm/probe/bpf/program.bpf.h"
#include "kvm/probe/bpf/waiter.bpf.h"

#define KP_PAGE_LOCKED 1       /* In page.flags. */
#define KP_TASK_RECLAIMS 0x800 /* In task_struct.flags. */

/* In pages or blocks: further than any readahead or commit reaches. */
#define KP_NEAR 4096

#define KP_KVM_RBP 5

/* It shares its record with QEMU's stack. */
#define KP_SUBMITTER_MAX_SIZE 28672

/* Too large for BPF's stack. The caller fills in the search's peeker and its best. */
typedef struct _KpInquiry {
  KpRequestSearch search;
  KpRecentTasks recent; /* The caller keeps these from one inquiry to the next. */
  __u64 running_gva;    /* The task on the CPU that the request came from. */
  __u64 bio_gva;
  __u64 head_gva; /* The first page of the buffer's folio. */
  KpKin kin;
} KpInquiry;

int kp_copy_submitter (__u64 task_gva, int with_stack);
int kp_is_still_asleep (void);
int kp_begin_inquiry (KpInquiry *inquiry);
int kp_snapshot_submitter (KpInquiry *inquiry);

/* By Linux 7.3 the member is one byte, with others after it. */
static __always_inline bool
kp_is_on_cpu (const KpGuestLayout *layout, __u64 task_gva)
{
  return (__u8) kp_read_guest_u32 (layout->paging, task_gva + layout->submitter.task_on_cpu);
}

/* Whether the snapshot's task is where it was. Another vCPU may have run it meanwhile. */
__noinline int
kp_is_still_asleep (void)
{
  const KpGuestLayout *layout = kp_get_layout ();
  const KpScratch *scratch = kp_get_scratch ();
  __u64 task_gva;

  if (layout == NULL || scratch == NULL)
    return false;
  task_gva = scratch->header.task.gva;
  return !kp_is_on_cpu (layout, task_gva) &&
         kp_read_guest_word (layout->paging, task_gva + layout->submitter.task_sp) ==
             scratch->header.registers[KP_KVM_RSP] - KP_SWITCH_FRAME_SIZE;
}

/* Returns: whether there is a task at @task_gva. Some waiters share a union with other things. */
__noinline int
kp_copy_submitter (__u64 task_gva, int with_stack)
{
  const KpGuestLayout *layout = kp_get_layout ();
  KpScratch *scratch = kp_get_scratch ();
  KpSnapshotHeader *header;
  __u64 sp;

  if (layout == NULL || scratch == NULL || task_gva == 0)
    return false;
  header = &scratch->header;
  kp_read_task (layout, task_gva, &header->task);
  sp = kp_read_guest_word (layout->paging, task_gva + layout->submitter.task_sp);
  if (header->task.stack_top == 0 || header->task.stack_top - 1 - sp >= layout->stack_size) {
    header->task.stack_top = 0;
    return false;
  }
  if (!with_stack || kp_is_on_cpu (layout, task_gva))
    return true;

  header->registers[KP_KVM_RBP] = kp_read_guest_word (layout->paging, sp + KP_SWITCH_FRAME_BP);
  header->registers[KP_KVM_RSP] = sp + KP_SWITCH_FRAME_SIZE;
  header->ip = kp_read_guest_word (layout->paging, sp + KP_SWITCH_FRAME_IP);
  kp_copy_stack_from (layout->paging, sp, header->task.stack_top);
  if (kp_is_still_asleep ())
    header->flags |= KP_SNAPSHOT_HAS_IP | KP_SNAPSHOT_HAS_SP;
  return true;
}

/* The block layer sends a flush of its own, for the requests on one of two lists. The other holds
 * those that came too late for it. Returns: the oldest request. */
static __always_inline __u64
kp_find_flushed_request (KpPeeker *peeker, const KpGuestLayout *guest, __u64 flush_gva)
{
  const KpSubmitterLayout *layout = &guest->submitter;
  const __u64 one_gva =
      kp_peek (peeker, kp_peek (peeker, flush_gva + layout->request_hctx) + layout->hctx_flushes) +
      layout->flushes_lists;
  const __u64 other_gva = one_gva + 2 * sizeof one_gva;
  const __u64 to_start = (__u64) guest->block.request_start - layout->request_flush_link;
  const __u64 one_ns = kp_peek_first (peeker, one_gva, to_start);

  return kp_peek (peeker, one_ns - 1 < kp_peek_first (peeker, other_gva, to_start) - 1
                              ? one_gva
                              : other_gva) -
         layout->request_flush_link;
}

__noinline int
kp_begin_inquiry (KpInquiry *inquiry)
{
  const KpGuestLayout *guest = kp_get_layout ();
  const KpSubmitterLayout *layout;
  KpBestRequest *best;
  KpPeeker *peeker;

  if (guest == NULL || inquiry == NULL)
    return 0;
  layout = &guest->submitter;
  peeker = &inquiry->search.peeker;
  best = &inquiry->search.best;

  if (best->request.op == KP_DISK_FLUSH) {
    best->request.gva = kp_find_flushed_request (peeker, guest, best->request.gva);
    best->request.flags = kp_peek_u32 (peeker, best->request.gva + guest->block.request_flags);
  }
  if (best->page_gva == 0) {
    best->bio_gva = kp_peek (peeker, best->request.gva + layout->request_bio);
    if (kp_peek_u32 (peeker, best->bio_gva + layout->bio_size) != 0)
      best->page_gva = kp_peek (peeker, kp_find_first_vector (peeker, layout, best->bio_gva));
  }
  inquiry->bio_gva = best->bio_gva;
  for (int i = 0; i < KP_MAX_BIO_HOPS; i++) {
    const __u64 child_gva = inquiry->bio_gva;

    inquiry->bio_gva = kp_find_parent_bio (peeker, child_gva);
    if (inquiry->bio_gva == child_gva)
      break;
  }
  inquiry->head_gva = kp_find_head (peeker, layout, best->page_gva);
  inquiry->running_gva = kp_peek (
      peeker, kp_peek_cpu_base (
                  peeker, &guest->block,
                  kp_peek_u32 (peeker, kp_peek (peeker, best->request.gva + layout->request_ctx) +
                                           layout->ctx_cpu)) +
                  guest->current_task);
  return 0;
}

static __always_inline __u64
kp_ask_kin (KpInquiry *self, const KpSubmitterLayout *layout, const KpWaitTable *table,
            __u64 waited_gva, __u32 key_offset, __u64 key_mask, __u32 place_offset, __u64 distance)
{
  self->kin.table = *table;
  self->kin.queue_size = layout->wait_queue_size;
  self->kin.key_offset = key_offset;
  self->kin.key_mask = key_mask;
  self->kin.place_offset = place_offset;
  self->kin.distance = distance;
  return kp_find_kin_waiter (&self->search.peeker, &self->kin, waited_gva);
}

/* A journal writes many buffers, and waits for the last first. */
static __always_inline __u64
kp_find_buffers_task (KpInquiry *self, const KpSubmitterLayout *layout)
{
  KpPeeker *peeker = &self->search.peeker;
  const __u64 buffer_gva = kp_peek (peeker, self->bio_gva + layout->bio_private);

  if (self->head_gva == 0 || !(self->search.best.request.flags & KP_REQUEST_SYNC) ||
      kp_peek (peeker, buffer_gva + layout->buffer_page) != self->head_gva)
    return 0;
  return kp_ask_kin (self, layout, &layout->bit_waiters, buffer_gva, layout->buffer_device, ~0ull,
                     layout->buffer_block, KP_NEAR);
}

static __always_inline __u64
kp_find_buffers_owner (KpInquiry *self, const KpSubmitterLayout *layout, __u64 mapping)
{
  KpPeeker *peeker = &self->search.peeker;
  const __u64 page_gva = self->search.best.page_gva;

  return kp_find_anonymous_owner (
      peeker, mapping - KP_MAPPING_ANONYMOUS,
      kp_peek (peeker, self->head_gva + layout->page_index) +
          (page_gva - self->head_gva) / layout->page_size,
      kp_peeker_find_physical (peeker, kp_get_page_gpa (layout, page_gva)));
}

/* A page on its way in from swap has no owner yet. One that nobody waits for was read ahead by
 * the last task that did wait, if that is on the request's CPU or was reading nearby.
 * Returns: whether a task was copied. So do the next three. */
static __always_inline bool
kp_copy_swapper (KpInquiry *self, const KpSubmitterLayout *layout)
{
  const __u64 task_gva = kp_ask_kin (self, layout, &layout->page_waiters, self->head_gva, 0,
                                     layout->swap_flags, layout->page_private, ~0ull);
  KpRecentTasks *recent = &self->recent;
  const bool is_near = self->kin.place - recent->swap_slot + KP_NEAR < 2 * KP_NEAR;

  if (task_gva == 0 && recent->swapper_gva != self->running_gva && !is_near)
    return false;
  if (task_gva != 0) {
    recent->swapper_gva = task_gva;
    recent->swap_slot = self->kin.place;
  }
  return kp_copy_submitter (recent->swapper_gva, task_gva != 0);
}

static __always_inline bool
kp_is_reclaiming (KpInquiry *self, const KpSubmitterLayout *layout, __u64 task_gva)
{
  return kp_peek_u32 (&self->search.peeker, task_gva + layout->task_flags) & KP_TASK_RECLAIMS;
}

/* Nobody waits for a page on its way out. If the task that sent it has left its CPU, it is told
 * only while one task alone has been seen to reclaim, and still does. */
static __always_inline bool
kp_copy_reclaimer (KpInquiry *self, const KpSubmitterLayout *layout)
{
  __u64 *reclaimers = self->recent.reclaimers;

  if (kp_is_reclaiming (self, layout, self->running_gva)) {
    reclaimers[1] = reclaimers[0] != 0 ? reclaimers[0] : self->running_gva;
    reclaimers[0] = self->running_gva;
  } else if (reclaimers[0] != reclaimers[1] || !kp_is_reclaiming (self, layout, reclaimers[0])) {
    return false;
  }
  return kp_copy_submitter (reclaimers[0], false);
}

/* A task that reads ahead, writes behind, or has yet to sleep, is likely to be running or to have
 * done so before. */
static __always_inline bool
kp_copy_file_user (KpInquiry *self, const KpSubmitterLayout *layout, __u64 mapping)
{
  const bool is_read = self->search.best.request.op == KP_DISK_READ;
  const __u32 mode = is_read ? KP_FILE_READS | KP_FILE_WRITES : KP_FILE_WRITES;
  __u64 *recent = is_read ? self->recent.readers : self->recent.writers;
  KpPeeker *peeker = &self->search.peeker;
  __u64 task_gva =
      kp_find_hashed_waiter (peeker, &layout->page_waiters, self->head_gva, self->head_gva);
  bool is_asleep;

  if (task_gva == 0) {
    task_gva =
        kp_ask_kin (self, layout, &layout->page_waiters, self->head_gva, layout->page_mapping,
                    ~0ull, layout->page_index, is_read ? KP_NEAR : ~0ull);
    /* While a file is written in the background, whoever waits on it may only be reading. */
    if (!is_read && !(self->search.best.request.flags & KP_REQUEST_SYNC) &&
        !kp_has_open (peeker, task_gva, mapping, mode))
      task_gva = 0;
  }
  is_asleep = task_gva != 0;
  if (task_gva == 0 && kp_has_open (peeker, self->running_gva, mapping, mode))
    task_gva = self->running_gva;
  for (int i = 0; i < KP_N_RECENT_FILE_USERS; i++)
    if (task_gva == 0 && kp_has_open (peeker, recent[i], mapping, mode))
      task_gva = recent[i];

  if (task_gva != 0 && task_gva != recent[0]) {
    recent[1] = recent[0];
    recent[0] = task_gva;
  }
  return kp_copy_submitter (task_gva, is_asleep);
}

/* Otherwise it sets a flag for the kind of page, if that tells anything. */
static __always_inline bool
kp_copy_page_user (KpInquiry *self, const KpSubmitterLayout *layout, KpSnapshotHeader *header)
{
  const bool is_read = self->search.best.request.op == KP_DISK_READ;
  const __u64 flags = kp_peek (&self->search.peeker, self->head_gva);
  const __u64 mapping = kp_peek (&self->search.peeker, self->head_gva + layout->page_mapping);
  /* Shared memory has a file's mapping too, but is no disk's cache. */
  const bool is_in_transit = flags & (is_read ? KP_PAGE_LOCKED : layout->writeback_flag);

  if (is_in_transit && (flags & layout->swap_flags) == layout->swap_flags) {
    if (is_read ? kp_copy_swapper (self, layout) : kp_copy_reclaimer (self, layout))
      return true;
    header->flags |= KP_SNAPSHOT_SWAP;
  } else if ((mapping & KP_MAPPING_KIND_MASK) == KP_MAPPING_ANONYMOUS) {
    return kp_copy_submitter (kp_find_buffers_owner (self, layout, mapping), false);
  } else if (is_in_transit && mapping != 0 && (mapping & KP_MAPPING_KIND_MASK) == 0) {
    if (kp_copy_file_user (self, layout, mapping))
      return true;
    header->flags |= is_read ? KP_SNAPSHOT_READAHEAD : KP_SNAPSHOT_WRITEBACK;
  }
  return false;
}

/* Leaves an empty snapshot in the scratch space. */
static __always_inline void
kp_begin_submitter (KpScratch *scratch)
{
  __builtin_memset (&scratch->header, 0, sizeof scratch->header);
  scratch->header.size = sizeof scratch->header;
  scratch->header.flags = KP_SNAPSHOT_SUBMITTER;
}

/* Fills that in, for the search's best request. Returns: whether it tells anything. */
__noinline int
kp_snapshot_submitter (KpInquiry *inquiry)
{
  const KpGuestLayout *guest = kp_get_layout ();
  KpScratch *scratch = kp_get_scratch ();
  KpSnapshotHeader *header;

  if (guest == NULL || scratch == NULL || inquiry == NULL)
    return false;
  header = &scratch->header;
  header->marks.syscall_entry_gva = guest->syscall_entry_gva;
  header->stack_size = guest->stack_size;
  kp_begin_inquiry (inquiry);

  /* Of requests that are tied, only the process that they share is known. */
  if (kp_copy_submitter (
          kp_find_bio_waiter (&inquiry->search.peeker, inquiry->bio_gva, inquiry->running_gva),
          !inquiry->search.best.is_tied) ||
      kp_copy_page_user (inquiry, &guest->submitter, header) ||
      kp_copy_submitter (kp_find_buffers_task (inquiry, &guest->submitter), true))
    return true;
  if (inquiry->search.best.request.flags & KP_REQUEST_META)
    header->flags |= KP_SNAPSHOT_METADATA;
  return header->flags != KP_SNAPSHOT_SUBMITTER;
}

/* Follows kp_snapshot_submitter(), on the same terms as kp_copy_program(). */
static __always_inline void
kp_copy_submitters_program (void)
{
  KpScratch *scratch;

  kp_copy_program (KP_SUBMITTER_MAX_SIZE);
  scratch = kp_get_scratch ();
  if (scratch != NULL && scratch->header.program.state == KP_PROGRAM_IN_KERNEL &&
      !kp_is_still_asleep ())
    scratch->header.program.state = KP_PROGRAM_NO_REGISTERS;
}
