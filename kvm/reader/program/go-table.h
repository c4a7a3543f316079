/* The functions of a program built with Go 1.18 or later, from its pclntab. Its runtime reads that
 * table, so it is in memory far more often than .symtab. */
#pragma once

#include "kvm/reader/program/pair-table.h"

typedef struct {
  KpPairTable functions; /* Empty if there is no table. The last pair only marks the end. */
  guint64 end;
  KpSegment names;
} KpGoTable;

/* Reads nothing of a file that isn't Go's. */
KpGoTable kp_go_table_find (const KpPagedElf *elf);

gboolean kp_go_table_find_function (const KpGoTable *self, const KpPagedElf *elf, guint64 address,
                                    KpPair *function);

/* Returns: (transfer full) (nullable) */
char *kp_go_table_read_name (const KpGoTable *self, const KpPagedElf *elf, const KpPair *function);
