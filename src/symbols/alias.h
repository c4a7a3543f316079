/* Chooses which of a function's several names is shown. */
#pragma once

#include "src/symbols/elf-symbols.h"

typedef struct {
  KpElfFunction function;
  guint obscurity;
} KpAlias;

/* @name is borrowed, and has its version cut off. @version is from .gnu.version, or 0. */
KpAlias kp_alias_rate (char *name, const GElf_Sym *entry, GElf_Versym version);

/* Orders two KpAliases by their start, and then with the better name first. */
int kp_alias_compare (gconstpointer left, gconstpointer right);
