#include "kvm/reader/linux/block-layout.h"

#include "kvm/reader/linux/layout.h"

/* Of the bio in a btrfs_dio_private, in Linux 6.1 and 6.2. A module's types aren't known. */
#define BTRFS_6_1_DIRECT_BIO 32

typedef struct {
  const KpKallsyms *symbols;
  const KpKernelTypes *types;
  KpMemory *memory;
  guint64 direct_map_gva;
} Kernel;

/* The kernel's binary lies in one piece, and BPF reads the direct map much faster. */
static guint64
find_direct_alias (const Kernel *kernel, const char *name)
{
  guint64 gpa;

  return kp_memory_translate (kernel->memory, kp_layout_find_symbol (kernel->symbols, name), &gpa)
             ? kernel->direct_map_gva + gpa
             : 0;
}

static gboolean
describe_requests (const Kernel *kernel, KpBlockLayout *layout)
{
  const KpWantedMember wanted[] = {
    { &layout->tags_bitmap, "blk_mq_tags", "bitmap_tags" },
    { &layout->tags_requests, "blk_mq_tags", "rqs" },
    { &layout->tags_reserved, "blk_mq_tags", "nr_reserved_tags" },
    { &layout->bitmap_words, "sbitmap_queue", "sb.map" },
    { &layout->bitmap_n_words, "sbitmap_queue", "sb.map_nr" },
    { &layout->bitmap_shift, "sbitmap_queue", "sb.shift" },
    { &layout->word_set, "sbitmap_word", "word" },
    { &layout->word_cleared, "sbitmap_word", "cleared" },
    { &layout->request_queue, "request", "q" },
    { &layout->request_state, "request", "state" },
    { &layout->request_flags, "request", "cmd_flags" },
    { &layout->request_sector, "request", "__sector" },
    { &layout->request_size, "request", "__data_len" },
    { &layout->request_start, "request", "start_time_ns" },
  };
  const KpKernelTypes *types = kernel->types;

  layout->cpu_bases_gva = find_direct_alias (kernel, "__per_cpu_offset");
  layout->n_cpus = MIN (
      kp_layout_read_variable (kernel->symbols, kernel->memory, "nr_cpu_ids", sizeof (guint32)),
      KP_MAX_VCPU_IDS);
  layout->word_size = kp_kernel_types_get_size (types, "sbitmap_word");
  layout->is_bitmap_apart = /* To 5.15. */
      kp_kernel_types_find_member (types, "blk_mq_tags", "bitmap_tags").size == sizeof (guint64);
  return kernel->direct_map_gva != 0 && layout->cpu_bases_gva != 0 &&
         kp_kernel_types_find_member (types, "disk_stats", "ios").offset ==
             offsetof (KpDiskStats, count) &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

static void
place_table (const Kernel *kernel, guint32 list_offset, const char *name, KpWaitTable *table)
{
  const guint64 gva = kp_layout_find_symbol (kernel->symbols, name);

  if (gva == 0)
    return;
  table->lists_gva = gva + list_offset;
  table->alias_gva = find_direct_alias (kernel, name) + list_offset;
}

static void
describe_submitters (const Kernel *kernel, KpSubmitterLayout *layout)
{
  const KpWantedMember wanted[] = {
    { &layout->request_bio, "request", "bio" },
    { &layout->request_hctx, "request", "mq_hctx" },
    { &layout->request_ctx, "request", "mq_ctx" },
    { &layout->request_flush_link, "request", "flush.list", "queuelist" },
    { &layout->ctx_cpu, "blk_mq_ctx", "cpu" },
    { &layout->hctx_flushes, "blk_mq_hw_ctx", "fq" },
    { &layout->flushes_lists, "blk_flush_queue", "flush_queue" },
    { &layout->bio_next, "bio", "bi_next" },
    { &layout->bio_flags, "bio", "bi_opf" },
    { &layout->bio_end_io, "bio", "bi_end_io" },
    { &layout->bio_private, "bio", "bi_private" },
    { &layout->bio_vectors, "bio", "bi_io_vec" },
    { &layout->bio_size, "bio", "bi_iter.bi_size" },
    { &layout->bio_index, "bio", "bi_iter.bi_idx" },
    { &layout->bio_done, "bio", "bi_iter.bi_bvec_done", "bi_iter.bi_offset" },
    { &layout->completion_waiters, "completion", "wait.task_list" },
    { &layout->waiter_link, "swait_queue", "task_list" },
    { &layout->task_sp, "task_struct", "thread.sp" },
    { &layout->task_on_cpu, "task_struct", "on_cpu" },
    { &layout->task_flags, "task_struct", "flags" },
    { &layout->task_files, "task_struct", "files" },
    { &layout->files_table, "files_struct", "fdt" },
    { &layout->table_size, "fdtable", "max_fds" },
    { &layout->table_files, "fdtable", "fd" },
    { &layout->file_mapping, "file", "f_mapping" },
    { &layout->file_mode, "file", "f_mode" },
    { &layout->page_mapping, "page", "mapping" },
    { &layout->page_index, "page", "index", "__folio_index" },
    { &layout->page_head, "page", "compound_head", "compound_info" },
    { &layout->page_private, "page", "private" },
    { &layout->anon_vma_tree, "anon_vma", "rb_root" },
    { &layout->chain_node, "anon_vma_chain", "rb" },
    { &layout->vma_mm, "vm_area_struct", "vm_mm" },
    { &layout->vma_start, "vm_area_struct", "vm_start" },
    { &layout->vma_index, "vm_area_struct", "vm_pgoff" },
    { &layout->mm_table, "mm_struct", "pgd" },
    { &layout->wait_queue_list, "wait_queue_head", "head" },
    { &layout->page_waiters.link, "wait_page_queue", "wait.entry" },
    { &layout->page_waiters.task, "wait_page_queue", "wait.private" },
    { &layout->bit_waiters.link, "wait_bit_queue_entry", "wq_entry.entry" },
    { &layout->bit_waiters.task, "wait_bit_queue_entry", "wq_entry.private" },
  };
  /* A kernel can be built without buffers, and without memory cgroups. */
  const KpWantedMember optional[] = {
    { &layout->buffer_page, "buffer_head", "b_folio", "b_page" },
    { &layout->buffer_device, "buffer_head", "b_bdev" },
    { &layout->buffer_block, "buffer_head", "b_blocknr" },
    { &layout->mm_owner, "mm_struct", "owner" },
  };
  const KpKernelTypes *types = kernel->types;

  if (!kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)))
    return;
  for (gsize i = 0; i < G_N_ELEMENTS (optional); i++)
    kp_kernel_types_find_offsets (types, &optional[i], 1);
  layout->page_size = kp_kernel_types_get_size (types, "page");
  layout->wait_queue_size = kp_kernel_types_get_size (types, "wait_queue_head");
  layout->writeback_flag = kp_layout_find_page_flag (types, "PG_writeback");
  layout->swap_flags = kp_layout_find_page_flag (types, "PG_swapcache") |
                       kp_layout_find_page_flag (types, "PG_swapbacked");
  place_table (kernel, layout->wait_queue_list, "page_wait_table", &layout->page_waiters);
  place_table (kernel, layout->wait_queue_list, "folio_wait_table", &layout->page_waiters);
  place_table (kernel, layout->wait_queue_list, "bit_wait_table", &layout->bit_waiters);
  layout->pages_gva =
      kp_layout_read_variable (kernel->symbols, kernel->memory, "vmemmap_base", sizeof (guint64));
}

gboolean
kp_block_layout_describe (KpGuestLayout *layout, const KpKallsyms *symbols,
                          const KpKernelTypes *types, KpMemory *memory)
{
  const Kernel kernel = { symbols, types, memory, layout->direct_map_gva };

  if (!describe_requests (&kernel, &layout->block))
    return FALSE;
  describe_submitters (&kernel, &layout->submitter);
  return TRUE;
}

void
kp_block_layout_describe_waiters (KpSubmitterLayout *layout, const KpKallsyms *symbols,
                                  const KpKernelTypes *types, const KpModuleList *modules)
{
  const KpWaiterRule iomap = {
    0, KP_PRIVATE_HAS_TASK,
    kp_kernel_types_find_member (types, "iomap_dio", "submit.waiter").offset,
    kp_kernel_types_find_member (types, "iomap_dio", "wait_for_completion").offset
  };
  const struct {
    const char *end_io;
    KpWaiterRule rule;
  } rules[] = {
    { "bio_chain_endio", { .kind = KP_PRIVATE_HAS_PARENT } },
    { "clone_endio", { .kind = KP_BIO_IS_CLONE } },
    { "md_end_clone_io", { .kind = KP_BIO_IS_CLONE } },
    { "md_end_io_acct", { .kind = KP_BIO_IS_CLONE } },
    { "submit_bio_wait_endio", { .kind = KP_PRIVATE_IS_COMPLETION } },
    { "bio_wait_end_io", { .kind = KP_PRIVATE_IS_COMPLETION } },
    { "xlog_bio_end_io", { .kind = KP_PRIVATE_IS_WAIT_QUEUE } },
    { "blkdev_bio_end_io_simple", { .kind = KP_PRIVATE_IS_TASK } },
    { "blkdev_bio_end_io",
      { 0, KP_PRIVATE_HAS_TASK,
        kp_kernel_types_find_member (types, "blkdev_dio", "waiter").offset } },
    { "iomap_dio_bio_end_io", iomap },
    { "btrfs_simple_end_io", { .kind = KP_BIO_IS_WRAPPED } },
    { "btrfs_orig_write_end_io", { .kind = KP_BIO_IS_WRAPPED } },
    { "btrfs_dio_end_io", iomap },
    { "btrfs_end_dio_bio", { 0, KP_PRIVATE_HAS_PARENT, BTRFS_6_1_DIRECT_BIO } },
    { "btrfs_end_empty_barrier", { .kind = KP_PRIVATE_IS_COMPLETION } },
  };

  G_STATIC_ASSERT (G_N_ELEMENTS (rules) < KP_MAX_WAITER_RULES);
  for (gsize i = 0; i < G_N_ELEMENTS (rules); i++) {
    KpWaiterRule *rule = &layout->waiters[i + 1];

    *rule = rules[i].rule;
    rule->end_io_gva = kp_layout_find_symbol (symbols, rules[i].end_io);
    if (rule->end_io_gva == 0 && modules != NULL)
      rule->end_io_gva = kp_module_list_find_symbol (modules, rules[i].end_io);
  }
}
