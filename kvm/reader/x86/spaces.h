/* Tells a guest's address spaces apart by their page tables, where its processes can't be read. */
#pragma once

#include "kvm/reader/x86/memory.h"

typedef struct _KpSpaces KpSpaces;

typedef struct {
  char *name;    /* Such as "space-1aa000", after its top table. */
  char *program; /* (nullable): the caller may set it, and it is freed with the space. */
} KpSpace;

/* @memory must outlive it. */
KpSpaces *kp_spaces_new (KpMemory *memory);
void kp_spaces_free (KpSpaces *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSpaces, kp_spaces_free)

/* A system that guards against Meltdown gives a process two top tables, which are one space here.
 * Returns: (transfer none): valid until the next call. */
KpSpace *kp_spaces_find (KpSpaces *self, KpPaging paging);

/* Windows keeps its own top table early in RAM, with an entry that points back at the table.
 * Returns: such tables, of @n_levels, that map @gva; or 0. It changes the tables of @memory. */
KpPaging kp_spaces_search_for_kernel (KpMemory *memory, guint n_levels, guint64 gva);
