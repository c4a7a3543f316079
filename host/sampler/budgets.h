/* Turns the threads' clocks, which BPF keeps, into each chunk's time budget. */
#pragma once

#include "host/sampler/bpf-map.h"
#include "host/sampler/session.h"

typedef struct _KpBudgets KpBudgets;

/* Starts a clock for each thread that BPF hasn't met yet, from what /proc says it is doing. */
KpBudgets *kp_budgets_new (KpSession *session, const struct bpf_map *clocks,
                           const struct bpf_map *wait_sites);
void kp_budgets_free (KpBudgets *self);

/* Adds what was spent since the last call; what came before the first is dropped. */
void kp_budgets_tick (KpBudgets *self, guint64 now_ns);
