/* Takes archives apart and puts them together again, so that a test can change a section without
 * breaking its checksum. */
#pragma once

#include "src/archive/archive.h"

/* Returns: (transfer full): a section of the first part. */
GByteArray *archive_file_unpack (GBytes *file, KpArchiveSection section);

/* Returns: (transfer full): the first part of @file, with @bytes as its @section. */
GBytes *archive_file_replace (GBytes *file, KpArchiveSection section, KpCursor bytes);

/* Returns: (transfer full) (nullable): its profile, with its names, if all its sections are sound.
 */
KpProfile *archive_file_read (GBytes *file, GError **error);

/* Returns: (transfer full) (nullable): what annotate prints for @function, or NULL if it fails. */
char *archive_file_annotate (GBytes *file, const char *function);
