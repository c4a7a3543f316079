/* Rules from a partly resident .eh_frame. One takes only an FDE and its CIE. */
#pragma once

#include "kvm/reader/program/paged-elf.h"

/* Finds the entries of .eh_frame_hdr on both sides of @address. */
gboolean kp_eh_frame_find_function (const KpPagedElf *elf, guint64 address,
                                    KpAddressRange *function);

KpTableAnswer kp_eh_frame_find_rule (const KpPagedElf *elf, guint64 address, KpFrameRule *rule);
