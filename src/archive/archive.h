/* One file with a recording and all that debug files say about it, so that its reports are the same
 * on any machine. It may come from anyone. Messages follow the file's name and a colon. */
#pragma once

#include "src/archive/container.h"
#include "src/archive/sections.h"
#include "src/profile/load.h"

typedef struct _KpArchive KpArchive;

/* @event: (nullable): as for kp_perf_data_import(). The loaders below give that event's part. */
KpArchive *kp_archive_open (GBytes *file, const char *event, GError **error);
void kp_archive_free (KpArchive *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpArchive, kp_archive_free)

/* Returns: (transfer none) (nullable): the profile's file, unless it was made from a perf.data. */
GBytes *kp_archive_get_profile_file (const KpArchive *self);

/* Returns: (transfer none): the name of each part's event. The first part is what no --event gives;
 * the others, if there are any, are all that it can choose. */
const GPtrArray *kp_archive_get_events (const KpArchive *self);

/* These return (transfer full) (nullable). The profile is as it was before it gained its names. */
KpProfile *kp_archive_load_profile (const KpArchive *self, const KpLoadOptions *options,
                                    GError **error);
KpNames *kp_archive_load_names (const KpArchive *self, GError **error);
GHashTable *kp_archive_load_listings (const KpArchive *self, GError **error);

/* @profile must have been given its names. @self is NULL if it came in no archive. */
KpLister *kp_archive_make_lister (const KpArchive *self, const KpProfile *profile,
                                  KpSymbolOrigins *origins, GError **error);

typedef struct {
  const char *event;    /* What --event calls it; NULL for the first part. */
  KpProfile *profile;   /* As it was loaded. Writing it applies the names. */
  const KpNames *names; /* As sought to KP_RESOLVE_INLINES. */
  KpSymbolOrigins *origins;
  const KpArchive *archive; /* (nullable): the one that it came in. */
} KpArchivePart;

gboolean kp_archive_write_part (KpContainerWriter *writer, const KpArchivePart *part,
                                KpArchiveExtras extras, GError **error);
