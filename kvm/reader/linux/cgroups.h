/* The limits on CPU time and on memory of a guest's cgroups, of either version, and what those
 * have cost. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/reader/x86/glance.h"
#include "kvm/wire/survey.h"

#define KP_MAX_READ_CGROUPS 1024 /* For each of the two. */

typedef struct _KpCgroups KpCgroups;

/* @kernel must have types. The arguments must outlive it. */
KpCgroups *kp_cgroups_new (const KpKernel *kernel, KpGlance *glance);
void kp_cgroups_free (KpCgroups *self);

/* Within the current glance, gives @survey those with a limit, the most harmed first.
 * Returns: FALSE if it couldn't go through all. */
gboolean kp_cgroups_read (KpCgroups *self, KpSurvey *survey);

/* Whether the kernel has such limits, but keeps them in a way that isn't known here. */
gboolean kp_cgroups_are_unknown (const KpCgroups *self);
