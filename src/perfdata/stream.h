/* The run of records in a perf.data: the kernel's, and perf's own, which may wrap them. */
#pragma once

#include "src/perfdata/file.h"

/* As kp_perf_data_read(), for the @records alone. */
gboolean kp_perf_stream_read (KpCursor records, gboolean is_mapped, KpPerfHeader *header,
                              KpPerfRecordFunc take, gpointer data, KpPerfDamage *damage,
                              GError **error);
