/* Rules from a partly resident .eh_frame. One takes only an FDE and its CIE.
 *
 * Most of the table's pages never come into memory, and it is dear to learn that one hasn't. So a
 * page that was missing is taken to be so for a number of lookups. */
#pragma once

#include "kvm/reader/program/paged-elf.h"

#define KP_EH_FRAME_RETRY_INTERVAL 256

typedef struct _KpEhFrame KpEhFrame;

/* @elf must outlive it. */
KpEhFrame *kp_eh_frame_new (const KpPagedElf *elf);
void kp_eh_frame_free (KpEhFrame *self);

/* Finds the entries of .eh_frame_hdr on both sides of @address. */
gboolean kp_eh_frame_find_function (KpEhFrame *self, guint64 address, KpAddressRange *function);

KpTableAnswer kp_eh_frame_find_rule (KpEhFrame *self, guint64 address, KpFrameRule *rule);

/* Returns: how many bytes it has allocated. */
gsize kp_eh_frame_get_weight (const KpEhFrame *self);
