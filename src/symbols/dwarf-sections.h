/* Gets the bytes of DWARF sections, however they are compressed, and gives libdw chosen ones. */
#pragma once

#include <elfutils/libdw.h>

#include "src/symbols/elf-file.h"

/* Unpacks each compressed DWARF section, for libdw: before elfutils 0.189 it skips those in zstd.
 */
gboolean kp_dwarf_sections_unpack (KpElfFile *file);

/* @name: as in ".debug_info", which also finds ".zdebug_info".
 * @index: which of the sections of that name, from 0.
 * Returns: its unpacked bytes, valid while @file lives; none if it is missing or damaged. */
KpCursor kp_dwarf_sections_read (KpElfFile *file, const char *name, guint index);

/* DWARF that is made of sections from anywhere, which are not copied. */
typedef struct _KpDwarfView KpDwarfView;

typedef struct {
  const char *name;
  KpCursor bytes;
} KpDwarfSection;

/* @like: gives the architecture. The sections' bytes must outlive the result.
 * Returns: (nullable): NULL if libdw has no use for them. */
KpDwarfView *kp_dwarf_view_new (const KpElfFile *like, const KpDwarfSection *sections,
                                guint n_sections);
void kp_dwarf_view_free (KpDwarfView *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpDwarfView, kp_dwarf_view_free)

Dwarf *kp_dwarf_view_get_dwarf (const KpDwarfView *self);
