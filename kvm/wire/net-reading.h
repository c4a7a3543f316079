/* What the reader tells of the guest's network, at each poll. */
#pragma once

#include "kvm/wire/abi.h"
#include "src/record/rows.h"

#define KP_MAX_GUEST_NICS 16
#define KP_MAX_FULL_SOCKETS 4

/* Offloads that the guest's kernel does without. */
enum {
  KP_LACKS_TX_SEGMENTS = 1 << 0,
  KP_LACKS_TX_CHECKSUMS = 1 << 1,
  KP_LACKS_RX_SEGMENTS = 1 << 2,
};

typedef struct {
  guint64 packets[KP_N_WAYS];
  KpVirtRing rings[KP_N_WAYS];
} KpQueueReading;

typedef struct {
  KpNicRow row; /* But for its number. If nothing is known, the driver keeps counts of its own. */
  guint64 own_mac; /* That the device came with. The first byte is the lowest. */
  guint64 mac;     /* That its packets have. */
  guint64 lacks;
  guint64 header_size; /* What virtio puts ahead of each packet. */
  guint64 n_queues;    /* In use; 0 unless it is virtio's. */
  char name[16];
  char driver[32];
  KpQueueReading queues[KP_MAX_NIC_QUEUES]; /* Only @n_queues of these are sent. */
} KpNicReading;

/* A process whose sockets have dropped packets since the last poll. */
typedef struct {
  guint64 pid;
  guint64 n_drops;
  char name[KP_COMM_SIZE];
} KpFullSocket;

typedef struct {
  KpNicRow sockets;
  guint64 n_full_sockets;
  KpFullSocket full_sockets[KP_MAX_FULL_SOCKETS];
  guint64 n_nics;
  KpNicReading nics[KP_MAX_GUEST_NICS]; /* Likewise. */
} KpNetReading;
