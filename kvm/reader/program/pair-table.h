/* Searches a sorted table of functions, of which pages may be missing. .eh_frame_hdr and Go's table
 * both hold pairs of 32-bit numbers: where a function starts, and where it is described. */
#pragma once

#include "kvm/reader/program/paged-elf.h"

typedef struct {
  guint64 address;
  guint32 n_pairs;
  guint64 base; /* What the starts are counted from. */
} KpPairTable;

typedef struct {
  KpAddressRange range;  /* Up to the next start, or to the end of the segment. */
  guint64 value_address; /* Of the pair's second number. */
} KpPair;

/* Finds the last pair that starts at or below @address, in its segment of code. Fails unless that
 * start and the next are both in memory. */
gboolean kp_pair_table_find (const KpPairTable *self, const KpPagedElf *elf, guint64 address,
                             KpPair *pair);
