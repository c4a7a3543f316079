/* Ways from a guest's bio or page to a task. Each function that finds one returns what may be a
 * task, or 0. */
#pragma once

#include "kvm/probe/bpf/request.bpf.h"

#define KP_MAX_BIO_HOPS 6
#define KP_MAX_CLONE_PADDING_WORDS 24
#define KP_MAX_WRAPPING_WORDS 12
#define KP_MAX_HASHED_WAITERS 8
#define KP_MAX_TREE_LEVELS 4
#define KP_MAX_OPEN_FILES 512

/* The verifier goes through each turn of a loop, so long ones are made of groups. It allows calls
 * only 8 deep, and those from kp_weigh_queues() use that up. */
#define KP_GROUP_SIZE 16

/* How the kernel hashes a page, or a bit of a word, to the queue of those that wait for it. */
#define KP_WAIT_TABLE_BITS 8
#define KP_WAITED_WORD_SHIFT 6
#define KP_BUFFER_LOCK_BIT 2

/* In file.f_mode. */
#define KP_FILE_READS 1
#define KP_FILE_WRITES 2

/* In an rb_node. */
#define KP_RIGHT_CHILD 8
#define KP_LEFT_CHILD 16

/* A task starts many requests at once, and then waits for them one by one. So it may be asleep on a
 * page or a buffer that has the same key as the one in question, and a place near to it. */
typedef struct _KpKin {
  KpWaitTable table;
  __u64 queue_size;
  __u32 key_offset;
  __u32 place_offset;
  __u64 key_mask;
  __u64 key;
  __u64 place;
  __u64 distance; /* The most that will do, and then that of the task. */
  __u64 task_gva;
} KpKin;

__u64 kp_find_rule (KpPeeker *peeker, __u64 ending_gva);
int kp_is_original (KpPeeker *peeker, __u64 gva, __u64 clone_gva);
__u64 kp_find_parent_bio (KpPeeker *peeker, __u64 bio_gva);
__u64 kp_find_bio_waiter (KpPeeker *peeker, __u64 bio_gva, __u64 running_gva);
__u64 kp_find_hashed_waiter (KpPeeker *peeker, const KpWaitTable *table, __u64 hashed,
                             __u64 waited_gva);
__u64 kp_weigh_waiter (KpPeeker *peeker, KpKin *kin, __u64 link_gva);
int kp_weigh_queue (KpPeeker *peeker, KpKin *kin, __u64 index);
int kp_weigh_queues (KpPeeker *peeker, KpKin *kin, __u64 first);
__u64 kp_find_file (KpPeeker *peeker, __u64 files_gva, __u64 mapping_offset, __u64 mapping_gva);
int kp_has_open (KpPeeker *peeker, __u64 task_gva, __u64 mapping_gva, __u32 mode);
__u64 kp_find_tree_node (KpPeeker *peeker, __u64 root_gva, __u32 number);
__u64 kp_find_mapper (KpPeeker *peeker, __u64 node_gva, __u64 index, __u64 hva);
__u64 kp_find_anonymous_owner (KpPeeker *peeker, __u64 anon_vma_gva, __u64 index, __u64 hva);

/* A bio's ending is two words: bi_end_io and bi_private. Returns: an index. */
__noinline __u64
kp_find_rule (KpPeeker *peeker, __u64 ending_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  const __u64 end_io_gva = guest != NULL ? kp_peek (peeker, ending_gva) : 0;

  for (int i = 1; i < KP_MAX_WAITER_RULES && end_io_gva != 0; i++)
    if (guest->submitter.waiters[i].end_io_gva == end_io_gva)
      return i;
  return 0;
}

static __always_inline const KpWaiterRule *
kp_get_rule (KpPeeker *peeker, const KpSubmitterLayout *layout, __u64 ending_gva)
{
  __u64 index = kp_find_rule (peeker, ending_gva);

  barrier_var (index);
  return &layout->waiters[index % KP_MAX_WAITER_RULES];
}

/* Returns: where the ending that the bio was first given lies, or 0 if that isn't known. */
static __always_inline __u64
kp_find_ending (KpPeeker *peeker, const KpGuestLayout *guest, __u64 bio_gva)
{
  __u64 own_gva;

  if (guest == NULL)
    return 0;
  own_gva = bio_gva + guest->submitter.bio_end_io;
  if (kp_get_rule (peeker, &guest->submitter, own_gva)->kind != KP_BIO_IS_WRAPPED)
    return own_gva;
  for (int i = 1; i <= KP_MAX_WRAPPING_WORDS; i++)
    if (kp_find_rule (peeker, bio_gva - i * sizeof bio_gva) != 0)
      return bio_gva - i * sizeof bio_gva;
  return 0;
}

static __always_inline __u64
kp_peek_private (KpPeeker *peeker, __u64 ending_gva)
{
  return kp_peek (peeker, ending_gva + sizeof ending_gva);
}

/* A clone shares its original's vectors, or else is a flush as that is. */
__noinline int
kp_is_original (KpPeeker *peeker, __u64 gva, __u64 clone_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  __u64 vectors_gva;

  if (guest == NULL || gva == clone_gva ||
      kp_peek (peeker, gva + guest->submitter.bio_end_io) < KP_KERNEL_MAP_GVA)
    return false;
  vectors_gva = kp_peek (peeker, clone_gva + guest->submitter.bio_vectors);
  if (vectors_gva != 0)
    return kp_peek (peeker, gva + guest->submitter.bio_vectors) == vectors_gva;
  return (kp_peek_u32 (peeker, gva + guest->submitter.bio_flags) &
          (KP_REQUEST_PREFLUSH | KP_REQUEST_OP_MASK)) == (KP_REQUEST_PREFLUSH | KP_DISK_WRITE);
}

/* Device-mapper and RAID are modules, whose types aren't known, so a clone's padding is searched.
 * Returns: the bio that this one is a part or a clone of, itself if there is none, or 0. */
__noinline __u64
kp_find_parent_bio (KpPeeker *peeker, __u64 bio_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  const __u64 ending_gva = kp_find_ending (peeker, guest, bio_gva);
  const KpWaiterRule *rule =
      guest != NULL ? kp_get_rule (peeker, &guest->submitter, ending_gva) : NULL;

  if (rule == NULL || rule->kind < KP_PRIVATE_HAS_PARENT)
    return bio_gva;
  if (rule->kind == KP_PRIVATE_HAS_PARENT)
    return kp_peek_private (peeker, ending_gva) + rule->offset;
  for (int i = 1; i <= KP_MAX_CLONE_PADDING_WORDS; i++) {
    const __u64 gva = kp_peek (peeker, bio_gva - i * sizeof gva);

    if (kp_is_original (peeker, gva, bio_gva))
      return gva;
  }
  return 0;
}

/* @hashed picks the queue, and an entry there begins with the address that it waits on. */
__noinline __u64
kp_find_hashed_waiter (KpPeeker *peeker, const KpWaitTable *table, __u64 hashed, __u64 waited_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  const __u64 index = hashed * KP_GOLDEN_RATIO >> (64 - KP_WAIT_TABLE_BITS);
  __u64 list_gva, link_gva;

  if (guest == NULL || table == NULL)
    return 0;
  list_gva = link_gva = table->lists_gva + index * guest->submitter.wait_queue_size;
  for (int i = 0; i < KP_MAX_HASHED_WAITERS; i++) {
    link_gva = kp_peek (peeker, link_gva);
    if (link_gva == list_gva || link_gva == 0)
      break;
    if (kp_peek (peeker, link_gva - table->link) == waited_gva)
      return kp_peek (peeker, link_gva - table->link + table->task);
  }
  return 0;
}

/* Returns: the word that lies @offset from the first link of a list, or 0 if that is empty. */
static __always_inline __u64
kp_peek_first (KpPeeker *peeker, __u64 list_gva, __u64 offset)
{
  const __u64 first_gva = kp_peek (peeker, list_gva);

  return first_gva != list_gva ? kp_peek (peeker, first_gva + offset) : 0;
}

/* A completion lies on its task's stack, which tells that task before it has begun to wait. */
__noinline __u64
kp_find_bio_waiter (KpPeeker *peeker, __u64 bio_gva, __u64 running_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  const __u64 ending_gva = kp_find_ending (peeker, guest, bio_gva);
  const KpSubmitterLayout *layout;
  const KpWaiterRule *rule;
  __u64 private_gva;

  if (guest == NULL || ending_gva == 0)
    return 0;
  layout = &guest->submitter;
  rule = kp_get_rule (peeker, layout, ending_gva);
  private_gva = kp_peek_private (peeker, ending_gva);

  if (rule->kind == KP_PRIVATE_IS_UNKNOWN)
    return kp_find_hashed_waiter (peeker, &layout->bit_waiters,
                                  private_gva << KP_WAITED_WORD_SHIFT | KP_BUFFER_LOCK_BIT,
                                  private_gva);
  if (rule->kind == KP_PRIVATE_IS_TASK)
    return private_gva;
  if (rule->kind == KP_PRIVATE_HAS_TASK)
    return rule->is_waited == 0 || (__u8) kp_peek_u32 (peeker, private_gva + rule->is_waited)
               ? kp_peek (peeker, private_gva + rule->offset)
               : 0;
  if (rule->kind == KP_PRIVATE_IS_WAIT_QUEUE)
    return kp_peek_first (peeker, private_gva + layout->wait_queue_list,
                          (__u64) layout->bit_waiters.task - layout->bit_waiters.link);
  if (private_gva - kp_peek (peeker, running_gva + guest->task_stack) < guest->stack_size)
    return running_gva;
  return kp_peek_first (peeker, private_gva + layout->completion_waiters,
                        -(__u64) layout->waiter_link);
}

/* Returns: the next link. */
__noinline __u64
kp_weigh_waiter (KpPeeker *peeker, KpKin *kin, __u64 link_gva)
{
  __u64 waited_gva, place, distance;

  if (kin == NULL)
    return 0;
  waited_gva = kp_peek (peeker, link_gva - kin->table.link);
  if ((kp_peek (peeker, waited_gva + kin->key_offset) & kin->key_mask) == kin->key) {
    place = kp_peek (peeker, waited_gva + kin->place_offset);
    distance = place > kin->place ? place - kin->place : kin->place - place;
    if (distance < kin->distance) {
      kin->distance = distance;
      kin->task_gva = kp_peek (peeker, link_gva - kin->table.link + kin->table.task);
    }
  }
  return kp_peek (peeker, link_gva);
}

__noinline int
kp_weigh_queue (KpPeeker *peeker, KpKin *kin, __u64 index)
{
  __u64 list_gva, link_gva;

  if (kin == NULL)
    return 0;
  list_gva = kin->table.lists_gva + index * kin->queue_size;
  link_gva = kp_peek (peeker, kin->table.alias_gva + index * kin->queue_size);
  for (int i = 0; i < KP_MAX_HASHED_WAITERS && link_gva != list_gva && link_gva != 0; i++)
    link_gva = kp_weigh_waiter (peeker, kin, link_gva);
  return 0;
}

__noinline int
kp_weigh_queues (KpPeeker *peeker, KpKin *kin, __u64 first)
{
  for (int i = 0; i < KP_GROUP_SIZE; i++)
    kp_weigh_queue (peeker, kin, first + i);
  return 0;
}

/* Takes the key and the place from @waited_gva. */
static __always_inline __u64
kp_find_kin_waiter (KpPeeker *peeker, KpKin *kin, __u64 waited_gva)
{
  kin->key = kp_peek (peeker, waited_gva + kin->key_offset) & kin->key_mask;
  kin->place = kp_peek (peeker, waited_gva + kin->place_offset);
  kin->task_gva = 0;
  for (int i = 0; i < 1 << KP_WAIT_TABLE_BITS; i += KP_GROUP_SIZE)
    kp_weigh_queues (peeker, kin, i);
  return kin->task_gva;
}

__noinline __u64
kp_find_file (KpPeeker *peeker, __u64 files_gva, __u64 mapping_offset, __u64 mapping_gva)
{
  for (int i = 0; i < KP_GROUP_SIZE; i++) {
    const __u64 file_gva = kp_peek (peeker, files_gva + i * sizeof files_gva);

    if (kp_peek (peeker, file_gva + mapping_offset) == mapping_gva)
      return file_gva;
  }
  return 0;
}

/* Whether a task has the file whose pages belong to @mapping_gva open, in a KP_FILE_* @mode. */
__noinline int
kp_has_open (KpPeeker *peeker, __u64 task_gva, __u64 mapping_gva, __u32 mode)
{
  const KpGuestLayout *guest = kp_get_layout ();
  __u64 table_gva, files_gva, n_files, mapping_offset;

  if (guest == NULL)
    return false;
  table_gva = kp_peek (peeker, kp_peek (peeker, task_gva + guest->submitter.task_files) +
                                   guest->submitter.files_table);
  files_gva = kp_peek (peeker, table_gva + guest->submitter.table_files);
  n_files = kp_peek_u32 (peeker, table_gva + guest->submitter.table_size);
  mapping_offset = guest->submitter.file_mapping;
  for (__u64 i = 0; i < KP_MAX_OPEN_FILES && i < n_files; i += KP_GROUP_SIZE) {
    const __u64 file_gva =
        kp_find_file (peeker, files_gva + i * sizeof files_gva, mapping_offset, mapping_gva);

    if (file_gva != 0)
      return (kp_peek_u32 (peeker, file_gva + guest->submitter.file_mode) & mode) != 0;
  }
  return false;
}

/* Numbers a tree's nodes from 1, level by level. Returns: node @number, or 0. */
__noinline __u64
kp_find_tree_node (KpPeeker *peeker, __u64 root_gva, __u32 number)
{
  for (int level = KP_MAX_TREE_LEVELS - 1; level >= 0 && root_gva != 0; level--)
    if (number >> level > 1)
      root_gva =
          kp_peek (peeker, root_gva + (number >> level & 1 ? KP_RIGHT_CHILD : KP_LEFT_CHILD));
  return root_gva;
}

/* Returns: the address space of the area at @node_gva, if that has @hva's page at @index. */
__noinline __u64
kp_find_mapper (KpPeeker *peeker, __u64 node_gva, __u64 index, __u64 hva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  __u64 vma_gva, mm_gva, user_gva, table_gpa;
  const KpSubmitterLayout *layout;

  if (guest == NULL)
    return 0;
  layout = &guest->submitter;
  vma_gva = kp_peek (peeker, node_gva - layout->chain_node);
  mm_gva = kp_peek (peeker, vma_gva + layout->vma_mm);
  user_gva = kp_peek (peeker, vma_gva + layout->vma_start) +
             (index - kp_peek (peeker, vma_gva + layout->vma_index)) * KP_PAGE_SIZE;
  table_gpa = kp_peek (peeker, mm_gva + layout->mm_table) - guest->direct_map_gva;
  return kp_peeker_walk (
             peeker, (table_gpa & KP_PTE_ADDRESS_MASK) | (guest->paging & KP_PAGING_LEVELS_MASK),
             user_gva) == hva
             ? mm_gva
             : 0;
}

/* The tree has every area that may map the page. After a fork those are of several processes, and
 * their page tables tell whether only one of them does. */
__noinline __u64
kp_find_anonymous_owner (KpPeeker *peeker, __u64 anon_vma_gva, __u64 index, __u64 hva)
{
  const KpGuestLayout *guest = kp_get_layout ();
  __u64 root_gva, owner_mm_gva = 0;

  if (guest == NULL || guest->submitter.mm_owner == 0)
    return 0;
  root_gva = kp_peek (peeker, anon_vma_gva + guest->submitter.anon_vma_tree);
  for (__u32 number = 1; number < 2 << KP_MAX_TREE_LEVELS; number++) {
    const __u64 node_gva = kp_find_tree_node (peeker, root_gva, number);
    const __u64 mm_gva = node_gva != 0 ? kp_find_mapper (peeker, node_gva, index, hva) : 0;

    if ((node_gva != 0 && number >> KP_MAX_TREE_LEVELS != 0) ||
        (mm_gva != 0 && owner_mm_gva != 0 && mm_gva != owner_mm_gva))
      return 0;
    owner_mm_gva |= mm_gva;
  }
  return kp_peek (peeker, owner_mm_gva + guest->submitter.mm_owner);
}
