/* One ELF file: where its segments go, what identifies it, and its bytes.
 * An address here is the file's own, as the linker gave it. */
#pragma once

#include <libelf.h>

#include "src/base/cursor.h"

typedef struct _KpElfFile KpElfFile;

/* Both return NULL for anything but an ELF file. The descriptor is not kept. */
KpElfFile *kp_elf_file_new_for_fd (int fd);
KpElfFile *kp_elf_file_new_for_image (const void *image, gsize size);

/* Returns: (nullable): the installed debug file with the same build ID as @self. */
KpElfFile *kp_elf_file_open_debug_file (const KpElfFile *self);

void kp_elf_file_free (KpElfFile *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpElfFile, kp_elf_file_free)

Elf *kp_elf_file_get_elf (const KpElfFile *self);
guint64 kp_elf_file_get_entry (const KpElfFile *self);

/* Returns: (transfer none) (nullable): lower-case hex. */
const char *kp_elf_file_get_build_id (const KpElfFile *self);

/* Finds the address of the code at @file_offset. */
gboolean kp_elf_file_place_code (const KpElfFile *self, guint64 file_offset, guint64 *address);

/* Returns: the bytes from @address to its segment's end; none if it isn't in the file. */
KpCursor kp_elf_file_get_bytes (const KpElfFile *self, guint64 address);

/* Finds the address of the first segment of @type. */
gboolean kp_elf_file_find_segment (const KpElfFile *self, guint type, guint64 *address);
