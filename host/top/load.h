/* One row of the overview: what a VM did between two readings. */
#pragma once

#include "host/qemu/vm.h"

/* All but the latency are per second. */
typedef enum {
  KP_LOAD_GUEST_NS,
  KP_LOAD_EXIT_NS,
  KP_LOAD_QEMU_NS,
  KP_LOAD_STEAL_NS,
  KP_LOAD_EXITS,
  KP_LOAD_DISK_REQUESTS,
  KP_LOAD_DISK_BYTES,
  KP_LOAD_DISK_LATENCY_NS,
  KP_LOAD_NET_BYTES,
  KP_LOAD_NET_DROPS,
  KP_N_LOADS,
} KpLoadKind;

#define KP_LOAD_UNKNOWN (-1.0)

typedef struct {
  const KpVm *vm;
  double values[KP_N_LOADS];
} KpLoad;
