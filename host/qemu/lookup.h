/* Finds the VM that a user means by a name, an id or a UUID. */
#pragma once

#include "host/qemu/vm.h"

/* libvirt's own names come first, and then a platform's ids, so that no tenant can take another
 * VM's place by choosing a name. The arguments are those of kp_domain_open(). */
KpVm *kp_vm_look_up (const char *uri, const char *key, gboolean for_agent, GError **error);
