/* Takes a perf.data apart, in its file or pipe form, into the kernel's records. */
#pragma once

#include "src/perfdata/header.h"

typedef struct {
  guint64 n_unknown;   /* Records of a type that kvmprof doesn't know. */
  guint64 n_malformed; /* Of a known type, but not as their event describes. */
  guint64 n_unread;    /* Bytes at the end that are no whole records. */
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
} KpPerfData;

gboolean kp_perf_data_has_magic (GBytes *file);

/* Fills in @header, and calls @take in the order of time. Fails only if nothing can be read; the
 * message is a clause. */
gboolean kp_perf_data_read (KpPerfData file, KpPerfHeader *header, KpPerfRecordFunc take,
                            gpointer data, KpPerfDamage *damage, GError **error);
