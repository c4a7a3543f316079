/* The argument and the result of the programs that look at vhost's and a tap's descriptors. */
#pragma once

#include "kvm/wire/abi.h"

typedef struct {
  __u64 fd;
  __u64 socket; /* In the host's kernel; 0 for a vhost whose guest has no driver running. */
  __u64 tid;
  __u64 taken_addresses[KP_N_WAYS]; /* As in a KpMovedQueue. */
} KpVhostQuery;
