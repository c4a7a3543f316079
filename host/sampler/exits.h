/* Turns the exits that BPF has summed up into each chunk's tallies. */
#pragma once

#include "host/sampler/bpf-map.h"
#include "host/sampler/exit-hooks.h"
#include "src/arch/exit-reasons.h"

typedef struct _KpExits KpExits;

KpExits *kp_exits_new (KpSession *session, KpExitHooks *hooks, const struct bpf_map *totals,
                       const struct bpf_map *sites);
void kp_exits_free (KpExits *self);

/* Adds what came since the last call; what came before the first is dropped.
 * Returns: the busiest vCPU's exits for each second of that time. */
guint64 kp_exits_tick (KpExits *self, KpIsa isa, guint64 now_ns);
