/* What one mapped ELF file knows about an address in it: its name and how to reach its caller. */
#pragma once

#include "src/profile/frame.h"
#include "src/symbols/elf-unwind-index.h"
#include "src/unwind/cfi.h"

typedef struct _KpCodeFile KpCodeFile;

typedef struct {
  KpUnwindRule rule;
  KpFrame frame;          /* [coroutine], if a coroutine's stack starts here. */
  const KpCodeFile *file; /* (nullable) */
  guint64 load_bias;      /* Run-time address minus the file's. */
  gboolean is_data;       /* It lies beside the file's code, so no call returns there. */
  gboolean is_indexed;    /* Its rule is in the table that the file's index leads to. */
} KpCodeSite;

/* @elf: (transfer full). @debug: (nullable): its debug file, which is not needed afterwards. */
KpCodeFile *kp_code_file_new (KpElfFile *elf, KpElfFile *debug);

KpCodeFile *kp_code_file_ref (KpCodeFile *self);
void kp_code_file_unref (KpCodeFile *self);

const KpElfFile *kp_code_file_get_elf (const KpCodeFile *self);
const KpUnwindIndex *kp_code_file_get_index (const KpCodeFile *self);

/* As kp_cfi_find_frame(). */
Dwarf_Frame *kp_code_file_find_frame (const KpCodeFile *self, guint64 address);

/* Finds where the direct call goes that returns to @return_address, if there is one. */
gboolean kp_code_file_find_callee (const KpCodeFile *self, guint64 return_address, guint64 *target);

/* Fills in @site's rule and frame, all but the path. For a caller, @address is the byte before the
 * return address, since a call that never returns may be its function's last instruction. */
void kp_code_file_describe (const KpCodeFile *self, guint64 address, gboolean is_caller,
                            KpCodeSite *site);
