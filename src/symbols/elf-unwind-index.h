/* The sorted index in .eh_frame_hdr, which tells where functions start when no symbol does. */
#pragma once

#include <dwarf.h>

#include "src/symbols/elf-file.h"

/* Its first word: the version, and the encodings that every linker uses. */
#define KP_UNWIND_INDEX_HEADER                                                                     \
  (1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |                           \
   (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24)

/* Its entries are pairs of 32-bit offsets from @base. */
typedef struct {
  guint64 base;
  guint64 address;
  guint32 n_entries; /* 0 if the file has no index. */
  KpCursor entries;
} KpUnwindIndex;

/* @file must outlive the result. */
KpUnwindIndex kp_unwind_index_read (const KpElfFile *file);

/* Finds the last entry that starts at or below @address, which need not reach that far.
 * @next: (optional): where the one after it starts, or G_MAXUINT64. */
gboolean kp_unwind_index_find (const KpUnwindIndex *self, guint64 address, guint64 *start,
                               guint64 *next);
