/* The taps and macvtaps that a QEMU has open, and what the host's kernel counts of them. */
#pragma once

#include <net/if.h>
#include <sys/types.h>

#include "src/profile/net-counters.h"

/* Patterns for what a descriptor links to. */
#define KP_TAP_LINK "/dev/net/tun*"
#define KP_MACVTAP_LINK "/dev/tap*"
#define KP_VHOST_NET_LINK "/dev/vhost-net*"

typedef struct {
  char name[IFNAMSIZ]; /* "" if there is no tap. */
  gboolean is_macvtap;
  guint n_queues;
  int fds[KP_MAX_NIC_QUEUES]; /* QEMU opens them in the order of their queues. */
} KpTap;

/* Returns: (transfer full): KpTap, in the order of their first descriptors. */
GArray *kp_taps_list (pid_t pid);

/* A tap receives what its guest sends. A macvtap counts as its guest does.
 * Returns: @way as the other side has it. */
static inline KpNetWay
kp_tap_turn (const KpTap *self, KpNetWay way)
{
  return self->is_macvtap ? way : KP_TX - way;
}

/* Returns: a number that tells @pid's network namespace from others, or 0. */
guint64 kp_net_space_identify (pid_t pid);

/* The counts of all interfaces in one namespace, at one moment. Reading them takes no lock. */
typedef struct _KpLinkCounts KpLinkCounts;

KpLinkCounts *kp_link_counts_read (pid_t pid);
KpLinkCounts *kp_link_counts_parse (const char *text);
void kp_link_counts_free (KpLinkCounts *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpLinkCounts, kp_link_counts_free)

/* Returns: a number that changes when an interface comes or goes. */
guint kp_link_counts_hash_names (const KpLinkCounts *self);

/* Fills in the packets, bytes and drops among @values, in the guest's directions.
 * Returns: a bit for each; none if @tap has gone. */
guint64 kp_link_counts_get (const KpLinkCounts *self, const KpTap *tap,
                            guint64 values[KP_N_NET_COUNTERS]);
