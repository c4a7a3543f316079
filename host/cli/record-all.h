/* 'kvmprof record --all'. */
#pragma once

#include "host/collect/collector.h"

/* Saves each QEMU of this host in a profile of its own, those that start later too.
 * @folder: (nullable): made if need be. @duration_ns: 0 for no end. */
gboolean kp_record_all (const KpCollectOptions *options, const char *folder, guint64 duration_ns,
                        GError **error);
