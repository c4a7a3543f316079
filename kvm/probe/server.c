#include "kvm/probe/server.h"

#include <sys/socket.h>

#include "kvm/probe/ram.h"
#include "kvm/wire/memory.h"
#include "src/base/fd.h"

struct _KpMemoryServer {
  KpProbe *probe;
  KpRam *ram;
  int fd;
  GThread *thread;

  GMutex lock;
  GCond settled;
  gboolean is_settled;
  int has_seen_kernel; /* Atomic. */
};

static gboolean
find_slot (gpointer probe, guint64 gpa, KpSlot *slot)
{
  return kp_probe_find_slot (probe, gpa, slot);
}

static void
settle (KpMemoryServer *self)
{
  g_mutex_lock (&self->lock);
  self->is_settled = TRUE;
  g_cond_broadcast (&self->settled);
  g_mutex_unlock (&self->lock);
}

static gboolean
answer_read (KpMemoryServer *self, guint64 gpa, gsize size)
{
  g_autofree guint8 *reply = NULL;

  if (size > KP_RAM_MAX_READ_SIZE)
    return FALSE;
  reply = g_malloc (1 + size);
  reply[0] = kp_ram_read (self->ram, gpa, reply + 1, size);
  return kp_memory_wire_send (self->fd, reply, 1 + size);
}

/* The reader is not told where in QEMU the slot lies. */
static gboolean
answer_find_range (KpMemoryServer *self, guint64 gpa)
{
  KpSlot slot = { 0 };

  kp_probe_find_slot (self->probe, gpa, &slot);
  return kp_memory_wire_send (self->fd, (guint64[]){ slot.gpa, slot.gpa + slot.size },
                              2 * sizeof (guint64));
}

static gboolean
answer_get_marks (KpMemoryServer *self)
{
  const KpBootMarks marks = kp_probe_read_marks (self->probe);

  return kp_memory_wire_send (self->fd, &marks, sizeof marks);
}

/* Any layout is safe: it only steers the programs among the guest's own pages. */
static gboolean
accept_layout (KpMemoryServer *self)
{
  g_autofree KpGuestLayout *layout = g_new (KpGuestLayout, 1);

  if (!kp_memory_wire_receive (self->fd, layout, sizeof *layout))
    return FALSE;
  kp_probe_set_layout (self->probe, layout);
  if (layout->paging != 0)
    g_atomic_int_set (&self->has_seen_kernel, TRUE);
  settle (self);
  return TRUE;
}

static gboolean
answer (KpMemoryServer *self, const KpMemoryRequest *request)
{
  switch (request->type) {
  case KP_MEMORY_READ:
    return answer_read (self, request->gpa, request->size);
  case KP_MEMORY_FIND_RANGE:
    return answer_find_range (self, request->gpa);
  case KP_MEMORY_GET_MARKS:
    return answer_get_marks (self);
  case KP_MEMORY_SET_LAYOUT:
    return accept_layout (self);
  default:
    return FALSE;
  }
}

static gpointer
serve (gpointer data)
{
  KpMemoryServer *self = data;
  KpMemoryRequest request;

  while (kp_memory_wire_receive (self->fd, &request, sizeof request) && answer (self, &request))
    continue;
  shutdown (self->fd, SHUT_RDWR);
  settle (self);
  return NULL;
}

KpMemoryServer *
kp_memory_server_new (pid_t pid, KpProbe *probe, int socket_fd, GError **error)
{
  g_autoptr (KpMemoryServer) self = g_new0 (KpMemoryServer, 1);

  g_mutex_init (&self->lock);
  g_cond_init (&self->settled);
  self->probe = probe;
  self->fd = socket_fd;
  self->ram = kp_ram_open (pid, find_slot, probe, error);
  if (self->ram == NULL)
    return NULL;
  self->thread = g_thread_new ("guest-memory", serve, self);
  return g_steal_pointer (&self);
}

void
kp_memory_server_free (KpMemoryServer *self)
{
  if (self == NULL)
    return;
  shutdown (self->fd, SHUT_RDWR);
  if (self->thread != NULL)
    g_thread_join (self->thread);
  kp_clear_fd (&self->fd);
  kp_ram_free (self->ram);
  g_cond_clear (&self->settled);
  g_mutex_clear (&self->lock);
  g_free (self);
}

void
kp_memory_server_await_layout (KpMemoryServer *self, gint64 timeout_us)
{
  const gint64 deadline_us = g_get_monotonic_time () + timeout_us;

  g_mutex_lock (&self->lock);
  while (!self->is_settled && g_cond_wait_until (&self->settled, &self->lock, deadline_us))
    continue;
  g_mutex_unlock (&self->lock);
}

gboolean
kp_memory_server_has_seen_kernel (KpMemoryServer *self)
{
  return g_atomic_int_get (&self->has_seen_kernel);
}

guint64
kp_memory_server_get_bytes_read (const KpMemoryServer *self)
{
  return kp_ram_get_bytes_read (self->ram);
}
