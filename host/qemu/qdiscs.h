/* The host's traffic control, where bandwidth limits are enforced. */
#pragma once

#include "src/profile/net-counters.h"

/* An interface's qdisc for one direction. */
typedef struct {
  gboolean is_limit; /* One that receives counts only if it is. */
  gboolean has_backlog;
  guint64 n_packets;
  guint64 n_drops;
} KpQdisc;

/* It waits for the kernel's lock on all network settings, so it belongs in an errand.
 * Returns: (transfer full) (nullable): for the name of each interface in @pid's namespace, a
 * KpQdisc for each of the host's directions. */
GHashTable *kp_qdiscs_read (GPid pid);
