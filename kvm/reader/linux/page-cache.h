/* Reads files from a guest's page cache, and keeps the pages that were used last. */
#pragma once

#include "kvm/reader/linux/view.h"

typedef struct _KpPageCache KpPageCache;

/* @view must outlive it. */
KpPageCache *kp_page_cache_new (KpKernelView *view);
void kp_page_cache_free (KpPageCache *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPageCache, kp_page_cache_free)

/* Returns: (transfer none) (nullable): a page of @file as it was at its stamp, valid until the next
 * call. One that the guest lacks is looked for again at each later sample. */
const guint8 *kp_page_cache_get (KpPageCache *self, const KpGuestFile *file, guint64 index);
