/* Goes through the executable mappings of a guest's process in the order of their addresses, for
 * BPF and for the reader. Linux keeps them in a maple tree, or before 6.1 in a red-black tree and a
 * list. Nothing is locked, so a scan may meet a tree that is changing, and then stops short. */
#pragma once

#include "kvm/wire/peek.h"

/* In task_struct.flags. */
#define KP_TASK_EXITS 0x4
#define KP_TASK_IS_KERNELS 0x200000

#define KP_AREA_EXECUTES 4 /* In vm_flags. */

/* In f_mode. Of the files that a process can map, only those beneath an overlay have it. */
#define KP_FILE_UNCOUNTED (1 << 29)

/* A pointer to a maple node has its type in the low byte. The node holds its parent, its pivots and
 * then its slots. A pivot is the last address of its slot. */
#define KP_MAPLE_NODE_MASK (~0xffull)
#define KP_MAPLE_TYPE_SHIFT 3
#define KP_MAPLE_TYPE_MASK 15
#define KP_MAPLE_LEAF 1
#define KP_MAPLE_BRANCH_WITH_GAPS 3
#define KP_MAPLE_PIVOTS 15
#define KP_MAPLE_PIVOTS_WITH_GAPS 9

#define KP_RB_RIGHT 8
#define KP_RB_LEFT 16

/* Begin with all zero but the first three. */
typedef struct {
  __u64 mm_gva;
  __u64 next_gva; /* All below it has been seen. The scan is complete once that is @end_gva. */
  __u64 end_gva;
  __u64 is_in_tree;
  __u64 node;
  __u64 slot, last_gva; /* Of a maple node. */
  __u64 area_gva;       /* The next in the list. */
  KpCodeMapping mapping;
} KpMappingScan;

static __always_inline __u64
kp_mix (__u64 hash, __u64 value)
{
  return ((hash << 5 | hash >> 59) ^ value) * KP_GOLDEN_RATIO;
}

/* Returns: a number that changes when the file is written, or its inode is used for another. */
static __always_inline __u64
kp_peek_stamp (KpPeeker *peeker, const KpProgramLayout *layout, __u64 cache_gva)
{
  const __u64 inode_gva = kp_peek (peeker, cache_gva + layout->cache_inode);
  __u64 stamp = 0;

  for (int i = 0; i < KP_N_STAMP_PARTS; i++)
    stamp = kp_mix (stamp, kp_peek_u32 (peeker, inode_gva + layout->inode_stamp[i]));
  return stamp;
}

static __always_inline void
kp_peek_file (KpPeeker *peeker, const KpProgramLayout *layout, __u64 file_gva, KpGuestFile *file)
{
  __u64 path_gva = file_gva + layout->file_path;

  *file = (KpGuestFile){ 0 };
  if (file_gva == 0)
    return;
  if (layout->file_overlay_path != 0 &&
      (kp_peek_u32 (peeker, file_gva + layout->file_mode) & KP_FILE_UNCOUNTED))
    path_gva = file_gva + layout->file_overlay_path;
  file->mount_gva = kp_peek (peeker, path_gva);
  file->dentry_gva = kp_peek (peeker, path_gva + sizeof path_gva);
  file->cache_gva = kp_peek (peeker, file_gva + layout->file_cache);
  file->stamp = kp_peek_stamp (peeker, layout, file->cache_gva);
}

/* Returns: the kernfs_node of a task's cgroup. */
static __always_inline __u64
kp_peek_cgroup (KpPeeker *peeker, const KpProgramLayout *layout, __u64 task_gva)
{
  const __u64 set_gva = kp_peek (peeker, task_gva + layout->task_cgroups);

  return kp_peek (peeker,
                  kp_peek (peeker, set_gva + layout->cgroups_unified) + layout->cgroup_node);
}

/* Fills in which program a task runs. Returns: whether it has one. */
static __always_inline int
kp_peek_program (KpPeeker *peeker, const KpProgramLayout *layout, __u64 task_gva,
                 KpSnapshotProgram *program)
{
  const __u32 flags = kp_peek_u32 (peeker, task_gva + layout->task_flags);
  const __u64 mm_gva = kp_peek (peeker, task_gva + layout->task_mm);

  program->task_gva = task_gva;
  if ((flags & KP_TASK_IS_KERNELS) || (mm_gva == 0 && !(flags & KP_TASK_EXITS)))
    return 0;

  /* Until execve() has loaded the new program, the registers are those of the old one. */
  if (mm_gva == 0 || kp_peek (peeker, mm_gva + layout->mm_code_end) == 0) {
    program->state = KP_PROGRAM_GONE;
    return 0;
  }
  program->state = KP_PROGRAM_NO_STACK;
  program->mm_gva = mm_gva;
  program->mm_id = kp_peek (peeker, mm_gva + layout->mm_id);
  program->n_code_pages = kp_peek (peeker, mm_gva + layout->mm_code_pages);
  program->first_sp = kp_peek (peeker, mm_gva + layout->mm_first_sp);
  program->vdso_gva = kp_peek (peeker, mm_gva + layout->mm_vdso);
  program->vdso_image_gva = kp_peek (peeker, mm_gva + layout->mm_vdso_image);
  kp_peek_file (peeker, layout, kp_peek (peeker, mm_gva + layout->mm_file), &program->file);
  if (layout->task_cgroups != 0) {
    program->cgroup_gva = kp_peek_cgroup (peeker, layout, task_gva);
    program->cgroup_id = kp_peek (peeker, program->cgroup_gva + layout->node_id);
  }
  return 1;
}

/* Each of the two kinds of step leaves in @area_gva the vm_area_struct that it has come to. */

/* At the end of a leaf it starts again from the root, and so needs no stack. */
static __always_inline KpScanStep
kp_scan_maple_slot (KpMappingScan *self, KpPeeker *peeker, __u64 *area_gva)
{
  const __u64 type = self->node >> KP_MAPLE_TYPE_SHIFT & KP_MAPLE_TYPE_MASK;
  const __u64 n_pivots =
      type == KP_MAPLE_BRANCH_WITH_GAPS ? KP_MAPLE_PIVOTS_WITH_GAPS : KP_MAPLE_PIVOTS;
  const __u64 slot = self->slot++;
  const __u64 pivot_gva = (self->node & KP_MAPLE_NODE_MASK) + (1 + slot) * sizeof (__u64);
  __u64 last_gva, entry;

  if (type < KP_MAPLE_LEAF || type > KP_MAPLE_BRANCH_WITH_GAPS || slot > n_pivots)
    return KP_SCAN_DONE;
  last_gva = slot < n_pivots ? kp_peek (peeker, pivot_gva) : 0;
  if (last_gva == 0)
    last_gva = self->last_gva;
  if (last_gva < self->next_gva)
    return KP_SCAN_GOES_ON;

  entry = kp_peek (peeker, pivot_gva + n_pivots * sizeof (__u64));
  if (type != KP_MAPLE_LEAF) {
    self->node = entry;
    self->slot = 0;
    self->last_gva = last_gva;
    return KP_SCAN_GOES_ON;
  }
  self->is_in_tree = last_gva < self->last_gva;
  self->next_gva = last_gva < self->end_gva ? last_gva + 1 : self->end_gva;
  *area_gva = entry;
  return entry != 0 ? KP_SCAN_HAS_ONE : KP_SCAN_GOES_ON;
}

/* The tree leads to the first area, and the list to the others. */
static __always_inline KpScanStep
kp_scan_listed_area (KpMappingScan *self, const KpProgramLayout *layout, KpPeeker *peeker,
                     __u64 *area_gva)
{
  const __u64 gva = self->node != 0 ? self->node - layout->area_node : self->area_gva;
  const __u64 end_gva = gva != 0 ? kp_peek (peeker, gva + layout->area_end) : self->end_gva;

  if (self->node != 0) {
    if (end_gva > self->next_gva)
      self->area_gva = gva;
    self->node =
        kp_peek (peeker, self->node + (end_gva > self->next_gva ? KP_RB_LEFT : KP_RB_RIGHT));
    return KP_SCAN_GOES_ON;
  }
  if (end_gva <= self->next_gva)
    return KP_SCAN_DONE;
  self->next_gva = end_gva < self->end_gva ? end_gva : self->end_gva;
  if (gva == 0)
    return KP_SCAN_DONE;
  self->area_gva = kp_peek (peeker, gva + layout->area_next);
  *area_gva = gva;
  return KP_SCAN_HAS_ONE;
}

static __always_inline KpScanStep
kp_scan_mappings (KpMappingScan *self, const KpProgramLayout *layout, KpPeeker *peeker)
{
  KpCodeMapping *mapping = &self->mapping;
  __u64 area_gva = 0;
  KpScanStep step;

  if (self->next_gva >= self->end_gva)
    return KP_SCAN_DONE;
  if (!self->is_in_tree) {
    self->is_in_tree = 1;
    self->node = kp_peek (peeker, self->mm_gva + layout->mm_areas);
    self->slot = 0;
    self->last_gva = ~0ull;
    return self->node != 0 ? KP_SCAN_GOES_ON : KP_SCAN_DONE;
  }

  step = layout->area_next != 0 ? kp_scan_listed_area (self, layout, peeker, &area_gva)
                                : kp_scan_maple_slot (self, peeker, &area_gva);
  if (step != KP_SCAN_HAS_ONE)
    return step;
  if (!(kp_peek (peeker, area_gva + layout->area_flags) & KP_AREA_EXECUTES) ||
      kp_peek (peeker, area_gva + layout->area_mm) != self->mm_gva)
    return KP_SCAN_GOES_ON;
  mapping->start_gva = kp_peek (peeker, area_gva + layout->area_start);
  mapping->end_gva = kp_peek (peeker, area_gva + layout->area_end);
  mapping->first_page = kp_peek (peeker, area_gva + layout->area_first_page);
  kp_peek_file (peeker, layout, kp_peek (peeker, area_gva + layout->area_file), &mapping->file);
  return KP_SCAN_HAS_ONE;
}
