/* Tells whether a guest's kernel has panicked, or one of its CPUs has locked up. */
#pragma once

#include "kvm/reader/linux/tasks.h"

typedef struct _KpAlarms KpAlarms;

/* @tasks must outlive it. */
KpAlarms *kp_alarms_new (const KpTasks *tasks);
void kp_alarms_free (KpAlarms *self);

/* Within the current glance, adds to @survey the tasks that those CPUs are running. */
void kp_alarms_read (KpAlarms *self, KpSurvey *survey);
