/* One of a guest's ELF files, of which only some pages are in its memory.
 *
 * An address is the file's own, as the linker gave it. While the header can't be read, or is not
 * that of an x86-64 file, it is the offset in the file. */
#pragma once

#include "kvm/reader/x86/frame-rule.h"
#include "src/symbols/elf-symbols.h"

typedef struct _KpBinary KpBinary;

/* Returns: (transfer none) (nullable): a whole page of the file, valid until the next call. */
typedef const guint8 *(*KpGetPage) (gpointer data, guint64 index);

typedef struct {
  guint64 start;
  guint64 end;
} KpAddressRange;

typedef enum {
  KP_TABLE_SILENT, /* It is not in memory, doesn't cover the address, or takes more than a rule. */
  KP_TABLE_RULE,
  KP_TABLE_OUTERMOST,
} KpTableAnswer;

/* Reads only the header. The symbols are read when first needed. */
KpBinary *kp_binary_new (KpGetPage get_page, gpointer data, guint64 file_size);
void kp_binary_free (KpBinary *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpBinary, kp_binary_free)

gboolean kp_binary_has_header (const KpBinary *self);

/* Returns: (transfer none) (nullable) */
const char *kp_binary_get_build_id (const KpBinary *self);

/* Returns: the entry point, or 0. */
guint64 kp_binary_get_entry (const KpBinary *self);

/* Finds the address of the code at @file_offset. Fails outside the segments of code. */
gboolean kp_binary_place_code (const KpBinary *self, guint64 file_offset, guint64 *address);

/* Returns: the segment of code that holds @address; an empty range if none does. */
KpAddressRange kp_binary_find_segment (const KpBinary *self, guint64 address);

/* Returns: how many bytes from @address on, up to @size, are in its segment and in memory. */
gsize kp_binary_read (KpBinary *self, guint64 address, void *buffer, gsize size);

/* Returns: (transfer none) (nullable): the function that covers @address, with a demangled name.
 * It lives as long as @self. */
const KpElfFunction *kp_binary_find_symbol (KpBinary *self, guint64 address);

/* For code that no symbol covers. Returns: from the end of the symbol below it to the start of the
 * one above, within its segment. */
KpAddressRange kp_binary_find_gap (KpBinary *self, guint64 address);

/* Finds the two entries of .eh_frame_hdr between which @address lies. That needs no .eh_frame. */
gboolean kp_binary_find_indexed (KpBinary *self, guint64 address, KpAddressRange *function);

KpTableAnswer kp_binary_find_rule (KpBinary *self, guint64 address, KpFrameRule *rule);

/* Returns: about how many bytes it has allocated. */
gsize kp_binary_get_weight (const KpBinary *self);
