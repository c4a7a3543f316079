#include "host/qemu/qdiscs.h"

#include <fcntl.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "host/qemu/taps.h"
#include "src/base/fd.h"

#define MAX_MESSAGE_SIZE 32768

typedef void (*TakeFunc) (const struct tcmsg *message, gsize size, gpointer data);

/* A socket stays in the namespace that it was made in, so only this thread has to go there. */
static gpointer
open_inside (gpointer pid)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/ns/net", GPOINTER_TO_INT (pid));
  kp_autofd int space = open (path, O_RDONLY | O_CLOEXEC);

  return GINT_TO_POINTER (setns (space, CLONE_NEWNET) == 0
                              ? socket (AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)
                              : -1);
}

static int
open_socket (pid_t pid)
{
  if (kp_net_space_identify (pid) == kp_net_space_identify (getpid ()))
    return socket (AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
  return GPOINTER_TO_INT (
      g_thread_join (g_thread_new ("qdiscs", open_inside, GINT_TO_POINTER (pid))));
}

static gboolean
dump (int fd, guint16 type, struct tcmsg wanted, TakeFunc take, gpointer data)
{
  const struct {
    struct nlmsghdr header;
    struct tcmsg body;
  } request = { { sizeof request, type, NLM_F_REQUEST | NLM_F_DUMP }, wanted };
  g_autofree struct nlmsghdr *answer = g_malloc (MAX_MESSAGE_SIZE);
  ssize_t size = send (fd, &request, sizeof request, 0);

  while (size > 0 && (size = recv (fd, answer, MAX_MESSAGE_SIZE, 0)) > 0) {
    ssize_t left = size;

    for (const struct nlmsghdr *part = answer; NLMSG_OK (part, left);
         part = NLMSG_NEXT (part, left)) {
      if (part->nlmsg_type == NLMSG_DONE || part->nlmsg_type == NLMSG_ERROR)
        return part->nlmsg_type == NLMSG_DONE;
      take (NLMSG_DATA (part), NLMSG_PAYLOAD (part, sizeof wanted), data);
    }
  }
  return FALSE;
}

/* Returns: (nullable) */
static const void *
find_attribute (const struct tcmsg *message, gsize size, guint type)
{
  int left = (int) size;

  for (const struct rtattr *attribute = TCA_RTA (message); RTA_OK (attribute, left);
       attribute = RTA_NEXT (attribute, left))
    if (attribute->rta_type == type)
      return RTA_DATA (attribute);
  return NULL;
}

static void
take_qdisc (const struct tcmsg *message, gsize size, gpointer by_index)
{
  static const char *const shapers[] = { "htb", "tbf", "hfsc", "cake", NULL };
  const char *kind = find_attribute (message, size, TCA_KIND);
  const void *counts = find_attribute (message, size, TCA_STATS);
  gpointer index = GINT_TO_POINTER (message->tcm_ifindex);
  struct tc_stats stats;

  if (kind == NULL || counts == NULL ||
      (message->tcm_parent != TC_H_ROOT && message->tcm_parent != TC_H_INGRESS))
    return;
  if (!g_hash_table_contains (by_index, index))
    g_hash_table_insert (by_index, index, g_new0 (KpQdisc, KP_N_WAYS));
  memcpy (&stats, counts, sizeof stats);
  ((KpQdisc *) g_hash_table_lookup (by_index,
                                    index))[message->tcm_parent == TC_H_ROOT ? KP_TX : KP_RX] =
      (KpQdisc){ g_strv_contains (shapers, kind), stats.qlen > 0, stats.packets, stats.drops };
}

/* A policer is an action with that name, or in the older form the only one with a filter's counts.
 */
static void
take_filter (const struct tcmsg *message, gsize size, gpointer is_limit)
{
  *(gboolean *) is_limit |= find_attribute (message, size, TCA_STATS) != NULL ||
                            memmem (TCA_RTA (message), size, "police", sizeof "police") != NULL;
}

GHashTable *
kp_qdiscs_read (GPid pid)
{
  g_autoptr (GHashTable) by_index = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  kp_autofd int fd = open_socket (pid);
  GHashTableIter iter;
  GHashTable *by_name;
  gpointer index;
  KpQdisc *pair;

  if (!dump (fd, RTM_GETQDISC, (struct tcmsg){ 0 }, take_qdisc, by_index))
    return NULL;
  by_name = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  g_hash_table_iter_init (&iter, by_index);
  while (g_hash_table_iter_next (&iter, &index, (gpointer *) &pair)) {
    struct ifreq link = { .ifr_ifindex = GPOINTER_TO_INT (index) };

    /* What a firewall drops there is no loss. */
    if (pair[KP_RX].n_drops > 0)
      dump (fd, RTM_GETTFILTER,
            (struct tcmsg){ .tcm_ifindex = link.ifr_ifindex,
                            .tcm_parent = TC_H_MAKE (TC_H_CLSACT, TC_H_MIN_INGRESS) },
            take_filter, &pair[KP_RX].is_limit);
    if (ioctl (fd, SIOCGIFNAME, &link) == 0)
      g_hash_table_insert (by_name, g_strdup (link.ifr_name),
                           g_memdup2 (pair, KP_N_WAYS * sizeof *pair));
  }
  return by_name;
}
