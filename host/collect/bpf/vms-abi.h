/* What all the BPF programs keep about each VM, and share with the collector. A VM is known by its
 * slot, which is the first member of every map's values. */
#pragma once

#include "kvm/wire/abi.h"

#define KP_MAX_DISKS 64

/* The maps in which a VM could crowd out the others. */
typedef enum {
  KP_ROOM_CLOCKS,
  KP_ROOM_WAIT_SITES,
  KP_ROOM_EXIT_PLACES,
  KP_ROOM_EXIT_SPREADS,
  KP_ROOM_RIVALS,
  KP_ROOM_REQUESTS,
  KP_N_ROOMS,
} KpRoom;

/* Limits how many stacks are taken in a tenth of a second. CPUs race for it, which at worst lets a
 * few more through. */
typedef struct {
  __u64 start_ns;
  __u64 n_taken;
} KpRateWindow;

/* How often devices have interrupted the guest, in this tenth of a second and the one before. */
typedef struct {
  __u64 start_ns;
  __u32 n_now;
  __u32 n_before;
} KpInterruptRate;

/* What the programs that look at the guest's disks keep. */
typedef struct {
  __u8 of_host[KP_MAX_DISKS];       /* For each of the VM's, the guest's number + 1, or 0. */
  __u8 untimed[KP_MAX_GUEST_DISKS]; /* The other way, for those with no host I/O to be timed. */
  KpRecentTasks recent;
  __u64 n_given_up; /* Searches. */

  KpInterruptRate sight_rate;
  KpInterruptRate submitter_rate;
  __u64 n_interrupts;
  __u64 in_sight; /* A bit for each disk whose requests were seen at the last interrupt. */
  __u64 n_sight_steps;
} KpGuestDisks;

typedef struct {
  __s64 room[KP_N_ROOMS]; /* How many more entries it may add. */
  __u64 n_refused[KP_N_ROOMS];
  __u64 exit_stride;       /* One exit in this many is measured; 0 for all. */
  __u32 tick_stride;       /* Likewise for ticks, */
  __u32 wait_stride;       /* for the places of short waits, */
  __u64 wait_stack_stride; /* and for the stacks that waits would get. */
  __u64 capture_gap_ns;    /* The I/O time from one request's stack to the next. */
  __u64 start_ns;          /* Of its recording, or 0 until then. */
  KpRateWindow wait_window;
  KpRateWindow disk_window;
  KpGuestDisks guest_disks;
} KpVmState;
