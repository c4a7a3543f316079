#include "src/profile/net-counters.h"

#include "src/profile/tallies.h"

const char *const kp_net_tallies[KP_N_NET_SIDES] = {
  [KP_NET_TAP] = KP_TALLY_NET "tap",
  [KP_NET_QDISC] = KP_TALLY_NET "qdisc",
  [KP_NET_GUEST] = KP_TALLY_NET "guest",
};

const char *const kp_net_counter_ids[KP_N_NET_COUNTERS] = {
  [KP_NET_PACKETS] = "rx_packets",
  "tx_packets",
  [KP_NET_BYTES] = "rx_bytes",
  "tx_bytes",
  [KP_NET_DROPS] = "rx_drops",
  "tx_drops",
  [KP_NET_LIMIT_DROPS] = "rx_limit_drops",
  "tx_limit_drops",
  [KP_NET_LIMITED_NS] = "rx_limited_ns",
  "tx_limited_ns",
  [KP_NET_KICKS] = "kicks",
  [KP_NET_INTERRUPTS] = "interrupts",
  [KP_NET_RING_LOOKS] = "ring_looks",
  [KP_NET_RING_FULL] = "ring_full",
  [KP_NET_LOSSY_NS] = "lossy_ns",
  [KP_NET_COVERED_NS] = "covered_ns",
};
