/* Machine code as text, through capstone. */
#pragma once

#include "src/base/cursor.h"

typedef struct _KpDisassembler KpDisassembler;

/* Returns: (nullable): NULL if this build of capstone doesn't know @elf_machine. */
KpDisassembler *kp_disassembler_new (guint elf_machine);
void kp_disassembler_free (KpDisassembler *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpDisassembler, kp_disassembler_free)

/* Moves @code past the instruction at @address. Returns: (transfer full) (nullable): NULL at the
 * end, and where it can't be told how long the instruction is. */
char *kp_disassembler_next (KpDisassembler *self, KpCursor *code, guint64 address);
