/* Finds the .dwp and .dwo files of one program. A unit of another build is never returned. */
#pragma once

#include "src/symbols/split-unit.h"

typedef struct _KpSplitFiles KpSplitFiles;

/* @root: the folder that stands for the recorded system's root, or "". This machine's own is
 * searched after it. @path: where the program was on that system. */
KpSplitFiles *kp_split_files_new (const char *root, const char *path);
void kp_split_files_free (KpSplitFiles *self);

/* Returns: (transfer full) (nullable): as kp_split_unit_new(), from any file that has it. */
KpSplitUnit *kp_split_files_find_unit (KpSplitFiles *self, KpElfFile *program, Dwarf_Die *skeleton);
