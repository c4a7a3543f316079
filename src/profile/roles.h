/* Works out what a thread does for its VM. Each function returns FALSE if it can't tell. */
#pragma once

#include "src/profile/frame.h"
#include "src/profile/thread.h"

gboolean kp_role_from_name (const char *name, KpRole *role);

/* For a thread that QEMU left unnamed. @frames: root first. */
gboolean kp_role_from_stack (const KpFrame *frames, guint n_frames, KpRole *role);

/* Returns: the thread that the kernel thread @name works for, or 0. */
guint32 kp_role_find_owner (const char *name);
