/* What an archive's sections hold, as docs/formats.md describes it. Each reader returns
 * (transfer full) whatever it has read, which is good only if @fields hasn't failed. */
#pragma once

#include "src/analysis/lister.h"
#include "src/archive/fields.h"
#include "src/naming/names.h"

/* The samples of a perf.data, once they are unwound. That needs the programs, and its stack bytes
 * may hold secrets, so an archive doesn't keep the perf.data itself. */
void kp_archive_write_samples (GByteArray *out, const KpProfile *profile);
KpProfile *kp_archive_read_samples (KpFields *fields);

void kp_archive_write_names (GByteArray *out, const KpNames *names);
KpNames *kp_archive_read_names (KpFields *fields);

/* What an archive holds only on request. */
typedef struct {
  gboolean has_guest_code;
  gboolean has_source;
} KpArchiveExtras;

void kp_archive_write_listings (GByteArray *out, KpLister *lister, KpArchiveExtras extras);

/* Returns: as kp_listing_table_new(). */
GHashTable *kp_archive_read_listings (KpFields *fields);
