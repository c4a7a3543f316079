/* The places from which the guest reader takes a kernel's symbols, other than kvmprof-agent. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/wire/messages.h"
#include "src/symbols/kallsyms.h"

/* A large distribution's kallsyms is under 20 MiB. */
#define KP_ORIGIN_MAX_LIST_SIZE ((gsize) 128 * 1024 * 1024)

/* What an origin knows. */
typedef struct {
  const char *origin;  /* The fact "guest.symbols". */
  KpKallsyms *symbols; /* Not yet sealed. */
  char *release;       /* (nullable) */
  char *build_id;      /* (nullable) */
} KpKernelInfo;

KpKernelInfo *kp_kernel_info_new (const char *origin);
void kp_kernel_info_free (KpKernelInfo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelInfo, kp_kernel_info_free)

/* Takes the first line of @text. */
void kp_kernel_info_set_release (KpKernelInfo *self, GBytes *text);

/* Its errors are whole messages for the user. */
KpKernelInfo *kp_origin_load_files (KpLink *link, const KpReaderConfig *config, GError **error);

/* Its symbols are only those that place the kernel: @kernel itself has the rest. */
KpKernelInfo *kp_origin_describe_memory (const KpKernel *kernel);

/* Whether @info is of this very boot of @kernel. */
gboolean kp_origin_matches_kernel (const KpKernelInfo *info, const KpKernel *kernel);

/* It waits @greeting_ms for a first sign of life. Its errors are clauses, with these codes:
 *   NOT_FOUND    nobody answered, though somebody may later
 *   PERMISSION   the guest hides its addresses
 *   UNSUPPORTED  the agent is of another version, or its commands are blocked */
KpKernelInfo *kp_origin_load_qemu_ga (KpLink *link, const KpReaderConfig *config, int greeting_ms,
                                      GError **error);
