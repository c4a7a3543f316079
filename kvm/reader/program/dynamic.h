/* Where a partly resident ELF file's dynamic section says that its tables are. It is read from the
 * file, so no loader has relocated it. */
#pragma once

#include "kvm/reader/program/paged-elf.h"

/* Each is empty if the file has none, or if it can't be found. */
typedef struct {
  KpSegment symbols;
  KpSegment versions;
  KpSegment strings;
  KpSegment plt_relocations;
  KpSegment relocations; /* Without the relative ones that lead them, which name no symbol. */
} KpDynamic;

KpDynamic kp_dynamic_read (const KpPagedElf *elf);
