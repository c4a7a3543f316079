/* A command that starts a QEMU: itself, through a script, or as a daemon. Nothing here ends it. */
#pragma once

#include "host/qemu/vm.h"

typedef struct _KpLaunch KpLaunch;

/* Runs @argv in a session of its own, where neither Ctrl-C nor a hang-up reaches it. */
KpLaunch *kp_launch_new (char **argv, GError **error);
void kp_launch_free (KpLaunch *self);

pid_t kp_launch_get_pid (const KpLaunch *self);

/* Waits until the QEMU can be recorded. A command that does its own work stands in for one.
 * Fails with KP_ERROR_TIMEOUT after @patience_ms, unless that is negative, and may then be called
 * again. */
KpVm *kp_launch_await_vm (KpLaunch *self, int patience_ms, GError **error);

/* Fails if the command or its QEMU has failed. */
gboolean kp_launch_check (KpLaunch *self, GError **error);

/* Returns: (transfer full): a KpVm for each of its QEMUs that still runs, and for a stand-in. */
GPtrArray *kp_launch_list_vms (const KpLaunch *self);

/* Whether it has taken over the keyboard, as a QEMU with -nographic does. */
gboolean kp_launch_holds_terminal (const KpLaunch *self);
gboolean kp_launch_takes_ctrl_c (const KpLaunch *self);

/* Whether its output goes through kvmprof, and so nowhere once kvmprof has ended. */
gboolean kp_launch_is_relayed (const KpLaunch *self);
