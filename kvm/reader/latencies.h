/* Works out single requests' latencies from two sights of a disk.
 *
 * The guest notes when each request began, and adds up the times of those that have ended. Those
 * that went between two interrupts ended together, so the sum tells when, on the guest's own clock.
 */
#pragma once

#include "kvm/wire/abi.h"
#include "kvm/wire/disk-reading.h"

/* Adds what ended between the two to the buckets of @ops, @before's stride times over. Zero writes,
 * which the guest doesn't count apart, get their counts and sums too.
 * Returns: how many of @before's requests have gone. */
guint kp_latencies_sample (const KpQueueSight *before, const KpQueueSight *after,
                           KpOpReading ops[KP_N_DISK_OPS]);
