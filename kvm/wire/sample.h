/* What the host saw of a guest at one moment. */
#pragma once

#include "kvm/wire/abi.h"
#include "src/base/cursor.h"

typedef enum {
  KP_SAMPLE_STACK,   /* The others have no stack. */
  KP_SAMPLE_SIGHT,   /* Its snapshot is a KpQueueSight. */
  KP_SAMPLE_POLL,    /* It is time to read the guest's counters. */
  KP_SAMPLE_CENSUS,  /* Its snapshot serves only to tell a process's mappings. */
  KP_SAMPLE_ROUND,   /* It is time to sample the guest's tasks. */
  KP_SAMPLE_LISTING, /* All its tasks are wanted. */
  KP_SAMPLE_LISTING_WITH_STACKS,
} KpSampleKind;

typedef struct {
  gboolean in_guest; /* The tick interrupted the guest, and @ip_gva says where. */
  guint64 ip_gva;
  const guint8 *snapshot; /* (nullable): what BPF copied at that moment. */
  gsize snapshot_size;
  KpSampleKind kind;

  /* A KpContext, for the address of an exit. With a KpPacketSight it is the KpNetWay in which the
   * host's stack was going, or KP_N_WAYS. */
  guint64 context;
} KpGuestSample;

/* Returns: whether its snapshot is one of these. */
static inline gboolean
kp_sample_get_packets (const KpGuestSample *self, KpPacketSight *sight)
{
  KpCursor snapshot = kp_cursor (self->snapshot, self->snapshot_size);

  return kp_cursor_read_copy (&snapshot, sight, sizeof *sight, NULL) &&
         sight->flags == KP_SNAPSHOT_PACKETS;
}
