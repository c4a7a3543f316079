/* What has been worked out about the places in one of a guest's files: their names, and the ways to
 * their callers. Processes that map the same file share it. */
#pragma once

#include "kvm/reader/program/binary.h"

typedef struct _KpSites KpSites;

/* @binary: (transfer full). @path is copied. */
KpSites *kp_sites_new (KpBinary *binary, const char *path);
void kp_sites_free (KpSites *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSites, kp_sites_free)

/* Returns: about how many bytes it has allocated, with its binary's. */
gsize kp_sites_get_weight (const KpSites *self);
