/* A kernel that a perf.data recorded, the host's or a guest's: where it and its modules lay. */
#pragma once

#include "src/naming/origins.h"
#include "src/perfdata/header.h"
#include "src/profile/profile.h"
#include "src/unwind/kernel-chain.h"

typedef struct _KpPerfKernel KpPerfKernel;

/* The arguments must outlive it. */
KpPerfKernel *kp_perf_kernel_new (KpLayer layer, const KpPerfHeader *header,
                                  KpSymbolOrigins *origins, KpProfile *profile);
void kp_perf_kernel_free (KpPerfKernel *self);

/* Takes its mappings, and PERF_RECORD_KSYMBOL. */
void kp_perf_kernel_note (KpPerfKernel *self, const KpPerfRecord *record);

/* Tells of the copy of /proc/kallsyms that perf record --kcore may have put into @folder. */
void kp_perf_kernel_set_folder (KpPerfKernel *self, const char *folder);

/* Returns: (transfer none) (nullable) */
const char *kp_perf_kernel_get_build_id (const KpPerfKernel *self);

/* Returns: whether the recording has the kernel or a module at @address. */
gboolean kp_perf_kernel_holds (const KpPerfKernel *self, guint64 address);

/* Whether code that ran at @address proves the recorded place, or else the user's list, to be that
 * of another guest or another boot. */
gboolean kp_perf_kernel_is_disproved_by (const KpPerfKernel *self, guint64 address);

/* The first call of either seeks symbols, and may add gaps to the profile. */
gboolean kp_perf_kernel_has_names (KpPerfKernel *self);

/* A KpLocateKernelCode. No order of the kernel and its modules is assumed. */
KpFrame kp_perf_kernel_locate (gpointer data, guint64 address);

/* Returns: what names call chains, until the next record is noted. */
KpKernelNames kp_perf_kernel_get_names (KpPerfKernel *self, const KpArch *arch);
