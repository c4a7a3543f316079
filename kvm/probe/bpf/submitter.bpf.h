/* Takes a snapshot of the guest task behind a disk request: its stack if it sleeps until the
 * request is done, and otherwise only its process. */
#pragma once

#include "kvm/probe/bpf/request.bpf.h"
#include "kvm/probe/bpf/stack-copy.bpf.h"

#define KP_MAX_BIO_SPLITS 4
#define KP_MAX_HASHED_WAITERS 8
#define KP_MAX_TREE_LEVELS 4

/* The low bits of page.mapping, and of page.compound_head. */
#define KP_MAPPING_KIND_MASK 3
#define KP_MAPPING_ANONYMOUS 1
#define KP_PAGE_IS_TAIL 1

#define KP_PAGE_LOCKED 1 /* In page.flags. */

/* How the kernel hashes a page, or a bit of a word, to the queue of those that wait for it. */
#define KP_WAIT_TABLE_BITS 8
#define KP_WAITED_WORD_SHIFT 6
#define KP_BUFFER_LOCK_BIT 2

/* In an rb_node. */
#define KP_RIGHT_CHILD 8
#define KP_LEFT_CHILD 16

/* What a context switch leaves on the stack: six registers, RBP last, and where to go on. */
#define KP_SWITCH_FRAME_BP 40
#define KP_SWITCH_FRAME_IP 48
#define KP_SWITCH_FRAME_SIZE 56
#define KP_KVM_RBP 5

__u64 kp_find_bio_waiter (__u64 bio_gva);
__u64 kp_find_hashed_waiter (const KpWaitTable *table, __u64 hashed, __u64 waited_gva);
__u64 kp_find_tree_node (KpPaging paging, __u64 root_gva, __u32 number);
__u64 kp_find_mapper (__u64 node_gva, __u64 index, __u64 hva);
__u64 kp_find_anonymous_owner (__u64 anon_vma_gva, __u64 index, __u64 hva);
int kp_copy_submitter (__u64 task_gva, int with_stack);
int kp_snapshot_submitter (KpRequestSearch *search);

/* Returns: what may be a task, or 0; so do the other searches for one.
 * @hashed picks the queue, and an entry there begins with the address that it waits on. */
__noinline __u64
kp_find_hashed_waiter (const KpWaitTable *table, __u64 hashed, __u64 waited_gva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  const __u64 index = hashed * KP_GOLDEN_RATIO >> (64 - KP_WAIT_TABLE_BITS);
  __u64 list_gva, link_gva;

  if (layout == NULL || table == NULL)
    return 0;
  list_gva = link_gva = table->lists_gva + index * layout->block.wait_queue_size;
  for (int i = 0; i < KP_MAX_HASHED_WAITERS; i++) {
    link_gva = kp_read_guest_word (layout->paging, link_gva);
    if (link_gva == list_gva || link_gva == 0)
      break;
    if (kp_read_guest_word (layout->paging, link_gva - table->link) == waited_gva)
      return kp_read_guest_word (layout->paging, link_gva - table->link + table->task);
  }
  return 0;
}

static __always_inline __u64
kp_follow_waiter_rule (const KpGuestLayout *layout, const KpWaiterRule *rule, __u64 private_gva)
{
  const __u64 list_gva = private_gva + layout->block.completion_waiters;
  __u64 first_gva;
  __u8 is_waited = true;

  if (rule->kind == KP_PRIVATE_IS_TASK)
    return private_gva;
  if (rule->kind == KP_PRIVATE_IS_BUFFER)
    return kp_find_hashed_waiter (&layout->block.bit_waiters,
                                  private_gva << KP_WAITED_WORD_SHIFT | KP_BUFFER_LOCK_BIT,
                                  private_gva);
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

/* Numbers a tree's nodes from 1, level by level. Returns: node @number, or 0. */
__noinline __u64
kp_find_tree_node (KpPaging paging, __u64 root_gva, __u32 number)
{
  for (int level = KP_MAX_TREE_LEVELS - 1; level >= 0 && root_gva != 0; level--)
    if (number >> level > 1)
      root_gva = kp_read_guest_word (
          paging, root_gva + (number >> level & 1 ? KP_RIGHT_CHILD : KP_LEFT_CHILD));
  return root_gva;
}

/* Returns: the address space of the area at @node_gva, if that has @hva's page at @index. */
__noinline __u64
kp_find_mapper (__u64 node_gva, __u64 index, __u64 hva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  __u64 vma_gva, mm_gva, user_gva, table_gpa;
  const KpBlockLayout *block;

  if (layout == NULL)
    return 0;
  block = &layout->block;
  vma_gva = kp_read_guest_word (layout->paging, node_gva - block->chain_node);
  mm_gva = kp_read_guest_word (layout->paging, vma_gva + block->vma_mm);
  user_gva =
      kp_read_guest_word (layout->paging, vma_gva + block->vma_start) +
      (index - kp_read_guest_word (layout->paging, vma_gva + block->vma_index)) * KP_PAGE_SIZE;
  table_gpa = kp_read_guest_word (layout->paging, mm_gva + block->mm_table) - block->direct_map_gva;
  return kp_gva_to_hva ((table_gpa & KP_PTE_ADDRESS_MASK) |
                            (layout->paging & KP_PAGING_LEVELS_MASK),
                        user_gva) == (hva & ~(KP_PAGE_SIZE - 1))
             ? mm_gva
             : 0;
}

/* The tree has every area that may map the page. After a fork those are of several processes, and
 * their page tables tell whether only one of them does. */
__noinline __u64
kp_find_anonymous_owner (__u64 anon_vma_gva, __u64 index, __u64 hva)
{
  const KpGuestLayout *layout = kp_get_layout ();
  __u64 root_gva, owner_mm_gva = 0;

  if (layout == NULL || layout->block.mm_owner == 0)
    return 0;
  root_gva = kp_read_guest_word (layout->paging, anon_vma_gva + layout->block.anon_vma_tree);
  for (__u32 number = 1; number < 2 << KP_MAX_TREE_LEVELS; number++) {
    const __u64 node_gva = kp_find_tree_node (layout->paging, root_gva, number);
    const __u64 mm_gva = node_gva != 0 ? kp_find_mapper (node_gva, index, hva) : 0;

    if ((node_gva != 0 && number >> KP_MAX_TREE_LEVELS != 0) ||
        (mm_gva != 0 && owner_mm_gva != 0 && mm_gva != owner_mm_gva))
      return 0;
    owner_mm_gva |= mm_gva;
  }
  return kp_read_guest_word (layout->paging, owner_mm_gva + layout->block.mm_owner);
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
  const __u64 index = kp_read_guest_word (layout->paging, page_gva + layout->block.page_index) +
                      (search->best.page_gva - page_gva) / layout->block.page_size;

  if ((mapping & KP_MAPPING_KIND_MASK) == KP_MAPPING_ANONYMOUS)
    return kp_copy_submitter (
        kp_find_anonymous_owner (mapping - KP_MAPPING_ANONYMOUS, index, search->buffer_hva), false);
  if (mapping == 0 || (mapping & KP_MAPPING_KIND_MASK) != 0)
    return false;
  if (kp_copy_submitter (kp_find_hashed_waiter (&layout->block.page_waiters, page_gva, page_gva),
                         true))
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
