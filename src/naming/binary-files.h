/* What the files of one mapping know about its frames: names, source lines and code. */
#pragma once

#include "src/naming/origins.h"
#include "src/profile/profile.h"
#include "src/symbols/elf-symbols.h"
#include "src/symbols/source-map.h"

typedef struct _KpBinaryFiles KpBinaryFiles;

/* @origins must outlive it. Returns: (nullable): NULL if no file of @frame's mapping is found. */
KpBinaryFiles *kp_binary_files_open (KpSymbolOrigins *origins, const KpProfile *profile,
                                     const KpFrame *frame);
void kp_binary_files_free (KpBinaryFiles *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpBinaryFiles, kp_binary_files_free)

guint kp_binary_files_get_machine (const KpBinaryFiles *self);

/* Finds @frame's address in the files. Fails wherever that is in doubt. */
gboolean kp_binary_files_place (KpBinaryFiles *self, const KpFrame *frame, guint64 *address);

/* Returns: (transfer none) (nullable) */
const KpElfFunction *kp_binary_files_find_function (KpBinaryFiles *self, guint64 address);

/* As kp_source_map_lookup(). */
guint kp_binary_files_find_source (KpBinaryFiles *self, guint64 address,
                                   KpSourceLevel levels[KP_SOURCE_MAX_LEVELS]);

/* As kp_source_map_get_flaw(). */
const KpSourceFlaw *kp_binary_files_get_flaw (const KpBinaryFiles *self);

/* As kp_source_map_fits_text(), once kp_binary_files_find_source() has found any. */
gboolean kp_binary_files_fits_text (KpBinaryFiles *self, guint64 start, guint64 end,
                                    const char *path, char *const *lines);

/* Returns: the latest that it can have been built, since 1970; 0 if that isn't known. */
guint64 kp_binary_files_get_built_at (const KpBinaryFiles *self);

/* Returns: the bytes from @address on; none if only a debug file was found. */
KpCursor kp_binary_files_read_code (KpBinaryFiles *self, guint64 address);
