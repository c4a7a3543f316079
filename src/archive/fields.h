/* Reads the fields of an archive's sections. The first bad field fails the whole section, and every
 * read after it gives a harmless blank, so a decoder checks only before it uses what it has read.
 */
#pragma once

#include "src/profile/frame.h"
#include "src/profile/gap.h"

typedef struct {
  KpCursor bytes;
  gboolean has_failed;
} KpFields;

/* Fails the section unless @holds. Returns: whether the section is still sound. */
gboolean kp_fields_require (KpFields *self, gboolean holds);

guint64 kp_fields_read_number (KpFields *self, guint64 max);

/* These borrow from the section. The second gives NULL for an empty string. */
const char *kp_fields_read_string (KpFields *self);
const char *kp_fields_read_optional (KpFields *self);
KpFrame kp_fields_read_frame (KpFields *self);
KpGap kp_fields_read_gap (KpFields *self);

/* A list has a 1 before each item, and a 0 at its end. Returns: whether an item follows. */
gboolean kp_fields_next_item (KpFields *self);

void kp_fields_begin_item (GByteArray *out);
void kp_fields_end_list (GByteArray *out);

/* Writes a list of the KpGaps in @gaps. */
void kp_fields_write_gaps (GByteArray *out, const GArray *gaps);

/* Writes a list of the keys and values in @tree, which are strings. The values are nullable. */
void kp_fields_write_pairs (GByteArray *out, GTree *tree);

/* Writes or reads a string for which NULL and "" differ. */
void kp_fields_write_nullable (GByteArray *out, const char *text);
const char *kp_fields_read_nullable (KpFields *self);
