/* Tells from a tick's stack whether the host was working for the VM's network. */
#pragma once

#include "src/record/stacks.h"

/* Takes out of a stack's guest part what only the network's view has. The others have only stacks
 * that really were. */
void kp_net_work_unlink (GArray *frames, KpEventKind kind);

/* @frames: of KpFrame, root first.
 * Returns: whether they belong in the network's view; they are then as that view has them. */
gboolean kp_net_work_pick (GArray *frames, const KpLiveThread *thread);
