/* The sorted index in .eh_frame_hdr, which tells where functions start when no symbol does. */
#pragma once

#include "src/symbols/elf-file.h"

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
