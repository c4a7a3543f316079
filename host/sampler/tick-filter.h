/* Keeps a clock that ticks on every CPU from copying the stacks of other processes. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct kp_ticks KpTickFilter;

/* @next_program_fd: BPF to run at the ticks that find @pid, or -1.
 * Returns: (nullable): NULL where BPF can't be used. */
KpTickFilter *kp_tick_filter_new (pid_t pid, int next_program_fd);
void kp_tick_filter_free (KpTickFilter *self);

/* Returns: (transfer none): the program for the clock. */
int kp_tick_filter_get_program (const KpTickFilter *self);

/* Lets through a kernel thread that works for the VM. */
void kp_tick_filter_admit (KpTickFilter *self, pid_t tid);
