/* One ELF file: where its segments go, what identifies it, and its bytes.
 * An address here is the file's own, as the linker gave it. */
#pragma once

#include <gelf.h>

#include "src/base/cursor.h"

typedef struct _KpElfFile KpElfFile;

/* These return NULL for anything but an ELF file, compressed or not. libelf may write to @binary.
 * The descriptor is not kept, and a path that is no regular file is not opened. */
KpElfFile *kp_elf_file_new (GBytes *binary);
KpElfFile *kp_elf_file_new_for_fd (int fd);
KpElfFile *kp_elf_file_new_for_path (const char *path);

/* Returns: (nullable): the file at @path, if it has @build_id. */
KpElfFile *kp_elf_file_new_if_built_as (const char *path, const char *build_id);

KpElfFile *kp_elf_file_ref (KpElfFile *self);
void kp_elf_file_unref (KpElfFile *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpElfFile, kp_elf_file_unref)

Elf *kp_elf_file_get_elf (const KpElfFile *self);
const GElf_Ehdr *kp_elf_file_get_header (const KpElfFile *self);
GBytes *kp_elf_file_get_binary (const KpElfFile *self);

/* Returns: (transfer none) (nullable): lower-case hex. */
const char *kp_elf_file_get_build_id (const KpElfFile *self);

/* Returns: as kp_file_get_written_at(); 0 unless it was opened from a file. */
guint64 kp_elf_file_get_written_at (const KpElfFile *self);

/* Finds the address of the code at @file_offset. */
gboolean kp_elf_file_place_code (const KpElfFile *self, guint64 file_offset, guint64 *address);

/* Whether a loader would have mapped this file's code at @file_offset from @start to @end. */
gboolean kp_elf_file_could_be_mapped (const KpElfFile *self, guint64 file_offset, guint64 start,
                                      guint64 end);

/* Whether @address holds instructions. Some linkers put constants into the segment of the code. */
gboolean kp_elf_file_has_code_at (const KpElfFile *self, guint64 address);

/* Returns: the bytes from @address to the end of its segment, or in a module of its section; none
 * if it isn't in the file. */
KpCursor kp_elf_file_get_bytes (const KpElfFile *self, guint64 address);

/* Finds the address of the first segment of @type. */
gboolean kp_elf_file_find_segment (const KpElfFile *self, guint type, guint64 *address);

/* Steps to the section after @section, or with NULL to the first; @name is never NULL.
 * Returns: (nullable) */
Elf_Scn *kp_elf_file_next_section (const KpElfFile *self, Elf_Scn *section, GElf_Shdr *header,
                                   const char **name);

gboolean kp_elf_file_find_section (const KpElfFile *self, const char *name, GElf_Shdr *header);

/* Returns: a section's bytes as they are stored; none if the file doesn't hold them. */
KpCursor kp_elf_file_read_section (const KpElfFile *self, const GElf_Shdr *header);

/* From now on libelf gives @bytes, which are borrowed, as the data of @section. */
void kp_elf_section_set_bytes (Elf_Scn *section, KpCursor bytes);

/* The same for a section of @self, which keeps @contents. libdw may write to them. */
void kp_elf_file_replace_section (KpElfFile *self, Elf_Scn *section, GBytes *contents);
