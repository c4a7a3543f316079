/* What the files of one mapping know about its frames: names, source lines and code. */
#pragma once

#include "src/naming/sources.h"
#include "src/profile/profile.h"
#include "src/symbols/elf-symbols.h"
#include "src/symbols/source-map.h"

typedef struct _KpImage KpImage;

/* @sources must outlive it. Returns: (nullable): NULL if no file of @frame's mapping is found. */
KpImage *kp_image_open (KpSources *sources, const KpProfile *profile, const KpFrame *frame);
void kp_image_free (KpImage *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpImage, kp_image_free)

guint kp_image_get_machine (const KpImage *self);

/* Finds @frame's address in the files. Fails wherever that is in doubt. */
gboolean kp_image_place (KpImage *self, const KpFrame *frame, guint64 *address);

/* Returns: (transfer none) (nullable) */
const KpElfFunction *kp_image_find_function (KpImage *self, guint64 address);

/* As kp_source_map_lookup(). */
guint kp_image_find_source (KpImage *self, guint64 address,
                            KpSourceLevel levels[KP_SOURCE_MAX_LEVELS]);

/* As kp_source_map_fits_text(), once kp_image_find_source() has found any. */
gboolean kp_image_fits_text (KpImage *self, guint64 start, guint64 end, const char *path,
                             char *const *lines);

/* Returns: the latest that it can have been built, since 1970; 0 if that isn't known. */
guint64 kp_image_get_built_at (const KpImage *self);

/* Returns: the bytes from @address on; none if only a debug file was found. */
KpCursor kp_image_read_code (KpImage *self, guint64 address);
