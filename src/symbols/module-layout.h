/* Gives the sections of a kernel module addresses, which its file lacks. */
#pragma once

#include "src/symbols/elf-file.h"

/* Where a module is put. libdwfl takes an address of 0 to mean that there is none. */
#define KP_MODULE_BASE 0x10000

/* Puts the code where the kernel's loader would, counting from KP_MODULE_BASE, and the rest after
 * it. Returns: for how many bytes that is certain; later code can be found only by its section. */
guint64 kp_module_lay_out (KpElfFile *module);
