/* The ORC unwind tables of an x86-64 Linux kernel or module, in every format since Linux 4.14.
 * The bytes are untrusted: a table of nonsense gives nonsensical rules, but is safe to use. */
#pragma once

#include "src/unwind/kernel-walk.h"

#define KP_ORC_IP_SIZE 4
#define KP_ORC_ENTRY_SIZE 6

/* Each is named after the release that brought it. Distributions backport them. */
typedef enum {
  KP_ORC_FORMAT_4_14,
  KP_ORC_FORMAT_6_3, /* Adds the signal bit. */
  KP_ORC_FORMAT_6_4, /* Makes "undefined" and "end of stack" types of their own. */
  KP_ORC_FORMAT_7_1, /* Renumbers the registers. */
} KpOrcFormat;

typedef struct _KpOrcTable KpOrcTable;

/* Tells the format from the content of a whole kernel's .orc_unwind; its modules share it.
 * Returns: FALSE if @entries don't look like ORC. */
gboolean kp_orc_detect_format (GBytes *entries, KpOrcFormat *format);

/* @ips: the sorted .orc_unwind_ip, which lies at @ips_gva. @entries: .orc_unwind. */
KpOrcTable *kp_orc_table_new (KpOrcFormat format, guint64 ips_gva, GBytes *ips, GBytes *entries);
void kp_orc_table_free (KpOrcTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpOrcTable, kp_orc_table_free)

/* Returns: the rule in force at @gva, which the caller knows to lie in this table's code. */
KpKernelRule kp_orc_table_lookup (const KpOrcTable *self, guint64 gva);
