/* Fetches the guest kernel's symbols from kvmprof-agent, as the conversation advances. */
#pragma once

#include "kvm/reader/agent/agent.h"
#include "kvm/reader/origins.h"

typedef struct _KpKernelFetch KpKernelFetch;

/* @agent must outlive it. Freeing it abandons the fetch. */
KpKernelFetch *kp_kernel_fetch_new (KpAgent *agent);
void kp_kernel_fetch_free (KpKernelFetch *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelFetch, kp_kernel_fetch_free)

gboolean kp_kernel_fetch_is_over (const KpKernelFetch *self);

/* Call it once, when the fetch is over. Its errors are as in origins.h. */
KpKernelInfo *kp_kernel_fetch_take_result (KpKernelFetch *self, GError **error);
