/* The places from which the guest reader takes a kernel's symbols. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/wire/messages.h"
#include "src/symbols/kallsyms.h"

/* What an origin knows. */
typedef struct {
  const char *origin;  /* The fact "guest.symbols". */
  KpKallsyms *symbols; /* Not yet sealed. */
  char *release;       /* (nullable) */
  char *build_id;      /* (nullable) */
  gboolean has_agent;
  KpResource agent_channel;
} KpKernelInfo;

void kp_kernel_info_free (KpKernelInfo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelInfo, kp_kernel_info_free)

/* Its errors are whole messages for the user. */
KpKernelInfo *kp_origin_load_files (KpLink *link, const KpReaderConfig *config, GError **error);

/* Its symbols are only those that place the kernel: @kernel itself has the rest. */
KpKernelInfo *kp_origin_describe_memory (const KpKernel *kernel);

/* Whether @info is of this very boot of @kernel. */
gboolean kp_origin_matches_kernel (const KpKernelInfo *info, const KpKernel *kernel);

/* These wait @greeting_ms for a first sign of life. Their errors are clauses, with these codes:
 *   NOT_FOUND    nobody answered, though somebody may later
 *   PERMISSION   the guest hides its addresses
 *   UNSUPPORTED  the agent is of another version, or its commands are blocked */
KpKernelInfo *kp_origin_load_agent (KpLink *link, const KpReaderConfig *config, int greeting_ms,
                                    GError **error);
KpKernelInfo *kp_origin_load_qemu_ga (KpLink *link, const KpReaderConfig *config, int greeting_ms,
                                      GError **error);
