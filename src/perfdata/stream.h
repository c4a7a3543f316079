/* The run of records in a perf.data: the kernel's, and perf's own, which may wrap them. */
#pragma once

#include "src/perfdata/file.h"

/* The records of one file. Only a folder has several. */
typedef struct {
  KpCursor records;
  gboolean is_mapped;
} KpPerfPart;

/* Fills in @header, and calls @take with the records of all @parts, in the order of time. */
gboolean kp_perf_stream_read (const KpPerfPart *parts, guint n_parts, KpPerfHeader *header,
                              KpPerfRecordFunc take, gpointer data, KpPerfDamage *damage,
                              GError **error);
