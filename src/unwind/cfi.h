/* A file's unwind tables, boiled down through libdw to one small rule for each code address. */
#pragma once

#include <elfutils/libdw.h>

#include "src/arch/arch.h"

typedef enum {
  KP_CFI_NONE,      /* No table covers the address. */
  KP_CFI_FROM_SP,   /* The caller's stack pointer, the CFA, is ours plus @cfa_offset. */
  KP_CFI_FROM_FP,   /* It is the frame pointer plus @cfa_offset. */
  KP_CFI_OUTERMOST, /* There is no caller. */
  KP_CFI_COMPLEX,   /* It takes a full DWARF interpreter: signal frames, the PLT, longjmp. */
  KP_CFI_SIGRETURN, /* A signal frame that no table describes. */
} KpCfiKind;

typedef struct {
  KpCfiKind kind;
  gboolean is_signal_frame; /* The caller was interrupted, and has no return address. */
  gboolean returns_by_link; /* The return address is still in its register. */
  gint32 cfa_offset;
  gint32 return_offset; /* From the CFA. */
  gint32 fp_offset;     /* From the CFA; 0 if the frame pointer was left alone. */
} KpUnwindRule;

/* @tables may be NULL in both.
 * Returns: (transfer full) (nullable): the table's whole row, for free(). */
Dwarf_Frame *kp_cfi_find_frame (Dwarf_CFI *tables, guint64 address);

KpUnwindRule kp_cfi_derive_rule (Dwarf_CFI *tables, const KpArch *arch, guint64 address);
