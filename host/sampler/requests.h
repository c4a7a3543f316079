/* Turns the disk requests that BPF captures into events. Each has two halves that come in either
 * order: its stacks, through the ring and the guest reader, and its latency, through a map. */
#pragma once

#include "host/sampler/disk-hooks.h"

typedef struct _KpRequests KpRequests;

KpRequests *kp_requests_new (KpSession *session, const KpDiskHooks *hooks);
void kp_requests_free (KpRequests *self);

/* Takes the latencies that have come, and writes the requests that are complete. */
void kp_requests_tick (KpRequests *self, guint64 now_ns);

/* Writes those that are still in flight too, with their time so far. */
void kp_requests_finish (KpRequests *self);
