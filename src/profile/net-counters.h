/* What is counted of a VM's network interfaces, and by whom. */
#pragma once

#include <glib.h>

#include "src/profile/net-way.h"

#define KP_MAX_NICS 32
#define KP_MAX_NIC_QUEUES 64

/* In place of an interface's number, for the drops at all of the guest's sockets. */
#define KP_NET_SOCKETS KP_MAX_NICS

typedef enum {
  KP_NET_TAP,
  KP_NET_QDISC, /* The host's traffic control on that tap. */
  KP_NET_GUEST,
  KP_N_NET_SIDES,
} KpNetSide;

/* Each of the first five is followed by its twin for KP_TX. Journals hold these numbers. */
typedef enum {
  KP_NET_PACKETS = 0,
  KP_NET_BYTES = 2,
  KP_NET_DROPS = 4,
  KP_NET_LIMIT_DROPS = 6,
  KP_NET_LIMITED_NS = 8, /* The time in which a limit held packets back, or dropped them. */
  KP_NET_KICKS = 10,
  KP_NET_INTERRUPTS,
  KP_NET_RING_LOOKS,
  KP_NET_RING_FULL, /* The looks at which the guest had left next to no room for more packets. */
  KP_NET_LOSSY_NS,  /* The time in which at least KP_LOSSY_PERCENT of one direction was dropped. */
  KP_NET_COVERED_NS,
  KP_N_NET_COUNTERS,
} KpNetCounter;

#define KP_LOSSY_PERCENT 1

/* These two are part of the file format. */
extern const char *const kp_net_tallies[KP_N_NET_SIDES];
extern const char *const kp_net_counter_ids[KP_N_NET_COUNTERS];

/* @queue: from 1, or 0 for the whole interface. Returns: the code of its tallies. */
static inline guint64
kp_net_make_code (guint nic, guint queue)
{
  return queue << 8 | nic;
}

static inline guint
kp_net_code_get_nic (guint64 code)
{
  return code & 0xff;
}

static inline guint64
kp_net_code_get_queue (guint64 code)
{
  return code >> 8;
}
