/* Which of a guest's processes have which TCP and UDP sockets. Linux doesn't note a socket's owner,
 * so all processes' open files are searched, as ss(8) does. Containers' own networks are left out.
 */
#pragma once

#include <netinet/in.h>

#include "kvm/reader/linux/tasks.h"

typedef struct {
  guint64 gva;
  guint64 pid;
  char name[KP_COMM_SIZE];
  struct in6_addr address; /* One of IPv4 is mapped; all zeros for any. */
  guint16 port;
  guint16 peer_port; /* 0 unless it is connected. */
  guint32 n_drops;
  guint8 protocol;
} KpSocket;

/* It begins glances of its own.
 * Returns: (transfer full): a KpSocket for each process that has each; some of them if they are
 * very many. */
GArray *kp_sockets_list (const KpTasks *tasks);

/* Returns: @address as a KpSocket has it. */
struct in6_addr kp_sockets_map_address (const void *ipv4_address);
