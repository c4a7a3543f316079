/* Works out where a kernel keeps its processes' mappings and their files. */
#pragma once

#include "kvm/reader/linux/layout.h"

/* What only the reader follows. A __u32 named after a member is its offset. */
typedef struct {
  guint64 pages_gva;
  guint64 uptodate_flag; /* In page.flags. */
  __u32 page_size, page_cache, page_index, page_head;
  __u32 cache_pages, branch_shift, branch_slots;
  __u32 inode_size;
  __u32 dentry_parent, dentry_name, dentry_inode;
  __u32 mount_public, mount_root, mount_parent, mount_point;
  __u32 node_count, node_parent, node_name;
  __u32 mm_users, mm_arguments, mm_arguments_end;
  __u32 image_bytes, image_size;
} KpLookupLayout;

/* @layout must have its tasks and its direct map. Returns: whether programs can be read. */
gboolean kp_program_layout_describe (KpGuestLayout *layout, KpLookupLayout *lookup,
                                     const KpKallsyms *symbols, const KpKernelTypes *types,
                                     KpMemory *memory);
