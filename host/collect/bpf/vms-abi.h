/* What all the BPF programs keep about each VM, and share with the collector. A VM is known by its
 * slot, which is the first member of every map's values. */
#pragma once

#include <linux/types.h>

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

/* Where the guest last had a request for a disk. */
typedef struct {
  __u64 disk_gva;
  __u64 queue;
} KpGuestDisk;

typedef struct {
  __s64 room[KP_N_ROOMS]; /* How many more entries it may add. */
  __u64 n_refused[KP_N_ROOMS];
  __u64 exit_stride;    /* One exit in this many is measured; 0 for all. */
  __u64 capture_gap_ns; /* The I/O time from one request's stack to the next. */
  KpRateWindow wait_window;
  KpRateWindow disk_window;
  KpGuestDisk disks[KP_MAX_DISKS];
} KpVmState;
