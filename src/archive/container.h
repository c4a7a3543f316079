/* The archive's framing: a profile as it was saved, and then compressed sections, in parts. There
 * is one part, and one more for each event of a perf.data that has several. */
#pragma once

#include "src/base/cursor.h"

#define KP_ARCHIVE_MAX_PARTS 64

/* In the order in which a part has them. The numbers are part of the format. */
typedef enum {
  KP_ARCHIVE_EVENT = 0, /* Its name. */
  KP_ARCHIVE_SAMPLES = 1,
  KP_ARCHIVE_NAMES = 2,
  KP_ARCHIVE_LISTINGS = 3,
  KP_N_ARCHIVE_SECTIONS,
} KpArchiveSection;

typedef struct _KpContainer KpContainer;

gboolean kp_archive_has_magic (GBytes *file);

/* Checks the framing, and unpacks nothing. Messages follow the file's name and a colon. */
KpContainer *kp_container_open (GBytes *file, GError **error);
void kp_container_free (KpContainer *self);

/* Returns: (transfer none) (nullable): NULL if it was made from a perf.data. */
GBytes *kp_container_get_profile (const KpContainer *self);

guint kp_container_count_parts (const KpContainer *self);

/* Returns: (transfer full) (nullable) */
GBytes *kp_container_unpack (const KpContainer *self, guint part, KpArchiveSection section,
                             GError **error);

/* Sets the one error for any damage. Returns: FALSE. */
gboolean kp_container_fail (GError **error);

typedef struct {
  GByteArray *file;
  guint64 unpacked_size;
} KpContainerWriter;

/* @profile: (nullable). Both fail only if the archive would be too large to read. The second
 * empties @bytes, for the next section. */
gboolean kp_container_begin (KpContainerWriter *self, GBytes *profile, GError **error);
gboolean kp_container_add (KpContainerWriter *self, KpArchiveSection section, GByteArray *bytes,
                           GError **error);

/* Returns: (transfer full): the archive. */
GBytes *kp_container_finish (KpContainerWriter *self);

void kp_container_writer_clear (KpContainerWriter *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpContainerWriter, kp_container_writer_clear)
