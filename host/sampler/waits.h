/* Joins the time that BPF counts at each wait site with the stacks that it takes there. A stack
 * stands for all the site's time until the next one is taken. */
#pragma once

#include "host/sampler/bpf-map.h"
#include "host/sampler/session.h"

typedef struct _KpWaits KpWaits;

KpWaits *kp_waits_new (KpSession *session, const struct bpf_map *sites,
                       const struct bpf_map *outputs);
void kp_waits_free (KpWaits *self);

/* What came before the first call is dropped. Events are written only once every stack that
 * was taken before them has arrived. */
void kp_waits_tick (KpWaits *self, guint64 now_ns);
void kp_waits_finish (KpWaits *self);
