/* The directions of packets, as a guest sees them. BPF programs include this too. */
#pragma once

typedef enum {
  KP_RX,
  KP_TX,
  KP_N_WAYS,
} KpNetWay;
