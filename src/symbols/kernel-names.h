/* What the name of a Linux kernel symbol says about it. */
#pragma once

#include <glib.h>

/* The rank of data, and of the linker's marks around a stretch of code. */
#define KP_RANK_NO_FUNCTION 0

/* @type: nm's letter. Returns: a rank; of several names for one address, show the highest. */
guint8 kp_kernel_name_rank (char type, const char *name);

/* Whether @name is an assembler's mark inside a function, which neither starts nor ends one. */
gboolean kp_kernel_name_is_label (const char *name);

/* Whether @module is kallsyms' heading for generated code, such as BPF programs. */
gboolean kp_kernel_name_is_pseudo_module (const char *module);
