/* Reads a program into memory. A mapping of it would follow the file if that were overwritten, and
 * raise SIGBUS if it were cut short. */
#pragma once

#include "src/symbols/elf-file.h"

/* Holds what naming and unwinding need: all the headers and unwind tables, but no other DWARF and
 * no data. Returns: (nullable): NULL for anything but an uncompressed ELF file. */
KpElfFile *kp_elf_file_copy (int fd);

/* Returns: (nullable): such a copy of the debug file that this machine has for @program. */
KpElfFile *kp_elf_file_copy_debug_file (const KpElfFile *program);
