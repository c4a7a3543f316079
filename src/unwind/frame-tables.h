/* A file's unwind tables: .eh_frame, with or without its index, and .debug_frame for the code that
 * this leaves out. Go has only the latter, as has C built with -fno-asynchronous-unwind-tables. */
#pragma once

#include <elfutils/libdw.h>

#include "src/symbols/elf-unwind-index.h"

typedef struct _KpFrameTables KpFrameTables;

typedef struct {
  Dwarf_CFI *table;    /* NULL if none covers the address. */
  guint64 start;       /* Of the code that the entry covers; the address itself if unknown. */
  gboolean is_indexed; /* The file's index leads to it. */
} KpTableEntry;

/* @file must outlive the result. @debug: (nullable): its debug file, which need not. */
KpFrameTables *kp_frame_tables_new (KpElfFile *file, KpElfFile *debug);
void kp_frame_tables_free (KpFrameTables *self);

const KpUnwindIndex *kp_frame_tables_get_index (const KpFrameTables *self);

KpTableEntry kp_frame_tables_find (const KpFrameTables *self, guint64 address);
