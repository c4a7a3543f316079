/* Reads many words of the guest's kernel in one go. Nearly all lie in its direct map, which needs
 * no page tables, and in the same one of KVM's slots. */
#pragma once

#include "kvm/probe/bpf/layout.bpf.h"

/* It serves for one run of a program, since the slots may change. */
typedef struct _KpPeeker {
  __u64 kvm;
  KpPaging paging;
  __u64 direct_map_gva;
  __u64 direct_map_size;
  KpSlot slot;
} KpPeeker;

__u64 kp_peeker_walk (KpPeeker *peeker, KpPaging paging, __u64 gva);
__u64 kp_peek (KpPeeker *peeker, __u64 gva);

static __always_inline void
kp_peeker_open (KpPeeker *self, const KpProbedVm *vm, const KpGuestLayout *layout)
{
  self->kvm = vm->kvm;
  self->paging = layout->paging;
  self->direct_map_gva = layout->direct_map_gva;
  self->direct_map_size = layout->direct_map_size;
  self->slot.size = 0;
}

/* Returns: (nullable): the layout, if the current task's guest may be read and has disks. */
static __always_inline const KpGuestLayout *
kp_peeker_init (KpPeeker *self)
{
  const KpProbedVm *vm = kp_get_vm ();
  const KpGuestLayout *layout = kp_get_layout ();

  if (vm == NULL || layout == NULL || vm->is_opaque || layout->block.n_disks == 0)
    return NULL;
  kp_peeker_open (self, vm, layout);
  return layout;
}

/* As kp_gpa_to_hva(). */
static __always_inline __u64
kp_peeker_find_physical (KpPeeker *self, __u64 gpa)
{
  return kp_place_gpa (self->kvm, &self->slot, gpa);
}

/* As kp_gva_to_hva(), for tables that may be a process's. */
__noinline __u64
kp_peeker_walk (KpPeeker *peeker, KpPaging paging, __u64 gva)
{
  return peeker != NULL ? kp_walk_tables (peeker->kvm, &peeker->slot, paging, gva) : 0;
}

/* Returns: the word at @gva, which must be the kernel's and aligned; or 0. */
__noinline __u64
kp_peek (KpPeeker *peeker, __u64 gva)
{
  __u64 hva, word = 0;

  if (peeker == NULL || gva % sizeof word != 0 || (__s64) gva >= 0)
    return 0;
  hva = gva - peeker->direct_map_gva < peeker->direct_map_size
            ? kp_peeker_find_physical (peeker, gva - peeker->direct_map_gva)
            : kp_peeker_walk (peeker, peeker->paging, gva);
  kp_read_qemu_number (&word, sizeof word, hva);
  return word;
}

static __always_inline __u64
kp_peek_cpu_base (KpPeeker *peeker, const KpBlockLayout *block, __u64 cpu)
{
  return kp_peek (peeker, block->cpu_bases_gva + cpu * sizeof (__u64));
}

#include "kvm/wire/mapping-scan.h"
#include "kvm/wire/queue-scan.h"

/* Defines the function NAME, which calls STEP, a global function, for as long as that returns true,
 * but at most 16,384 times. It returns whether that sufficed. The verifier sees only 128 calls in
 * each of two functions. */
#define KP_DEFINE_LOOP(name, step, Type)                                                           \
  int name##_stride (Type *state);                                                                 \
  __noinline int name##_stride (Type *state)                                                       \
  {                                                                                                \
    for (int i = 0; i < 128; i++)                                                                  \
      if (!step (state))                                                                           \
        return false;                                                                              \
    return true;                                                                                   \
  }                                                                                                \
  static __always_inline bool name (Type *state)                                                   \
  {                                                                                                \
    for (int i = 0; i < 128; i++)                                                                  \
      if (!name##_stride (state))                                                                  \
        return true;                                                                               \
    return false;                                                                                  \
  }
