/* Samples where a guest's tasks wait, in rounds, at a cost that doesn't grow with their number.
 *
 * Between two polls, a task that has lately stirred is looked at in every round, and any other in
 * one round at random. Which it is depends only on the past, so neither is favoured. A task that
 * has not run since its last look keeps its stack. Where there are too many looks or stacks, some
 * are picked at random, and stand for the rest. */
#pragma once

#include "kvm/reader/task-stacker.h"

typedef struct _KpWaitSampler KpWaitSampler;

/* Takes a first look at all tasks, which counts for nothing. The arguments must outlive it. */
KpWaitSampler *kp_wait_sampler_new (const KpTaskStacker *stacker, guint32 seed);
void kp_wait_sampler_free (KpWaitSampler *self);

void kp_wait_sampler_take_round (KpWaitSampler *self);

/* At a poll, makes up for the looks that are still due, and tells @survey of the rounds. */
void kp_wait_sampler_finish (KpWaitSampler *self, KpSurvey *survey);

/* Then queues what they found. */
void kp_wait_sampler_tell (KpWaitSampler *self, KpLink *link);

/* Whether, for several polls in a row, some tasks could not be found or read. */
gboolean kp_wait_sampler_misses_tasks (const KpWaitSampler *self);
