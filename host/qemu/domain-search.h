/* Asks libvirt which domain a QEMU runs, away from the main loop, since it may never answer. */
#pragma once

#include "host/qemu/vm.h"
#include "src/base/errands.h"

/* @domain: (transfer full) (nullable) */
typedef void (*KpDomainFound) (gpointer owner, KpDomain *domain);

/* Adds the question to @errands. @vm must have a UUID; the rest is as for kp_domain_open(). */
void kp_domain_search_begin (KpErrands *errands, KpVm *vm, const char *uri, gboolean for_agent,
                             KpDomainFound found);

/* Gives @vm its domain, if it has one. Returns: FALSE if libvirt hasn't answered in a few seconds.
 */
gboolean kp_domain_search_await (KpVm *vm, const char *uri, gboolean for_agent);
