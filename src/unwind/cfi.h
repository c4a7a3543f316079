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

/* Where a register of the caller's is. */
typedef enum {
  KP_PLACE_UNDEFINED,
  KP_PLACE_UNCHANGED,
  KP_PLACE_SAVED, /* At an offset from the CFA. */
  KP_PLACE_MOVED, /* In another register, whose number is given as the offset. */
  KP_PLACE_COMPLEX,
} KpCfiPlace;

/* Registers have DWARF's numbers in both. The second fails if the CFA takes an expression. */
KpCfiPlace kp_cfi_locate_register (Dwarf_Frame *frame, int number, gint32 *offset);
gboolean kp_cfi_locate_cfa (Dwarf_Frame *frame, guint64 *number, gint32 *offset);

/* @tables may be NULL in both.
 * Returns: (transfer full) (nullable): the table's whole row, for free(). */
Dwarf_Frame *kp_cfi_find_frame (Dwarf_CFI *tables, guint64 address);

KpUnwindRule kp_cfi_derive_rule (Dwarf_CFI *tables, const KpArch *arch, guint64 address);
