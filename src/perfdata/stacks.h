/* Gives a perf.data's sample of the host its frames, from whichever kind of call graph it has. */
#pragma once

#include "src/perfdata/kernel.h"
#include "src/perfdata/tasks.h"

/* @frames: empty; it gets KpFrames, root first. @code: that of @sample's process. */
void kp_perf_stack_build (const KpPerfEvent *event, const KpPerfRecord *sample, KpPerfCode code,
                          KpPerfKernel *kernel, GArray *frames);
