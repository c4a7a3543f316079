/* Takes a perf.data apart, in its file, folder or pipe form, into the kernel's records. */
#pragma once

#include <sys/types.h>

#include "src/perfdata/header.h"

/* perf record --threads and --kcore write a folder, which starts with this file. */
#define KP_PERF_FOLDER_HEAD "data"

typedef struct {
  guint64 n_unknown;   /* Records of a type that kvmprof doesn't know. */
  guint64 n_malformed; /* Of a known type, but not as their event describes. */
  guint64 n_unread;    /* Bytes at the end that are no whole records. */
  guint64 n_traced;    /* Bytes of a hardware trace, which is not decoded. */
  gboolean is_unfinished;
} KpPerfDamage;

/* @record: lives only during the call. */
typedef void (*KpPerfRecordFunc) (gpointer data, const KpPerfEvent *event,
                                  const KpPerfRecord *record);

typedef struct {
  GBytes *bytes;
  gboolean is_mapped; /* Its pages are then given back as it is read. */
  guint64 written_at; /* Nanoseconds since 1970; 0 if it isn't known. */
  guint64 created_at; /* Likewise. */
  uid_t owner;
  const char *folder; /* (nullable): where @bytes is the file KP_PERF_FOLDER_HEAD, beside others. */
} KpPerfData;

gboolean kp_perf_data_has_magic (GBytes *file);

/* Fills in @header, and calls @take in the order of time. A sample comes once for each counter that
 * rose with it, and a deferred one comes when its call chain is whole. Fails only if nothing can be
 * read; the message is a clause. */
gboolean kp_perf_data_read (KpPerfData file, KpPerfHeader *header, KpPerfRecordFunc take,
                            gpointer data, KpPerfDamage *damage, GError **error);
