#include "kvm/reader/linux/sockets.h"

#include <string.h>

#include "kvm/reader/linux/layout.h"

#define MAX_DESCRIPTORS (1 << 19)
#define MAX_DESCRIPTORS_OF_ONE (1 << 17)
#define MAX_SOCKETS (1 << 16)
#define MAX_TRIPS 16

/* One way from a process to a socket, which is followed a pointer at a time. */
typedef struct {
  guint64 gva;
  guint32 process;
} Lead;

/* A guint32 named after a member is its offset. */
typedef struct {
  const KpTasks *tasks;
  GArray *processes; /* KpSnapshotTask */
  GArray *sockets;
  guint64 operations_gva, net_gva;
  guint32 table_size, file_operations, file_socket, socket_sock;
  guint32 family, protocol, port, peer_port, address, net, drops;
  KpMember long_address, drop_counters, spread_drops[2];
} Search;

typedef void (*Step) (Search *self, Lead lead, GArray *next);

static gboolean
describe (Search *self)
{
  const KpKernelTypes *types = kp_kernel_get_types (self->tasks->kernel);
  const KpKallsyms *symbols = kp_kernel_get_symbols (self->tasks->kernel);
  const KpWantedMember wanted[] = {
    { &self->table_size, "fdtable", "max_fds" },
    { &self->file_operations, "file", "f_op" },
    { &self->file_socket, "file", "private_data" },
    { &self->socket_sock, "socket", "sk" },
    { &self->family, "sock", "__sk_common.skc_family" },
    { &self->protocol, "sock", "sk_protocol" },
    { &self->port, "sock", "__sk_common.skc_num" },
    { &self->peer_port, "sock", "__sk_common.skc_dport" },
    { &self->address, "sock", "__sk_common.skc_rcv_saddr" },
    { &self->net, "sock", "__sk_common.skc_net" },
    { &self->drops, "sock", "sk_drops" },
  };

  self->operations_gva = kp_layout_find_symbol (symbols, "socket_file_ops");
  self->net_gva = kp_layout_find_symbol (symbols, "init_net");
  self->long_address = kp_kernel_types_find_member (types, "sock", "__sk_common.skc_v6_rcv_saddr");
  /* From Linux 6.18, a UDP socket counts its drops apart. */
  self->drop_counters = kp_kernel_types_find_member (types, "sock", "sk_drop_counters");
  self->spread_drops[0] = kp_kernel_types_find_member (types, "numa_drop_counters", "drops0");
  self->spread_drops[1] = kp_kernel_types_find_member (types, "numa_drop_counters", "drops1");
  return self->tasks->layout->table_files != 0 &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

/* Takes @step from each of @leads, many to a trip. @offsets: of the words that it reads.
 * @leads: (transfer full). Returns: (transfer full): where they have led. */
static GArray *
advance (Search *self, GArray *leads, Step step, const guint32 *offsets, gsize n_offsets)
{
  GArray *next = g_array_new (FALSE, FALSE, sizeof (Lead));

  for (guint first = 0; first < leads->len; first += KP_TASKS_PER_GLANCE) {
    const guint end = MIN (first + KP_TASKS_PER_GLANCE, leads->len);

    kp_glance_begin (self->tasks->glance, NULL, MAX_TRIPS);
    for (guint i = first; i < end; i++)
      kp_tasks_want_members (self->tasks, g_array_index (leads, Lead, i).gva, offsets, n_offsets);
    for (guint i = first; i < end; i++)
      step (self, g_array_index (leads, Lead, i), next);
  }
  g_array_unref (leads);
  return next;
}

#define ADVANCE(self, leads, step, ...)                                                            \
  advance (self, leads, step, (const guint32[]){ __VA_ARGS__ },                                    \
           sizeof ((const guint32[]){ __VA_ARGS__ }) / sizeof (guint32))

static void
follow (const Search *self, Lead lead, guint32 offset, GArray *next)
{
  lead.gva = kp_glance_u64 (self->tasks->glance, lead.gva + offset);
  if (lead.gva != 0)
    g_array_append_val (next, lead);
}

static void
leave_task (Search *self, Lead lead, GArray *next)
{
  KpSnapshotTask process;

  if (kp_glance_u64 (self->tasks->glance, lead.gva + self->tasks->layout->task_mm) == 0)
    return;
  kp_tasks_read_process (self->tasks, lead.gva, &process);
  lead.process = self->processes->len;
  g_array_append_val (self->processes, process);
  follow (self, lead, self->tasks->layout->task_files, next);
}

static void
leave_files (Search *self, Lead lead, GArray *next)
{
  follow (self, lead, self->tasks->layout->files_table, next);
}

static void
leave_table (Search *self, Lead lead, GArray *next)
{
  const guint32 size = kp_glance_u32 (self->tasks->glance, lead.gva + self->table_size);

  lead.gva = kp_glance_u64 (self->tasks->glance, lead.gva + self->tasks->layout->table_files);
  for (guint i = 0; i < MIN (size, MAX_DESCRIPTORS_OF_ONE) && next->len < MAX_DESCRIPTORS; i++) {
    g_array_append_val (next, lead);
    lead.gva += sizeof lead.gva;
  }
}

static void
leave_descriptor (Search *self, Lead lead, GArray *next)
{
  follow (self, lead, 0, next);
}

static void
leave_file (Search *self, Lead lead, GArray *next)
{
  if (next->len < MAX_SOCKETS &&
      kp_glance_u64 (self->tasks->glance, lead.gva + self->file_operations) == self->operations_gva)
    follow (self, lead, self->file_socket, next);
}

static void
leave_socket (Search *self, Lead lead, GArray *next)
{
  follow (self, lead, self->socket_sock, next);
}

struct in6_addr
kp_sockets_map_address (const void *ipv4_address)
{
  struct in6_addr mapped = { 0 };

  memcpy (&mapped.s6_addr32[3], ipv4_address, sizeof (in_addr_t));
  if (mapped.s6_addr32[3] != INADDR_ANY)
    mapped.s6_addr16[5] = G_MAXUINT16;
  return mapped;
}

static guint32
count_drops (const Search *self, guint64 gva)
{
  KpGlance *glance = self->tasks->glance;
  const guint64 counters_gva =
      self->drop_counters.size > 0 ? kp_glance_u64 (glance, gva + self->drop_counters.offset) : 0;

  if (counters_gva == 0)
    return kp_glance_u32 (glance, gva + self->drops);
  return kp_glance_u32 (glance, counters_gva + self->spread_drops[0].offset) +
         kp_glance_u32 (glance, counters_gva + self->spread_drops[1].offset);
}

static void
take_sock (Search *self, Lead lead, GArray *unused)
{
  const KpSnapshotTask *process = &g_array_index (self->processes, KpSnapshotTask, lead.process);
  KpGlance *glance = self->tasks->glance;
  const guint16 family = kp_glance_u32 (glance, lead.gva + self->family);
  KpSocket socket = { lead.gva, process->pid };

  if ((family != AF_INET && family != AF_INET6) ||
      kp_glance_u64 (glance, lead.gva + self->net) != self->net_gva)
    return;
  memcpy (socket.name, process->comm, sizeof socket.name);
  socket.protocol = kp_glance_u8 (glance, lead.gva + self->protocol);
  socket.port = kp_glance_u32 (glance, lead.gva + self->port);
  socket.peer_port = g_ntohs ((guint16) kp_glance_u32 (glance, lead.gva + self->peer_port));
  socket.n_drops = count_drops (self, lead.gva);
  if (family == AF_INET)
    socket.address =
        kp_sockets_map_address (&(guint32){ kp_glance_u32 (glance, lead.gva + self->address) });
  else
    kp_memory_read (kp_glance_get_memory (glance), lead.gva + self->long_address.offset,
                    &socket.address, sizeof socket.address);
  if (socket.protocol == IPPROTO_TCP || socket.protocol == IPPROTO_UDP)
    g_array_append_val (self->sockets, socket);
}

static GArray *
list_processes (const KpTasks *tasks)
{
  GArray *leads = g_array_new (FALSE, FALSE, sizeof (Lead));
  gboolean is_whole;
  guint n_branches;
  g_autoptr (GArray) ids = kp_tasks_list (tasks, &is_whole, &n_branches);

  kp_tasks_look_up_all (tasks, ids);
  for (guint i = 0; i < ids->len; i++)
    if (g_array_index (ids, KpTaskId, i).gva != 0 && g_array_index (ids, KpTaskId, i).is_first)
      g_array_append_vals (leads, &(Lead){ g_array_index (ids, KpTaskId, i).gva }, 1);
  return leads;
}

GArray *
kp_sockets_list (const KpTasks *tasks)
{
  g_autoptr (GArray) processes = g_array_new (FALSE, FALSE, sizeof (KpSnapshotTask));
  Search self = { tasks, processes, g_array_new (FALSE, FALSE, sizeof (KpSocket)) };
  const KpTaskLayout *layout = tasks->layout;
  const KpGuestLayout *guest = tasks->guest;
  GArray *leads;

  if (!describe (&self))
    return self.sockets;
  leads = ADVANCE (&self, list_processes (tasks), leave_task, layout->task_mm, layout->task_files,
                   guest->task_stack, guest->task_leader, guest->task_tgid, guest->task_comm,
                   guest->task_comm + sizeof (guint64));
  leads = ADVANCE (&self, leads, leave_files, layout->files_table);
  leads = ADVANCE (&self, leads, leave_table, self.table_size, layout->table_files);
  leads = ADVANCE (&self, leads, leave_descriptor, 0);
  leads = ADVANCE (&self, leads, leave_file, self.file_operations, self.file_socket);
  leads = ADVANCE (&self, leads, leave_socket, self.socket_sock);
  g_array_unref (ADVANCE (&self, leads, take_sock, 0, self.net, self.long_address.offset,
                          self.long_address.offset + sizeof (guint64), self.protocol, self.drops,
                          self.drop_counters.offset));
  return self.sockets;
}
