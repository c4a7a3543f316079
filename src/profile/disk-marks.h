/* Puts the disk's name on I/O stacks, where the guest's part ends and the host's begins. Events
 * have always had their disk, so this serves old profiles too. */
#pragma once

#include "src/profile/profile.h"

typedef struct _KpDiskMarks KpDiskMarks;

KpDiskMarks *kp_disk_marks_new (KpProfile *profile);
void kp_disk_marks_free (KpDiskMarks *self);

/* Returns: the stack that a KP_EVENT_IO is to have. */
KpStackId kp_disk_marks_add (KpDiskMarks *self, const KpEvent *event);
