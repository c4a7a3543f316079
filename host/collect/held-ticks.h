/* Ticks that found a guest in user mode but had no RSP, and so no stack. Each waits for the guest's
 * own timer to interrupt the same task, and takes the stack from there. So the weights stay those
 * of the host's clock, whatever the guest's rate is. */
#pragma once

#include "kvm/probe/guest.h"

typedef struct _KpHeldTicks KpHeldTicks;

/* @guest must outlive it. */
KpHeldTicks *kp_held_ticks_new (KpGuest *guest);
void kp_held_ticks_free (KpHeldTicks *self);

/* Returns: whether @sample is such a tick, and will be submitted from here. */
gboolean kp_held_ticks_hold (KpHeldTicks *self, guint64 id, guint64 time_ns,
                             const KpGuestSample *sample);

void kp_held_ticks_take_timer (KpHeldTicks *self, KpCursor snapshot);

/* Submits those from before @time_ns as they are. */
void kp_held_ticks_release (KpHeldTicks *self, guint64 time_ns);
