/* With -gsplit-dwarf, a program keeps only a skeleton of each unit: its addresses and its lines.
 * The rest is in a .dwo file, or in a .dwp file that packs many. This joins the two halves.
 *
 * libdw can join them too, but it opens whatever is at the path that the skeleton names, and before
 * elfutils 0.191 it reads no .dwp file. */
#pragma once

#include <elfutils/libdw.h>

#include "src/symbols/elf-file.h"

typedef struct _KpSplitUnit KpSplitUnit;

/* Returns: (transfer none) (nullable): the name of @unit's .dwo file, if it is a skeleton. */
const char *kp_skeleton_get_file_name (Dwarf_Die *unit);

/* @skeleton is a unit of @program, which must outlive the result.
 * Returns: (nullable): its other half, if @file has the unit with that very ID. */
KpSplitUnit *kp_split_unit_new (KpElfFile *program, Dwarf_Die *skeleton, KpElfFile *file);
void kp_split_unit_free (KpSplitUnit *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSplitUnit, kp_split_unit_free)

Dwarf_Die *kp_split_unit_get_die (KpSplitUnit *self);

/* As dwarf_ranges(), which here knows nothing of the skeleton that the ranges count from. */
ptrdiff_t kp_split_unit_next_range (const KpSplitUnit *self, Dwarf_Die *die, ptrdiff_t next,
                                    Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
