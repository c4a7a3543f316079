/* Names the call chain that the host's kernel unwound for itself, and judges its ending. */
#pragma once

#include "src/arch/arch.h"
#include "src/symbols/kallsyms.h"
#include "src/unwind/stack-end.h"

typedef KpFrame (*KpLocateKernelCode) (gpointer data, guint64 address);

typedef struct {
  KpFrame frame;
  guint64 address; /* 0 for none. */
  gboolean is_root;
  gboolean is_interrupt_entry;
} KpKernelSite;

/* What was lately found out about addresses. Zero it whenever their names may have changed. */
typedef struct {
  KpKernelSite sites[2048];
} KpKernelMemo;

typedef struct {
  const KpArch *arch;
  KpLocateKernelCode locate;
  gpointer data;
  gboolean has_names;       /* Without them, an ending can't be judged. */
  guint64 entry_text_start; /* Code that begins a stack, whatever its name; may be empty. */
  guint64 entry_text_end;
  KpKernelMemo *memo; /* (nullable) */
} KpKernelNames;

/* @symbols: (nullable): must outlive the result. Without them, frames are bare addresses. */
KpKernelNames kp_kernel_names_from_symbols (const KpArch *arch, KpKallsyms *symbols);

/* Appends to @frames, of KpFrame. Both it and @addresses run from the leaf. */
KpStackEnd kp_kernel_chain_name (const KpKernelNames *self, const guint64 *addresses,
                                 guint n_addresses, GArray *frames);
