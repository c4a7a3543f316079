/* Answers what is asked about the inside of a guest: its own counters, its network's and its tasks'
 * waits at each poll, whose packets the host is moving, and a listing of its tasks. It follows the
 * guest from boot to boot, and tells its gaps. */
#pragma once

#include "kvm/reader/stacker.h"

typedef struct _KpSurveyor KpSurveyor;

/* The arguments must outlive it. */
KpSurveyor *kp_surveyor_new (const KpReaderConfig *config, const KpMachine *machine,
                             const KpTracker *tracker, KpStacker *stacker, KpLink *link);
void kp_surveyor_free (KpSurveyor *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSurveyor, kp_surveyor_free)

/* Takes the first look, which costs far more than any later one. */
void kp_surveyor_prepare (KpSurveyor *self);

void kp_surveyor_take_round (KpSurveyor *self);

/* Shows the stacker's latest @frames to the KpSocketOwners, which may put a link into them. */
void kp_surveyor_review_stack (KpSurveyor *self, GArray *frames);

/* As kp_socket_owners_build(). */
void kp_surveyor_link_packets (KpSurveyor *self, const KpPacketSight *sight, KpNetWay way,
                               GArray *frames);

/* These two queue their answers. */
void kp_surveyor_poll (KpSurveyor *self);
void kp_surveyor_list (KpSurveyor *self, gboolean with_stacks);
