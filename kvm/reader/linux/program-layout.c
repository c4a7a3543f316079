#include "kvm/reader/linux/program-layout.h"

#include "src/unwind/kernel-walk.h"

/* What a kernel that is built for FRED leaves free at the top of each task's stack. */
#define FRED_PADDING 16

static gboolean
describe_processes (const KpKernelTypes *types, KpProgramLayout *layout)
{
  const KpWantedMember wanted[] = {
    { &layout->task_flags, "task_struct", "flags" },
    { &layout->task_mm, "task_struct", "mm" },
    { &layout->task_fs_base, "task_struct", "thread.fsbase" },
    { &layout->mm_id, "mm_struct", "context.ctx_id" },
    { &layout->mm_table, "mm_struct", "pgd" },
    { &layout->mm_areas, "mm_struct", "mm_mt.ma_root", "mm_rb" },
    { &layout->mm_code_pages, "mm_struct", "exec_vm" },
    { &layout->mm_code_end, "mm_struct", "end_code" },
    { &layout->mm_first_sp, "mm_struct", "start_stack" },
    { &layout->mm_file, "mm_struct", "exe_file" },
    { &layout->mm_vdso, "mm_struct", "context.vdso" },
    { &layout->mm_vdso_image, "mm_struct", "context.vdso_image" },
    { &layout->area_start, "vm_area_struct", "vm_start" },
    { &layout->area_end, "vm_area_struct", "vm_end" },
    { &layout->area_mm, "vm_area_struct", "vm_mm" },
    { &layout->area_flags, "vm_area_struct", "vm_flags", "flags" },
    { &layout->area_first_page, "vm_area_struct", "vm_pgoff" },
    { &layout->area_file, "vm_area_struct", "vm_file" },
    { &layout->file_mode, "file", "f_mode" },
    { &layout->file_cache, "file", "f_mapping" },
    { &layout->file_path, "file", "f_path" },
    { &layout->cache_inode, "address_space", "host" },
    { &layout->inode_stamp[0], "inode", "i_ino" },
    { &layout->inode_stamp[1], "inode", "i_generation" },
    { &layout->inode_stamp[2], "inode", "i_size" },
  };
  /* Linux 6.11 split the time of the last write into two members. */
  const KpWantedMember times[][2] = {
    { { &layout->inode_stamp[3], "inode", "i_mtime_sec" },
      { &layout->inode_stamp[4], "inode", "i_mtime_nsec" } },
    { { &layout->inode_stamp[3], "inode", "i_mtime.tv_sec", "__i_mtime.tv_sec" },
      { &layout->inode_stamp[4], "inode", "i_mtime.tv_nsec", "__i_mtime.tv_nsec" } },
  };

  layout->area_node = kp_kernel_types_find_member (types, "vm_area_struct", "vm_rb").offset;
  layout->area_next = kp_kernel_types_find_member (types, "vm_area_struct", "vm_next").offset;
  layout->file_overlay_path =
      kp_kernel_types_find_member (types, "backing_file", "user_path").offset;
  return kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)) &&
         (kp_kernel_types_find_offsets (types, times[0], G_N_ELEMENTS (times[0])) ||
          kp_kernel_types_find_offsets (types, times[1], G_N_ELEMENTS (times[1])));
}

static gboolean
describe_lookups (const KpKernelTypes *types, KpLookupLayout *layout)
{
  const KpWantedMember wanted[] = {
    { &layout->page_cache, "page", "mapping" },
    { &layout->page_index, "page", "index", "__folio_index" },
    { &layout->page_head, "page", "compound_head", "compound_info" },
    { &layout->cache_pages, "address_space", "i_pages.xa_head" },
    { &layout->branch_shift, "xa_node", "shift" },
    { &layout->branch_slots, "xa_node", "slots" },
    { &layout->inode_size, "inode", "i_size" },
    { &layout->dentry_parent, "dentry", "d_parent" },
    { &layout->dentry_name, "dentry", "d_name.name" },
    { &layout->dentry_inode, "dentry", "d_inode" },
    { &layout->mount_public, "mount", "mnt" },
    { &layout->mount_root, "mount", "mnt.mnt_root" },
    { &layout->mount_parent, "mount", "mnt_parent" },
    { &layout->mount_point, "mount", "mnt_mountpoint" },
    { &layout->mm_users, "mm_struct", "mm_users" },
    { &layout->mm_arguments, "mm_struct", "arg_start" },
    { &layout->mm_arguments_end, "mm_struct", "arg_end" },
    { &layout->image_bytes, "vdso_image", "data" },
    { &layout->image_size, "vdso_image", "size" },
  };

  layout->page_size = kp_kernel_types_get_size (types, "page");
  layout->uptodate_flag = kp_layout_find_page_flag (types, "PG_uptodate");
  return layout->page_size != 0 && layout->uptodate_flag != 0 &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

/* A kernel can be built without them, so the offset that says so comes last. */
static void
describe_cgroups (const KpKernelTypes *types, KpProgramLayout *layout, KpLookupLayout *lookup)
{
  const KpWantedMember wanted[] = {
    { &lookup->node_count, "kernfs_node", "count" },
    { &lookup->node_parent, "kernfs_node", "parent", "__parent" },
    { &lookup->node_name, "kernfs_node", "name" },
    { &layout->node_id, "kernfs_node", "id" },
    { &layout->cgroup_node, "cgroup", "kn" },
    { &layout->cgroups_unified, "css_set", "dfl_cgrp" },
    { &layout->task_cgroups, "task_struct", "cgroups" },
  };

  kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

gboolean
kp_program_layout_describe (KpGuestLayout *layout, KpLookupLayout *lookup,
                            const KpKallsyms *symbols, const KpKernelTypes *types, KpMemory *memory)
{
  KpProgramLayout *program = &layout->program;

  lookup->pages_gva = kp_layout_read_variable (symbols, memory, "vmemmap_base", sizeof (guint64));
  if (!layout->has_tasks || layout->direct_map_gva == 0 || lookup->pages_gva == 0 ||
      !describe_processes (types, program) || !describe_lookups (types, lookup))
    return FALSE;
  describe_cgroups (types, program, lookup);
  program->interrupted = kp_layout_find_symbol (symbols, "__irq_regs");
  if (program->interrupted == 0)
    program->interrupted = kp_layout_find_symbol (symbols, "irq_regs");
  program->timer_entry_gva = kp_layout_find_symbol (symbols, "asm_sysvec_apic_timer_interrupt");
  program->saved_depth = KP_PT_REGS_SIZE;
  if (kp_layout_find_symbol (symbols, "asm_fred_entrypoint_user") != 0)
    program->saved_depth += FRED_PADDING;
  return TRUE;
}
