/* Takes a snapshot of the guest task behind a disk request: its stack if it sleeps until the
 * request is done, and otherwise only its process. */
#pragma once

#include "kvm/bpf/request.bpf.h"
#include "kvm/bpf/stack-copy.bpf.h"

#define KP_MAX_BIO_SPLITS 4
#define KP_MAX_PAGE_WAITERS 8

/* The low bits of page.mapping, and of page.compound_head. */
#define KP_MAPPING_KIND_MASK 3
#define KP_MAPPING_ANONYMOUS 1
#define KP_PAGE_IS_TAIL 1

#define KP_PAGE_LOCKED 1 /* In page.flags. */

/* How the kernel hashes a page to the queue of those that wait for it. */
#define KP_GOLDEN_RATIO 0x61c8864680b583ebull
#define KP_PAGE_QUEUE_BITS 8

/* In an rb_node. */
#define KP_RIGHT_CHILD 8
#define KP_LEFT_CHILD 16

/* What a context switch leaves on the stack: six registers, RBP last, and where to go on. */
#define KP_SWITCH_FRAME_BP 40
#define KP_SWITCH_FRAME_IP 48
#define KP_SWITCH_FRAME_SIZE 56
#define KP_KVM_RBP 5

__u64 kp_find_bio_waiter (__u64 bio_gva);
__u64 kp_find_page_waiter (__u64 page_gva);
__u64 kp_find_anonymous_owner (__u64 anon_vma_gva);
int kp_copy_submitter (__u64 task_gva, int with_stack);
int kp_snapshot_submitter (KpRequestSearch *search);

static __always_inline __u64
kp_follow_waiter_rule (const KpGuestLayout *layout, const KpWaiterRule *rule, __u64 private_gva)
{
  const __u64 list_gva = private_gva + layout->block.completion_waiters;
  __u64 first_gva;
  __u8 is_waited = true;

  if (rule->kind == KP_PRIVATE_IS_TASK)
    return private_gva;
  if (rule->kind == KP_PRIVATE_HAS_TASK) {
    if (rule->is_waited != 0)
      kp_read_guest (layout->paging, private_gva + rule->is_waited, &is_waited, sizeof is_waited);
    return is_waited ? kp_read_guest_word (layout->paging, private_gva + rule->task) : 0;
  }
  first_gva = kp_read_guest_word (layout->paging, list_gva);
  return first_gva != list_gva
             ? kp_read_guest_word (layout->paging, first_gva - layout->block.waiter_link)
             : 0;
}

/* Returns: what may be a task, or 0. So do the next two. */
__noinline __u64
kp_find_bio_waiter (__u64 bio_gva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  __u64 end_io_gva = 0, private_gva = bio_gva;

  if (layout == NULL)
    return 0;
  for (int i = 0; i < KP_MAX_BIO_SPLITS; i++) {
    end_io_gva = kp_read_guest_word (layout->paging, private_gva + layout->block.bio_end_io);
    private_gva = kp_read_guest_word (layout->paging, private_gva + layout->block.bio_private);
    if (end_io_gva != layout->block.chained_end_io_gva)
      break;
  }
  for (int i = 0; i < KP_MAX_WAITER_RULES && end_io_gva != 0; i++)
    if (layout->block.waiters[i].end_io_gva == end_io_gva)
      return kp_follow_waiter_rule (layout, &layout->block.waiters[i], private_gva);
  return 0;
}

__noinline __u64
kp_find_page_waiter (__u64 page_gva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  const __u64 index = page_gva * KP_GOLDEN_RATIO >> (64 - KP_PAGE_QUEUE_BITS);
  const KpBlockLayout *block;
  __u64 list_gva, link_gva;

  if (layout == NULL)
    return 0;
  block = &layout->block;
  list_gva = link_gva =
      block->page_queues_gva + index * block->page_queue_size + block->page_queue_list;
  for (int i = 0; i < KP_MAX_PAGE_WAITERS; i++) {
    link_gva = kp_read_guest_word (layout->paging, link_gva);
    if (link_gva == list_gva || link_gva == 0)
      break;
    if (kp_read_guest_word (layout->paging, link_gva - block->page_waiter_link) == page_gva)
      return kp_read_guest_word (layout->paging,
                                 link_gva - block->page_waiter_link + block->page_waiter_task);
  }
  return 0;
}

static __always_inline __u64
kp_read_chain_mm (const KpGuestLayout *layout, __u64 node_gva)
{
  const __u64 vma_gva = kp_read_guest_word (layout->paging, node_gva - layout->block.chain_node);

  return kp_read_guest_word (layout->paging, vma_gva + layout->block.vma_mm);
}

static __always_inline bool
kp_is_leaf_of (const KpGuestLayout *layout, __u64 node_gva, __u64 mm_gva)
{
  return node_gva == 0 || (kp_read_chain_mm (layout, node_gva) == mm_gva &&
                           kp_read_guest_word (layout->paging, node_gva + KP_LEFT_CHILD) == 0 &&
                           kp_read_guest_word (layout->paging, node_gva + KP_RIGHT_CHILD) == 0);
}

/* The tree has every area that may map the page. After a fork, those are of several processes. */
__noinline __u64
kp_find_anonymous_owner (__u64 anon_vma_gva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  __u64 root_gva, mm_gva;

  if (layout == NULL)
    return 0;
  root_gva = kp_read_guest_word (layout->paging, anon_vma_gva + layout->block.anon_vma_tree);
  mm_gva = kp_read_chain_mm (layout, root_gva);
  if (layout->block.mm_owner == 0 ||
      !kp_is_leaf_of (layout, kp_read_guest_word (layout->paging, root_gva + KP_LEFT_CHILD),
                      mm_gva) ||
      !kp_is_leaf_of (layout, kp_read_guest_word (layout->paging, root_gva + KP_RIGHT_CHILD),
                      mm_gva))
    return 0;
  return kp_read_guest_word (layout->paging, mm_gva + layout->block.mm_owner);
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
  sp = kp_read_guest_word (layout->paging, task_gva + layout->block.task_sp);
  if (header->task.stack_top == 0 || header->task.stack_top - 1 - sp >= layout->stack_size) {
    header->task.stack_top = 0;
    return false;
  }
  if (!with_stack || kp_read_guest_u32 (layout->paging, task_gva + layout->block.task_on_cpu))
    return true;

  header->registers[KP_KVM_RBP] = kp_read_guest_word (layout->paging, sp + KP_SWITCH_FRAME_BP);
  header->registers[KP_KVM_RSP] = sp + KP_SWITCH_FRAME_SIZE;
  header->ip = kp_read_guest_word (layout->paging, sp + KP_SWITCH_FRAME_IP);
  kp_copy_stack_from (layout->paging, sp, header->task.stack_top);
  if (!kp_read_guest_u32 (layout->paging, task_gva + layout->block.task_on_cpu) &&
      kp_read_guest_word (layout->paging, task_gva + layout->block.task_sp) == sp)
    header->flags |= KP_SNAPSHOT_HAS_IP | KP_SNAPSHOT_HAS_SP;
  return true;
}

static __always_inline bool
kp_copy_page_user (const KpGuestLayout *layout, const KpRequestSearch *search,
                   KpSnapshotHeader *header)
{
  const __u64 head =
      kp_read_guest_word (layout->paging, search->best.page_gva + layout->block.page_head);
  const __u64 page_gva = head & KP_PAGE_IS_TAIL ? head - KP_PAGE_IS_TAIL : search->best.page_gva;
  const __u64 mapping = kp_read_guest_word (layout->paging, page_gva + layout->block.page_mapping);

  if ((mapping & KP_MAPPING_KIND_MASK) == KP_MAPPING_ANONYMOUS)
    return kp_copy_submitter (kp_find_anonymous_owner (mapping - KP_MAPPING_ANONYMOUS), false);
  if (mapping == 0 || (mapping & KP_MAPPING_KIND_MASK) != 0)
    return false;
  if (kp_copy_submitter (kp_find_page_waiter (page_gva), true))
    return true;

  /* Shared memory has a file's mapping too, but is in no disk's cache. */
  if (!(kp_read_guest_word (layout->paging, page_gva) &
        (search->op == KP_DISK_WRITE ? layout->block.writeback_flag : KP_PAGE_LOCKED)))
    return false;
  header->flags |= search->op == KP_DISK_WRITE ? KP_SNAPSHOT_WRITEBACK : KP_SNAPSHOT_READAHEAD;
  return true;
}

/* Leaves a snapshot in the scratch space, if only an empty one. Returns: whether it tells anything.
 */
__noinline int
kp_snapshot_submitter (KpRequestSearch *search)
{
  const KpGuestLayout *layout = kp_get_layout ();
  const KpProbedVm *vm = kp_get_vm ();
  KpScratch *scratch = kp_get_scratch ();
  KpSnapshotHeader *header;

  if (scratch == NULL || search == NULL)
    return false;
  header = &scratch->header;
  *header = (KpSnapshotHeader){ .size = sizeof *header, .flags = KP_SNAPSHOT_SUBMITTER };
  if (layout == NULL || vm == NULL || vm->is_opaque || !kp_find_request (search))
    return false;
  header->marks.syscall_entry_gva = layout->syscall_entry_gva;
  header->stack_size = layout->stack_size;
  return kp_copy_submitter (kp_find_bio_waiter (search->best.bio_gva), true) ||
         (search->best.page_gva != 0 && kp_copy_page_user (layout, search, header));
}
