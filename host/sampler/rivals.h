/* The tasks that ran while the VM waited for a CPU. A profile gets passed on, so it names only
 * those that have cost the VM a tenth of a CPU in some second. */
#pragma once

#include "host/sampler/bpf-map.h"
#include "host/sampler/session.h"

typedef struct _KpRivals KpRivals;

KpRivals *kp_rivals_new (KpSession *session, const struct bpf_map *map);
void kp_rivals_free (KpRivals *self);

/* Adds what came since the last call; what came before the first is dropped. */
void kp_rivals_tick (KpRivals *self, guint64 now_ns);
