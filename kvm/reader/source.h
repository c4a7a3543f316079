/* The places from which the guest reader takes a kernel's symbols. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/wire/messages.h"
#include "src/symbols/kallsyms.h"

/* A large distribution's kallsyms is under 20 MiB. */
#define KP_SOURCE_MAX_LIST_SIZE ((gsize) 128 * 1024 * 1024)
#define KP_SOURCE_MAX_DETAIL_SIZE ((gsize) 64 * 1024)

/* How long an agent that has answered once may then fall silent, and may take in all. */
#define KP_SOURCE_SILENCE_MS 15000
#define KP_SOURCE_TOTAL_MS 60000

/* What a source knows. */
typedef struct {
  const char *source;  /* The fact "guest.symbols". */
  KpKallsyms *symbols; /* Not yet sealed. */
  char *release;       /* (nullable) */
  char *build_id;      /* (nullable) */
  gboolean has_agent;
  KpResource agent_channel;
} KpKernelInfo;

KpKernelInfo *kp_kernel_info_new (const char *source);
void kp_kernel_info_free (KpKernelInfo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelInfo, kp_kernel_info_free)

/* Takes the first line of @text. */
void kp_kernel_info_set_release (KpKernelInfo *self, GBytes *text);

/* Its errors are whole messages for the user. */
KpKernelInfo *kp_source_load_files (KpLink *broker, const KpReaderConfig *config, GError **error);

/* Its symbols are only those that place the kernel: @kernel itself has the rest. */
KpKernelInfo *kp_source_describe_memory (const KpKernel *kernel);

/* Whether @info is of this very boot of @kernel. */
gboolean kp_source_matches_kernel (const KpKernelInfo *info, const KpKernel *kernel);

/* These wait @greeting_ms for a first sign of life. Their errors are clauses, with these codes:
 *   NOT_FOUND    nobody answered, though somebody may later
 *   PERMISSION   the guest hides its addresses
 *   UNSUPPORTED  the agent is of another version, or its commands are blocked */
KpKernelInfo *kp_source_load_agent (KpLink *broker, const KpReaderConfig *config, int greeting_ms,
                                    GError **error);
KpKernelInfo *kp_source_load_qemu_ga (KpLink *broker, const KpReaderConfig *config, int greeting_ms,
                                      GError **error);
