/* The BPF programs on KVM's tracepoints. They cost a little at every exit, even to do nothing, so
 * in a storm they are taken off for some seconds at a time. */
#pragma once

#include "host/sampler/session.h"

struct kp_schedule;

typedef struct {
  KpSession *session;
  struct kp_schedule *bpf;
  guint n_resting_ticks; /* Still to come; while there are any, the programs are off. */
  gboolean has_rested;
} KpExitHooks;

gboolean kp_is_exit_hook (const char *section_name);

/* Call it at the end of each tick. @exits_per_s: of the busiest vCPU, if it was measured. */
void kp_exit_hooks_pace (KpExitHooks *self, guint64 exits_per_s);
