/* Network traffic by interface, and the host's time for it by the guest's process. */
#pragma once

#include "src/analysis/selection.h"
#include "src/profile/net-counters.h"

typedef enum {
  KP_DROP_TAP, /* In its queue, or in a qdisc that is no limit. */
  KP_DROP_GUEST,
  KP_DROP_LIMIT,
  KP_N_DROP_PLACES,
} KpDropPlace;

typedef struct {
  const KpProfile *profile;
  guint number;
  const char *name;
  KpNetSide side; /* That tells its traffic; KP_N_NET_SIDES for none. */
  guint64 counts[KP_N_NET_SIDES][KP_N_NET_COUNTERS];
  guint n_queues;
  guint64 queue_packets[KP_MAX_NIC_QUEUES][KP_N_WAYS]; /* As the guest counts them. */
  guint32 tids[KP_MAX_NIC_QUEUES];                     /* Of vhost's threads; 0 where unknown. */
} KpNicUse;

/* Returns: (transfer full): a KpNicUse for each interface, by number. */
GArray *kp_nics_measure (const KpSelection *selection);

/* Returns: (nullable) */
const char *kp_nic_get_fact (const KpNicUse *self, const char *key);

static inline gboolean
kp_nic_has_side (const KpNicUse *self, KpNetSide side)
{
  return side < KP_N_NET_SIDES && self->counts[side][KP_NET_COVERED_NS] > 0;
}

gboolean kp_nic_guest_counts (const KpNicUse *self, KpNetCounter counter);

/* Returns: the count of the side that tells its traffic, or 0. */
guint64 kp_nic_get (const KpNicUse *self, KpNetCounter counter);

/* Likewise, for both directions together. */
guint64 kp_nic_sum (const KpNicUse *self, KpNetCounter counter);

/* Returns: @count for each second that its traffic was counted. */
guint64 kp_nic_get_rate (const KpNicUse *self, guint64 count);

gboolean kp_nic_sees_drops (const KpNicUse *self, KpDropPlace place);
guint64 kp_nic_count_drops (const KpNicUse *self, KpDropPlace place, KpNetWay way);
guint64 kp_nic_count_all_drops (const KpNicUse *self, KpNetWay way);

/* What the guest's sockets had no room for, whichever interface it came from. */
typedef struct {
  gboolean is_measured;
  guint64 n_drops;
  guint64 n_received; /* By all the interfaces. */
  guint64 lossy_ns;
  GPtrArray
      *owners; /* KpTallyTotal pointers, worst first: a process's name, its PID and its drops. */
} KpSocketDrops;

KpSocketDrops kp_socket_drops_measure (const KpSelection *selection);
void kp_socket_drops_clear (KpSocketDrops *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpSocketDrops, kp_socket_drops_clear)

typedef struct {
  const char *process; /* NULL for the time that is linked to none. */
  guint64 count;
  guint64 time_ns;
} KpSender;

/* Returns: (transfer full) (nullable): a KpSender for each name, heaviest first; NULL if the
 * network wasn't measured. */
GArray *kp_senders_measure (const KpSelection *selection);
