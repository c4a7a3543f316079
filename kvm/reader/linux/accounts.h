/* What a guest's kernel knows of each process beyond its state: what ps shows, and its memory. */
#pragma once

#include "kvm/reader/linux/tasks.h"

#define KP_N_HOLDERS 3

void kp_account_want (const KpTasks *tasks, const KpTaskId *id);

/* Within the current glance, adds to @reading the task's CPU time, and all that a process's first
 * thread has but its channel. The layout must have the accounts.
 * @now_ns: the guest's monotonic clock, or 0. Fails if the task can't be read. */
gboolean kp_account_read (const KpTasks *tasks, const KpTaskId *id, const KpTaskState *state,
                          guint64 now_ns, KpTaskReading *reading);

/* Finds the processes with the most pages in RAM and in swap together. Returns: how many it found.
 * @n_tasks: (out): how many it went through, which is its cost. */
guint kp_accounts_find_holders (const KpTasks *tasks, KpNotedTask holders[KP_N_HOLDERS],
                                guint *n_tasks);
