/* A file's PLT: the stubs that a linker adds, through which code calls a function whose address is
 * known only at run time. Each jumps through a slot, which a relocation fills. */
#pragma once

#include "src/symbols/elf-file.h"

/* What follows the name of a function in the name of its stub. */
#define KP_PLT_SUFFIX "@plt"

typedef struct {
  guint64 start;
  guint64 size;
  const char *import; /* (nullable): the symbol that it leads to. */
  guint64 chooser;    /* With no symbol: the address of the code that chooses where it leads. */
  gboolean is_shared; /* This is no one function's stub, but code that serves them all. */
} KpPltStub;

/* Returns: (transfer full): KpPltStubs that cover every PLT section. @file must outlive them. */
GArray *kp_elf_plt_list_stubs (const KpElfFile *file);

/* Finds the @start of the PLT section that holds @address, if the architecture's PLTs are known. */
gboolean kp_elf_plt_find_section (const KpElfFile *file, guint64 address, guint64 *start);
