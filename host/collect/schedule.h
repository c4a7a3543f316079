/* The schedule's state in the collector. Waits, exits and rivals are measured by the same programs,
 * since all need each thread's clock. */
#pragma once

#include "host/collect/bpf/schedule-abi.h"
#include "host/collect/bpf/schedule.skel.h"
#include "host/collect/subject.h"

/* Returns: (nullable): the programs, if they could be attached. */
static inline struct kp_schedule *
kp_collector_get_schedule (const KpCollector *collector)
{
  return collector->states[KP_SUBJECT_SCHEDULE];
}

/* exits.c, pauses.c and waits.c: these take the clock of each thread of a VM that is due. */
void kp_exits_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock);
void kp_pauses_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock);
void kp_waits_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock);
