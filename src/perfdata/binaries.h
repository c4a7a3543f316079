/* Finds the very files that the programs of a perf.data had mapped, or none. */
#pragma once

#include "src/naming/finder.h"
#include "src/perfdata/header.h"
#include "src/perfdata/kernel.h"
#include "src/unwind/address-space.h"

typedef struct _KpPerfBinaries KpPerfBinaries;

/* The arguments must outlive it. @kernel: the host's. @written_at: as in KpPerfData. */
KpPerfBinaries *kp_perf_binaries_new (const KpPerfHeader *header, const KpPerfKernel *kernel,
                                      guint64 written_at, KpFinder *finder);
void kp_perf_binaries_free (KpPerfBinaries *self);

/* Returns: (transfer none) (nullable): the build ID that perf has listed for @path. */
const char *kp_perf_binaries_find_build_id (const KpPerfBinaries *self, const char *path);

/* A KpOpenRegion. */
KpCodeFile *kp_perf_binaries_open (gpointer data, const KpRegion *region);

/* Returns: how many files were read with no recorded build ID to check them by. */
guint kp_perf_binaries_count_unchecked (const KpPerfBinaries *self);
