/* Records one VM in the background, and keeps only its last minute. */
#pragma once

#include <sys/types.h>

#include "src/profile/tail.h"

typedef struct _KpWatch KpWatch;

/* @uri: (nullable): the libvirt that may know the VM. */
KpWatch *kp_watch_new (pid_t pid, const char *uri);
void kp_watch_free (KpWatch *self);

/* Returns: (transfer full) (nullable): why the recording has ended, if it has. */
char *kp_watch_explain_end (KpWatch *self);

/* Returns: (transfer full): the last @length_ns, of at most KP_TAIL_NS. */
KpProfile *kp_watch_read (KpWatch *self, guint64 length_ns, GError **error);
