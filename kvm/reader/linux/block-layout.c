#include "kvm/reader/linux/block-layout.h"

#define MAX_BLOCK_DEVICES 1024
#define POINTER_SIZE sizeof (guint64)

typedef struct {
  KpBlockLayout *layout;
  const KpKallsyms *symbols;
  const KpKernelTypes *types;
  KpMemory *memory;
} Kernel;

static KpMember
member (const Kernel *kernel, const char *type, const char *path)
{
  return kp_kernel_types_find_member (kernel->types, type, path);
}

static guint64
read_member (const Kernel *kernel, guint64 gva, const char *type, const char *path)
{
  const KpMember found = member (kernel, type, path);

  return gva != 0 && found.size > 0
             ? kp_memory_read_number (kernel->memory, gva + found.offset, found.size)
             : 0;
}

static guint64
find_symbol (const Kernel *kernel, const char *name)
{
  guint64 gva;

  return kp_kallsyms_find (kernel->symbols, name, &gva) ? gva : 0;
}

static guint64
read_variable (const Kernel *kernel, const char *name)
{
  return kp_memory_read_number (kernel->memory, find_symbol (kernel, name), POINTER_SIZE);
}

static gboolean
find_offsets (const Kernel *kernel)
{
  KpBlockLayout *layout = kernel->layout;
  const gboolean has_flush_list = member (kernel, "request", "flush.list").size > 0; /* To 6.4. */
  const gboolean has_index = member (kernel, "page", "index").size > 0;
  const struct {
    __u32 *offset;
    const char *type;
    const char *path;
  } wanted[] = {
    { &layout->word_set, "sbitmap_word", "word" },
    { &layout->word_cleared, "sbitmap_word", "cleared" },
    { &layout->request_state, "request", "state" },
    { &layout->request_flags, "request", "cmd_flags" },
    { &layout->request_sector, "request", "__sector" },
    { &layout->request_bio, "request", "bio" },
    { &layout->request_hctx, "request", "mq_hctx" },
    { &layout->request_flush_link, "request", has_flush_list ? "flush.list" : "queuelist" },
    { &layout->hctx_flushes, "blk_mq_hw_ctx", "fq" },
    { &layout->flushes_lists, "blk_flush_queue", "flush_queue" },
    { &layout->bio_next, "bio", "bi_next" },
    { &layout->bio_end_io, "bio", "bi_end_io" },
    { &layout->bio_private, "bio", "bi_private" },
    { &layout->bio_vectors, "bio", "bi_io_vec" },
    { &layout->bio_size, "bio", "bi_iter.bi_size" },
    { &layout->bio_index, "bio", "bi_iter.bi_idx" },
    { &layout->bio_done, "bio", "bi_iter.bi_bvec_done" },
    { &layout->completion_waiters, "completion", "wait.task_list" },
    { &layout->waiter_link, "swait_queue", "task_list" },
    { &layout->task_sp, "task_struct", "thread.sp" },
    { &layout->task_on_cpu, "task_struct", "on_cpu" },
    { &layout->page_mapping, "page", "mapping" },
    { &layout->page_index, "page", has_index ? "index" : "__folio_index" },
    { &layout->page_head, "page", "compound_head" },
    { &layout->anon_vma_tree, "anon_vma", "rb_root" },
    { &layout->chain_node, "anon_vma_chain", "rb" },
    { &layout->vma_mm, "vm_area_struct", "vm_mm" },
    { &layout->vma_start, "vm_area_struct", "vm_start" },
    { &layout->vma_index, "vm_area_struct", "vm_pgoff" },
    { &layout->mm_table, "mm_struct", "pgd" },
    { &layout->page_waiters.link, "wait_page_queue", "wait.entry" },
    { &layout->page_waiters.task, "wait_page_queue", "wait.private" },
    { &layout->bit_waiters.link, "wait_bit_queue_entry", "wq_entry.entry" },
    { &layout->bit_waiters.task, "wait_bit_queue_entry", "wq_entry.private" },
  };
  gint32 writeback_bit;

  for (gsize i = 0; i < G_N_ELEMENTS (wanted); i++) {
    const KpMember found = member (kernel, wanted[i].type, wanted[i].path);

    if (found.size == 0)
      return FALSE;
    *wanted[i].offset = found.offset;
  }
  layout->mm_owner = member (kernel, "mm_struct", "owner").offset; /* Only with memory cgroups. */
  layout->word_size = kp_kernel_types_get_size (kernel->types, "sbitmap_word");
  layout->page_size = kp_kernel_types_get_size (kernel->types, "page");
  layout->wait_queue_size = kp_kernel_types_get_size (kernel->types, "wait_queue_head");
  if (kp_kernel_types_find_constant (kernel->types, "pageflags", "PG_writeback", &writeback_bit))
    layout->writeback_flag = 1ull << (writeback_bit & 63);
  return TRUE;
}

static void
find_waiters (const Kernel *kernel)
{
  const KpMember device_waiter = member (kernel, "blkdev_dio", "waiter");
  const KpMember file_waiter = member (kernel, "iomap_dio", "submit.waiter");
  const guint32 list = member (kernel, "wait_queue_head", "head").offset;
  const KpWaiterRule rules[KP_MAX_WAITER_RULES] = {
    { find_symbol (kernel, "submit_bio_wait_endio"), KP_PRIVATE_IS_COMPLETION },
    { find_symbol (kernel, "bio_wait_end_io"), KP_PRIVATE_IS_COMPLETION },
    { find_symbol (kernel, "end_bio_bh_io_sync"), KP_PRIVATE_IS_BUFFER },
    { find_symbol (kernel, "blkdev_bio_end_io_simple"), KP_PRIVATE_IS_TASK },
    { find_symbol (kernel, "blkdev_bio_end_io"), KP_PRIVATE_HAS_TASK, device_waiter.offset },
    { find_symbol (kernel, "iomap_dio_bio_end_io"), KP_PRIVATE_HAS_TASK, file_waiter.offset,
      member (kernel, "iomap_dio", "wait_for_completion").offset },
  };
  KpBlockLayout *layout = kernel->layout;

  for (gsize i = 0; i < G_N_ELEMENTS (rules); i++)
    layout->waiters[i] = rules[i];
  layout->chained_end_io_gva = find_symbol (kernel, "bio_chain_endio");
  layout->page_waiters.lists_gva =
      MAX (find_symbol (kernel, "folio_wait_table"), find_symbol (kernel, "page_wait_table")) +
      list;
  layout->bit_waiters.lists_gva = find_symbol (kernel, "bit_wait_table") + list;
}

static void
add_queue (const Kernel *kernel, guint64 disk_gva, guint64 tags_gva)
{
  const KpMember held = member (kernel, "blk_mq_tags", "bitmap_tags"); /* A pointer, to 5.15. */
  const guint64 bitmap_gva = held.size == POINTER_SIZE
                                 ? read_member (kernel, tags_gva, "blk_mq_tags", "bitmap_tags")
                                 : tags_gva + held.offset;
  KpBlockLayout *layout = kernel->layout;

  layout->queues[layout->n_queues++] = (KpBlockQueue){
    .disk_gva = disk_gva,
    .words_gva = read_member (kernel, bitmap_gva, "sbitmap_queue", "sb.map"),
    .requests_gva =
        read_member (kernel, tags_gva, "blk_mq_tags", "rqs") +
        read_member (kernel, tags_gva, "blk_mq_tags", "nr_reserved_tags") * POINTER_SIZE,
    .n_words = read_member (kernel, bitmap_gva, "sbitmap_queue", "sb.map_nr"),
    .word_shift = read_member (kernel, bitmap_gva, "sbitmap_queue", "sb.shift"),
  };
}

/* A loop device's request would pass for the one that it turns into. */
static gboolean
is_loop (const Kernel *kernel, guint64 gendisk_gva)
{
  const guint64 loop_major = 7;

  return read_member (kernel, gendisk_gva, "gendisk", "major") == loop_major;
}

/* Partitions share their disk's tags, and so do the disks of one SCSI controller. */
static void
add_device (const Kernel *kernel, guint64 device_gva, GHashTable *seen_sets)
{
  const guint64 gendisk_gva = read_member (kernel, device_gva, "block_device", "bd_disk");
  const guint64 queue_gva = read_member (kernel, gendisk_gva, "gendisk", "queue");
  const guint64 set_gva = read_member (kernel, queue_gva, "request_queue", "tag_set");
  const guint64 n_queues = read_member (kernel, set_gva, "blk_mq_tag_set", "nr_hw_queues");
  const guint64 all_tags_gva = read_member (kernel, set_gva, "blk_mq_tag_set", "tags");

  if (is_loop (kernel, gendisk_gva) || !g_hash_table_add (seen_sets, GSIZE_TO_POINTER (set_gva)))
    return;
  for (guint64 i = 0; i < n_queues && kernel->layout->n_queues < KP_MAX_BLOCK_QUEUES; i++)
    add_queue (
        kernel, set_gva,
        kp_memory_read_number (kernel->memory, all_tags_gva + i * POINTER_SIZE, POINTER_SIZE));
}

/* Each block device is allocated together with an inode of one hidden file system. */
static void
add_devices (const Kernel *kernel)
{
  const guint64 list_gva = read_variable (kernel, "blockdev_superblock") +
                           member (kernel, "super_block", "s_inodes").offset;
  const guint32 link_offset = member (kernel, "bdev_inode", "vfs_inode.i_sb_list").offset;
  g_autoptr (GHashTable) seen_sets = g_hash_table_new (NULL, NULL);
  guint64 link_gva = list_gva;

  for (guint i = 0; i < MAX_BLOCK_DEVICES; i++) {
    link_gva = kp_memory_read_number (kernel->memory, link_gva, POINTER_SIZE);
    if (link_gva == list_gva || link_gva == 0)
      break;
    add_device (kernel, link_gva - link_offset, seen_sets);
  }
}

void
kp_block_layout_describe (KpBlockLayout *layout, const KpKallsyms *symbols,
                          const KpKernelTypes *types, KpMemory *memory)
{
  const Kernel kernel = { layout, symbols, types, memory };

  *layout = (KpBlockLayout){ .direct_map_gva = read_variable (&kernel, "page_offset_base"),
                             .pages_gva = read_variable (&kernel, "vmemmap_base") };
  if (layout->pages_gva == 0 || !find_offsets (&kernel))
    return;
  find_waiters (&kernel);
  add_devices (&kernel);
}
